"""Many callers, one model: a worker thread writes their replies together, and remembers what it has read."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

from rejoinder.decoding.context import Context
from rejoinder.decoding.generation import Draft, step
from rejoinder.decoding.model import Model
from rejoinder.decoding.runtime import Thread, shared_length
from rejoinder.decoding.types import Reply, Request
from rejoinder.recipe import Decoding

# A job waits while this many replies, or contexts of this many tokens, are being worked on.
_BATCH_REPLIES = 16
_BATCH_TOKENS = 6000
# An explanation reads variants of the context, and leaves the thread's memory about this many times larger.
_EXPLAINED_SIZE = 4


class Busy(Exception):
    """The queue is full."""


@dataclass(frozen=True)
class Piece:
    """More text of a job's reply number `choice`."""

    choice: int
    text: str


@dataclass(frozen=True)
class Ending:
    """The whole of a reply, and how many tokens were read and written for it."""

    choice: int
    reply: Reply
    read: int
    written: int


Event = Piece | Ending | Exception


@dataclass(eq=False)
class Job:
    """Replies to one context: the `requests` differ only in their seeds. Each ends before any of `stop`.

    The worker calls `report` with each reply's pieces and its ending, or with an exception that ends all.
    """

    requests: Sequence[Request]
    decoding: Decoding
    report: Callable[[Event], None]
    stop: Sequence[str] = ()
    cancelled: bool = False

    def cancel(self) -> None:
        self.cancelled = True


@dataclass
class Totals:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    written_tokens: int = 0


@dataclass(eq=False)
class Kept:
    """A thread, of which a context must share `floor` tokens to count as the same conversation.

    Rewinding gives no memory back, so `size` counts every token that was ever read on it.
    """

    thread: Thread
    floor: int = 0
    size: int = 0


class PrefixCache:
    """The threads of the latest conversations, up to `budget` tokens in all."""

    def __init__(self, budget: int) -> None:
        self.budget, self.size = budget, 0
        self._entries: list[Kept] = []

    def take(self, ids: Sequence[int]) -> Kept | None:
        """The thread that best serves a context. It is used up, so a stranger may not take just any."""
        shared = {kept: shared_length(kept.thread.ids, ids) for kept in self._entries}
        fitting = [kept for kept in shared if shared[kept] >= kept.floor]
        if self.size + len(ids) > self.budget:
            # The oldest is about to go, and may at least have read the same persona.
            fitting += [kept for kept in self._entries[:1] if 2 * shared[kept] > len(kept.thread.ids)]
        if best := max(fitting, key=shared.__getitem__, default=None):
            self._remove(best)
        return best

    def keep(self, kept: Kept, context: Context) -> None:
        if kept.size > self.budget:
            return
        # Most of what was said: every conversation with this character shares its persona.
        kept.floor = (len(context.prompt) + len(context.unplanned)) // 2 + 1
        self._entries.append(kept)
        self.size += kept.size
        while self.size > self.budget:
            self._remove(self._entries[0])

    def _remove(self, kept: Kept) -> None:
        self._entries.remove(kept)
        self.size -= kept.size


@dataclass(eq=False)
class _Running:
    job: Job
    drafts: list[Draft]
    size: int
    sent: dict[int, int] = field(default_factory=dict)
    """For each choice that has not ended, how much of its text has been reported."""
    told: dict[int, int] = field(default_factory=dict)
    """And how many of its tokens have been looked at for that."""


class Scheduler:
    """The only user of its model's runtime while entered. It holds `queue` jobs at most, running or not."""

    def __init__(self, model: Model, queue: int, cache_tokens: int) -> None:
        self.model, self.queue = model, queue
        self.cache, self.totals = PrefixCache(cache_tokens), Totals()
        self.waiting: deque[Job] = deque()
        self.running: list[_Running] = []
        self._changed = threading.Condition()
        self._closed = False
        self._worker = threading.Thread(target=self._work, name=f"decoding {model.name}", daemon=True)

    def __enter__(self) -> Self:
        self._worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._worker.join()

    def submit(self, job: Job) -> None:
        with self._changed:
            self.waiting = deque(other for other in self.waiting if not other.cancelled)
            if len(self.waiting) + len(self.running) >= self.queue:
                raise Busy
            self.waiting.append(job)
            self._changed.notify()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self.waiting or self.running)
                if self._closed:
                    return
            # One at a time, so that a burst of long contexts does not stall the replies under way.
            self._admit()
            self._advance()

    def _admit(self) -> None:
        replies = sum(len(running.sent) for running in self.running)
        tokens = sum(len(running.drafts[0].threads[-1].ids) for running in self.running)
        with self._changed:
            if not self.waiting or replies >= _BATCH_REPLIES or tokens >= _BATCH_TOKENS:
                return
            running = _Running(self.waiting.popleft(), [], 0)
            if running.job.cancelled:
                return
            self.running.append(running)
        with self._failing(running):
            self._begin(running)

    def _begin(self, running: _Running) -> None:
        job, runtime = running.job, self.model.runtime
        context = self.model.contexts.build(job.requests[0])
        ids = context.unplanned
        kept = self.cache.take(ids) or Kept(runtime.new())
        cached = shared_length(kept.thread.ids, ids)
        first = self.model.begin(kept.thread, context, job.decoding)
        others = [
            self.model.begin(
                runtime.fork(first.threads[-1], len(ids)), replace(context, request=r), job.decoding
            )
            for r in job.requests[1:]
        ]
        running.drafts, running.size = [first, *others], kept.size + len(ids) - cached
        running.sent = dict.fromkeys(range(len(job.requests)), 0)
        self.totals.prompt_tokens += len(ids)
        self.totals.cached_tokens += cached

    def _advance(self) -> None:
        for running in [running for running in self.running if running.job.cancelled]:
            with self._failing(running):
                self._retire(running)
        drafts = [running.drafts[choice] for running in self.running for choice in running.sent]
        if not drafts:
            return
        with self._failing(*self.running):
            before = sum(len(draft.tokens) for draft in drafts)
            step(self.model.runtime, drafts)
            self.totals.written_tokens += sum(len(draft.tokens) for draft in drafts) - before
        for running in list(self.running):
            with self._failing(running):
                for choice in list(running.sent):
                    self._deliver(running, choice)

    def _deliver(self, running: _Running, choice: int) -> None:
        job, draft = running.job, running.drafts[choice]
        # A step may bring several tokens, and those after a stop string count for nothing.
        chosen = len(draft.tokens) + draft.finished
        for count in range(running.told.get(choice, 0), chosen + 1):
            text = "".join(token.text for token in draft.tokens[:count])
            end, stopped = releasable(text, job.stop, draft.done and count == chosen)
            if end > running.sent[choice]:
                job.report(Piece(choice, text[running.sent[choice] : end]))
                running.sent[choice] = end
            if stopped:
                break
        running.told[choice] = count
        if not (stopped or draft.done):
            return
        reply = self.model.finish(draft)
        del running.sent[choice]
        # Retired first, so that a caller who goes straight on finds its place in the queue free.
        if not running.sent:
            self._retire(running)
        reply = _cut(reply, end) if stopped else reply
        job.report(Ending(choice, reply, len(draft.context.ids), len(draft.tokens[:count])))

    def _retire(self, running: _Running) -> None:
        first = running.drafts[0]
        thread = first.threads[-1]
        size = running.size + sum(len(draft.tokens) * len(draft.threads) for draft in running.drafts)
        if first.context.request.explain:
            size = max(size, _EXPLAINED_SIZE * len(thread.ids))
        self.model.runtime.keep(thread)
        self.cache.keep(Kept(thread, size=size), first.context)
        self.running.remove(running)

    @contextmanager
    def _failing(self, *affected: _Running) -> Iterator[None]:
        """An exception ends these jobs, and not the worker."""
        try:
            yield
        except Exception as error:
            self.running = [running for running in self.running if running not in affected]
            for running in affected:
                running.job.report(error)


def releasable(text: str, stops: Sequence[str], complete: bool) -> tuple[int, bool]:
    """How much of `text` cannot be part of a stop string, and whether one follows that."""
    if found := [at for stop in stops if (at := text.find(stop)) >= 0]:
        return min(found), True
    if complete:
        return len(text), False
    tail = range(max(0, len(text) - max(map(len, stops), default=0)), len(text))
    return next((at for at in tail if any(stop.startswith(text[at:]) for stop in stops)), len(text)), False


def _cut(reply: Reply, end: int) -> Reply:
    tokens, used = [], 0
    for token in reply.tokens:
        if used < end:
            tokens.append(replace(token, text=token.text[: end - used]))
        used += len(token.text)
    return replace(reply, text=reply.text[:end], tokens=tokens, finished=True)
