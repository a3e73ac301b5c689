"""The one decoding loop, for a chat, a batch and a server alike."""

from collections.abc import Sequence

import numpy as np

from rejoinder.decoding.context import Context, Contexts
from rejoinder.decoding.runtime import Forecast, Logits, Opening, Runtime, Thread, shared_length
from rejoinder.decoding.sampling import discourage_repeats, log_total, sample
from rejoinder.decoding.steering import Echoes, Guide, mentions
from rejoinder.decoding.types import Token
from rejoinder.layout import Layout
from rejoinder.phrases import Guesser, Phrases
from rejoinder.recipe import Decoding

# Reading the weights for a pass takes about as long as this many more tokens in it.
_PASS_TOKENS = 6
_MOST_GUESSES = 6


class Draft:
    """A reply being written. It has its own generator, so batching changes nothing.

    `threads` is the reply's own, and after it, if the reply has a plan, the same reply without the plan.
    """

    def __init__(
        self,
        threads: list[Thread],
        context: Context,
        forecast: Forecast,
        layout: Layout,
        decoding: Decoding,
        phrases: Phrases,
    ) -> None:
        self.threads, self.context, self.forecast = threads, context, forecast
        self.vocabulary, self.decoding = layout.vocabulary, decoding
        request = context.request
        self.rng = np.random.default_rng(request.seed)
        self.limit = min(decoding.max_tokens, layout.capacity - len(context.ids) + 1)
        self.guide = Guide(self.vocabulary, decoding.strength, request.plan, self.limit)
        self.banned = mentions(request.ban)
        self.echoes = Echoes(context.own_turns, context.prompt) if decoding.echo_penalty > 1 else None
        self.guesser = Guesser(phrases, context.ids, self.vocabulary.end)
        self.ids = list(context.begun)
        self.tokens: list[Token] = []
        self.finished = False
        self._whole = self.vocabulary.decode(self.ids)
        self._given = len(self._whole)

    @property
    def text(self) -> str:
        return self._whole[self._given :]

    @property
    def done(self) -> bool:
        return self.finished or len(self.tokens) >= self.limit

    def unread(self, worthwhile: float) -> list[int]:
        """The last token, which the threads lack, and guesses at those after it."""
        if not self.tokens:
            return []
        most = min(_MOST_GUESSES, self.limit - len(self.tokens) - 1)
        return self.ids[-1:] + self.guesser(self.ids, worthwhile, most)

    def advance(self, rows: Logits) -> None:
        """Choose a token, given each thread's logits."""
        # A backbone may pad its output layer beyond the tokenizer's vocabulary.
        own, *unplanned = (rows - log_total(rows)[:, None])[:, : self.vocabulary.size]
        allowed = self.guide(own, unplanned[0], self.ids, self._whole) if unplanned else own.copy()
        self._restrict(allowed)
        while True:
            token = sample(allowed, self.decoding, self.rng) if allowed.max() > -np.inf else None
            if token in (None, self.vocabulary.end):
                self.finished = True
                return
            assert token is not None
            text = self.vocabulary.decode([*self.ids, token])
            if not (self.banned and any(found.end() > self._given for found in self.banned.finditer(text))):
                break
            allowed[token] = -np.inf
        if not text.startswith(self._whole):
            # Byte-fallback tokenizers lose a whole run of bytes while its last character is incomplete.
            text = self._whole
        self.ids.append(token)
        self.tokens.append(Token(text[len(self._whole) :], float(np.exp(own[token])), token))
        self._whole = text

    def _restrict(self, allowed: Logits) -> None:
        end = self.vocabulary.end
        allowed[self.vocabulary.unsayable] = -np.inf
        if not self._whole[-1:].isdigit():  # A number may well repeat its digits.
            discourage_repeats(allowed, self.ids, self.decoding)
        if self.echoes:
            self.echoes.discourage(allowed, self.ids, end, self.decoding.echo_penalty)
        if len(self.ids) < self.decoding.min_tokens:
            allowed[end] = -np.inf


def branch(
    runtime: Runtime, starts: Sequence[tuple[Thread, list[int], Opening]]
) -> tuple[list[Thread], list[Forecast]]:
    """Start a reply for each (trunk, tokens, opening), reading only the tokens that its trunk lacks."""
    if not starts:
        return [], []
    threads = [runtime.fork(trunk, shared_length(trunk.ids, ids)) for trunk, ids, _ in starts]
    runtime.extend(threads, [ids[len(t.ids) :] for t, (_, ids, _) in zip(threads, starts, strict=True)])
    return threads, runtime.start(threads, [opening for _, _, opening in starts])


def begin(
    runtime: Runtime, contexts: Contexts, work: Sequence[tuple[Thread, Context, Decoding]]
) -> list[Draft]:
    """A draft for each context, forked from a thread that has read as much of it as may be."""
    wholes = [[c.ids, c.unplanned] if c.request.plan else [c.ids] for _, c, _ in work]
    threads, forecasts = branch(
        runtime, [(t, ids, c.opening) for (t, c, _), each in zip(work, wholes, strict=True) for ids in each]
    )
    drafts, at = [], 0
    for (_, context, decoding), each in zip(work, wholes, strict=True):
        own = threads[at : at + len(each)]
        drafts.append(Draft(own, context, forecasts[at], contexts.layout, decoding, contexts.phrases))
        at += len(each)
    return drafts


def step(runtime: Runtime, drafts: Sequence[Draft]) -> None:
    """Give each draft, none of which is done, its end or one more token; and one for each right guess."""
    threads = [thread for draft in drafts for thread in draft.threads]
    # The more threads share a pass, the less a right guess saves, and the likelier it must be.
    worthwhile = len(threads) / (len(threads) + _PASS_TOKENS)
    # A token is read only now, so that whoever waits for it has it a pass sooner.
    unread = [draft.unread(worthwhile) for draft in drafts]
    reading = [ids for draft, ids in zip(drafts, unread, strict=True) for _ in draft.threads]
    runtime.extend(threads, reading)
    rows, at = runtime.logits(threads, [len(ids) or 1 for ids in reading]), 0
    for draft, ids in zip(drafts, unread, strict=True):
        size = len(draft.threads) * (len(ids) or 1)
        own, at = rows[at : at + size].reshape(len(draft.threads), len(ids) or 1, -1), at + size
        draft.advance(own[:, 0])
        right = 1
        while right < len(ids) and not draft.done and draft.ids[-1] == ids[right]:
            draft.advance(own[:, right])
            right += 1
        for thread in draft.threads if right < len(ids) else ():
            runtime.rewind(thread, len(thread.ids) - len(ids) + right)
