"""Answering many requests together. Those on one dialogue fork from a single reading of its history."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from rejoinder.decoding.context import Context, Contexts
from rejoinder.decoding.generation import begin, branch, step
from rejoinder.decoding.runtime import Forecast, Runtime, Thread, shared_length
from rejoinder.decoding.sampling import log_total
from rejoinder.decoding.types import Likelihood, Request, Result
from rejoinder.grouping import fill
from rejoinder.recipe import Decoding

# These bound memory: the cache of one batch, the logits of one round, and the tokens laid out ahead.
_BATCH_TOKENS = 12_000
_BATCH_REPLIES = 256
_BASELINE_REPLIES = 16
_SCORED_TOKENS = 384
_REQUESTS_AHEAD = 4096

Family = list[tuple[int, Context]]


def answer(
    runtime: Runtime,
    contexts: Contexts,
    requests: Sequence[Request],
    decoding: Decoding,
    known: Thread | None = None,
) -> Iterator[dict[int, Result]]:
    """Results by their request's index, a batch at a time. What `known` has read is not read again."""

    def load(family: Family) -> float:
        most = _BASELINE_REPLIES if contexts.info.recipe.baseline else _BATCH_REPLIES
        return max(len(family) / most, max(len(c.ids) for _, c in family) / _BATCH_TOKENS)

    for ahead in fill(enumerate(requests), lambda _: 1, _REQUESTS_AHEAD):
        families: dict[tuple[int, ...], Family] = defaultdict(list)
        for index, request in ahead:
            context = contexts.build(request)
            # A baseline reads each request's context afresh, so each weighs on the batch.
            families[(index,) if contexts.info.recipe.baseline else context.family].append((index, context))
        for batch in fill(families.values(), load, 1):
            yield _Batch(runtime, contexts, batch, known).run(decoding)


class _Batch:
    def __init__(
        self, runtime: Runtime, contexts: Contexts, families: list[Family], known: Thread | None
    ) -> None:
        self.runtime, self.contexts, self.layout = runtime, contexts, contexts.layout
        self.members = {index: context for family in families for index, context in family}
        self.forecasts: dict[int, Forecast] = {}
        wholes = [max((c.unplanned for _, c in family), key=len) for family in families]
        trunks = [
            runtime.fork(known, shared_length(known.ids, w)) if known else runtime.new() for w in wholes
        ]
        runtime.extend(trunks, [whole[len(t.ids) :] for t, whole in zip(trunks, wholes, strict=True)])
        self.trunks = {index: t for t, family in zip(trunks, families, strict=True) for index, _ in family}

    def run(self, decoding: Decoding) -> dict[int, Result]:
        likelihoods = self._score()
        wanted = [index for index, context in self.members.items() if context.request.generate]
        drafts = begin(
            self.runtime, self.contexts, [(self.trunks[i], self.members[i], decoding) for i in wanted]
        )
        while active := [draft for draft in drafts if not draft.done]:
            step(self.runtime, active)
        replies = {}
        for index, draft in zip(wanted, drafts, strict=True):
            self.forecasts[index] = draft.forecast
            replies[index] = self.contexts.reply(draft.context, draft.forecast, draft.tokens, draft.finished)
        self._branch([(index, []) for index in self.members if index not in self.forecasts])
        return {
            index: self.contexts.result(
                context, self.forecasts[index], replies.get(index), likelihoods[index]
            )
            for index, context in self.members.items()
        }

    def _branch(self, branches: list[tuple[int, list[int]]]) -> list[Thread]:
        """Start a reply for each (request, reply tokens)."""
        threads, forecasts = branch(
            self.runtime,
            [(self.trunks[i], self.members[i].ids + reply, self.members[i].opening) for i, reply in branches],
        )
        self.forecasts.update(zip((index for index, _ in branches), forecasts, strict=True))
        return threads

    def _score(self) -> dict[int, list[Likelihood]]:
        found: dict[int, list[Likelihood]] = defaultdict(list)
        targets = (
            (index, self.layout.target(text, len(context.ids)) if isinstance(text, str) else text)
            for index, context in self.members.items()
            for text in context.request.score
        )
        for part in fill(targets, lambda item: len(item[1]), _SCORED_TOKENS):
            counts = [len(target) for _, target in part]
            logits = self.runtime.logits(self._branch([(i, target[:-1]) for i, target in part]), counts)
            for (index, target), rows in zip(part, np.split(logits, np.cumsum(counts)[:-1]), strict=True):
                each = (rows[np.arange(len(target)), target] - log_total(rows)).tolist()
                found[index].append(Likelihood(-sum(each), len(target), tuple(each)))
        return found
