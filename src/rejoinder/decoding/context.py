"""Turning a request into tokens and an opening, and a forecast back into words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rejoinder.decoding.runtime import Forecast, Opening
from rejoinder.decoding.types import LABELS_REPORTED, Likelihood, Reply, Request, Result, Token
from rejoinder.dialogue.types import Message, Persona
from rejoinder.errors import RejoinderError
from rejoinder.info import ModelInfo
from rejoinder.labeling.words import marked_words
from rejoinder.layout import Layout, Situation, Turn
from rejoinder.phrases import Phrases
from rejoinder.recipe import KEYWORDS, PERSONA, TOPIC

Extractor = Callable[[Sequence[str]], list[list[str]]]
_LEAST_REPLY = 8


@dataclass(frozen=True)
class Context:
    """A request's tokens: `prompt`, `turns`, the marker of its reply, and any `begun` text of that.

    `unplanned` is the same with a plain marker, which is how later turns will see this one.
    """

    request: Request
    ids: list[int]
    unplanned: list[int]
    prompt: list[int]
    turns: list[Turn]
    begun: list[int]
    opening: Opening

    @property
    def own_turns(self) -> list[list[int]]:
        messages = self.request.dialogue.messages
        return [self.ids[slice(*t.span)] for t in self.turns if messages[t.index].role == self.request.role]

    @property
    def family(self) -> tuple[int, ...]:
        """Equal for the requests whose tokens are prefixes of one sequence."""
        first = self.turns[0] if self.turns else Turn(0, 0, (0, 0))
        return (id(self.request.dialogue), first.index, *self.ids[: first.span[0]])


class Contexts:
    """Lays requests out for one model. `extractor` finds keywords for a model that does not predict them."""

    def __init__(
        self, info: ModelInfo, layout: Layout, extractor: Extractor | None, phrases: Phrases
    ) -> None:
        self.info, self.layout, self.extractor, self.phrases = info, layout, extractor, phrases

    def build(self, request: Request) -> Context:
        layout, messages = self.layout, request.dialogue.messages[: request.turn]
        persona = own = self.persona(request)
        if PERSONA in request.drop:
            persona = Persona()
        elif PERSONA in request.donors:
            persona = self.persona(request.donors[PERSONA])
        prompt, side = layout.prompt(persona), layout.side(persona, request.role)
        ids, turns = layout.render(
            messages, range(layout.firsts(messages, prompt)[-1], len(messages)), prompt, side
        )
        situation = layout.situation(messages, request.role, own, turns, len(ids))
        # A borrowed persona is read against this history, and the other factors keep their signals.
        donors = {name: self._borrowed(donor) for name, donor in request.donors.items() if name != KEYWORDS}
        if PERSONA in donors:
            donors[PERSONA] = replace(situation, persona=persona.facts)
        if self.info.recipe.keywords:
            situation = replace(situation, keywords=self._given_keywords(request, messages, turns))
        opening = Opening(situation, request.drop, donors)
        if TOPIC in request.plan:
            self._check_topic(request.plan[TOPIC])
        marker = layout.marker(request.role, side)
        planned = layout.planned_marker(request.plan) if request.plan else marker
        if (room := layout.reply_room - len(planned)) < _LEAST_REPLY:
            raise RejoinderError("The topic and labels leave this backbone no room to reply. Shorten them.")
        begun = layout.vocabulary.encode(request.begun).ids[-room // 2 :] if request.begun.strip() else []
        return Context(request, ids + planned + begun, ids + marker + begun, prompt, turns, begun, opening)

    def persona(self, request: Request) -> Persona:
        """That of whoever is to speak, with the lore that the talk calls up, as far as there is room."""
        own = request.dialogue.persona(request.role)
        facts = own.recalling(
            [message.content for message in request.dialogue.messages[: request.turn]]
        ).facts
        while len(facts) > len(own.facts) and not self.layout.holds(facts):
            facts = facts[:-1]
        return Persona(facts)

    def _check_topic(self, topic: str) -> None:
        vocabulary = self.layout.vocabulary
        if not set(vocabulary.encode(topic).ids).isdisjoint(vocabulary.unsayable):
            raise RejoinderError(f"This model's vocabulary cannot spell the topic {topic!r}.")

    def _borrowed(self, donor: Request) -> Situation:
        last = [Turn(donor.turn - 1, 0, (0, 0))] if donor.turn else []
        persona = donor.dialogue.persona(donor.role)
        return self.layout.situation(donor.dialogue.messages, donor.role, persona, last, 0)

    def _given_keywords(
        self, request: Request, messages: Sequence[Message], turns: Sequence[Turn]
    ) -> tuple[int, ...] | None:
        if KEYWORDS in request.drop:
            return ()
        if KEYWORDS in request.donors:
            # Another dialogue's keywords are not in this one, so chance picks as many as an extractor would.
            rng = np.random.default_rng([request.turn, *(turn.span[1] for turn in turns)])
            return tuple(p for turn in turns for p in range(*turn.span) if rng.random() < 1 / 3)
        if self.extractor is None:
            return None
        marked: list[int] = []
        for turn in turns:
            message = messages[turn.index]
            words = None if KEYWORDS in message.labels else self.extractor([message.content])[0]
            marked += self.layout.marked(message, turn, words)
        return tuple(marked)

    def reply(self, context: Context, forecast: Forecast, tokens: list[Token], finished: bool) -> Reply:
        predicted = self._predicted(forecast)
        labels = predicted | {name: [label] for name, label in context.request.plan.items()}
        text = "".join(token.text for token in tokens)
        return Reply(
            text, labels, self._words(context, set(forecast.keywords)), tokens, finished, forecast=predicted
        )

    def _predicted(self, forecast: Forecast) -> dict[str, list[str]]:
        return {
            name: [self.info.classes[name][i] for i in np.argsort(-logits)[:LABELS_REPORTED]]
            for name, logits in forecast.labels.items()
        }

    def result(
        self, context: Context, forecast: Forecast, reply: Reply | None, likelihoods: list[Likelihood]
    ) -> Result:
        chosen, attended, labelled = set(forecast.keywords), [], []
        if self.info.recipe.keywords and context.turns:
            last = context.turns[-1]
            marked = set(self.layout.marked(context.request.dialogue.messages[last.index], last))
            attended = [position in chosen for position in range(*last.span)]
            labelled = [position in marked for position in range(*last.span)]
        return Result(reply, likelihoods, self._predicted(forecast), attended, labelled)

    def _words(self, context: Context, chosen: set[int]) -> list[str]:
        """The words that hold the chosen positions, from the latest turn back."""
        words: list[str] = []
        for turn in reversed(context.turns) if chosen else ():
            encoded = self.layout.vocabulary.encode(context.request.dialogue.messages[turn.index].content)
            tokens = zip(range(*turn.span), encoded.offsets[turn.skipped :], strict=True)
            marked = {c for position, offsets in tokens if position in chosen for c in range(*offsets)}
            words += marked_words(encoded.text, marked)
        return list(dict.fromkeys(words))
