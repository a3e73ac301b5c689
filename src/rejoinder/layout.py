"""Dialogue to tokens. Training and decoding both lay a reply's context out here, so they cannot differ."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from rejoinder.dialogue.types import Dialogue, Message, Persona, Role
from rejoinder.errors import RejoinderError
from rejoinder.recipe import KEYWORDS, Recipe
from rejoinder.vocabulary import Span, Vocabulary

_LEAST_HISTORY = 16


@dataclass(frozen=True)
class Turn:
    """Where message `index` lies in a sequence: its marker from `start`, and its text in `span`.

    `skipped` counts the text's first tokens that did not fit.
    """

    index: int
    start: int
    span: Span
    skipped: int = 0


@dataclass(frozen=True)
class Situation:
    """All that the stages may know about a reply, besides the backbone's states before `start`.

    `own` says of each turn of `history` whether the reply's speaker said it.
    `spans` locate the text of the turns in the context. `keywords` are the context positions that an
    extractor marked, or None for the model to choose.
    """

    persona: tuple[str, ...]
    history: tuple[str, ...]
    own: tuple[bool, ...]
    start: int
    spans: tuple[Span, ...]
    keywords: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Branch:
    """Another way to a window's reply number `reply`: a plan's `marker`, and the `target` that follows it."""

    reply: int
    marker: list[int]
    target: list[int]

    @property
    def ids(self) -> list[int]:
        """No other token of the window sees these."""
        return self.marker + self.target[:-1]


@dataclass(frozen=True)
class Window:
    """A run of turns as one sequence, which serves every turn in `replies`. See `Layout.windows`."""

    dialogue: Dialogue
    ids: list[int]
    turns: list[Turn]
    replies: list[Turn]
    targets: list[list[int]]
    """For each reply, its text and one end token; without that token if the reply had to be cut."""
    branches: Sequence[Branch] = ()

    @property
    def all_targets(self) -> list[list[int]]:
        return [*self.targets, *(branch.target for branch in self.branches)]


def span_places(spans: Sequence[Span]) -> NDArray[np.int64]:
    """[2, tokens]: each position in `spans`, and the number of its span."""
    places = [(position, number) for number, span in enumerate(spans) for position in range(*span)]
    return np.array(places, dtype=np.int64).reshape(-1, 2).T.copy()


class Layout:
    """Decides which turns a reply sees, and renders them.

    `side` is whose persona is in the prompt, and so who gets the speaker's marker.
    """

    def __init__(self, vocabulary: Vocabulary, recipe: Recipe, capacity: int) -> None:
        self.vocabulary = vocabulary
        self.settings = recipe.layout
        self.graph_turns = recipe.graph.turns
        self.shares_windows = recipe.baseline is None
        self.capacity = capacity
        self.reply_room = min(256, capacity // 4)

    def side(self, persona: Persona, role: Role) -> Role:
        """Without a persona in the prompt, one sequence serves both speakers."""
        return role if self.settings.persona_in_prompt and persona.facts else "assistant"

    def prompt(self, persona: Persona) -> list[int]:
        if not (self.settings.persona_in_prompt and persona.facts):
            return self.vocabulary.begin
        ids = self.vocabulary.begin + self.vocabulary.prompt(persona.facts)
        if len(ids) > (limit := self._prompt_room):
            raise RejoinderError(
                f"The persona that begins {persona.facts[0][:40]!r} takes {len(ids)} tokens, and this "
                f"backbone has room for {limit}. Shorten it."
            )
        return ids

    def holds(self, facts: Sequence[str]) -> bool:
        size = len(self.vocabulary.begin) + len(self.vocabulary.prompt(facts))
        return size <= self._prompt_room or not self.settings.persona_in_prompt

    def check_personas(self, dialogues: Iterable[Dialogue]) -> None:
        """Refuse, by its place, a dialogue with a persona that does not fit."""
        for dialogue in dialogues:
            # A token covers at least a byte, so short personas need no tokenizing.
            for persona in dialogue.personas.values():
                if len(" ".join(persona.facts).encode(errors="replace")) > self.capacity // 2:
                    try:
                        self.prompt(persona)
                    except RejoinderError as error:
                        raise RejoinderError(f"{dialogue.place or 'In the data'}: {error}") from None

    def marker(self, role: Role, side: Role) -> list[int]:
        return self.vocabulary.markers[role == side]

    def planned_marker(self, plan: Mapping[str, str]) -> list[int]:
        return self.vocabulary.planned(", ".join(f"{name} {plan[name]}" for name in sorted(plan)))

    def firsts(self, messages: Sequence[Message], prompt: list[int]) -> list[int]:
        """For each turn, and the one to come, the earliest turn that it sees.

        A full history is cut to half, not by one turn, so that many replies share a sequence and its cache.
        """
        room = self._room(prompt)
        sizes = [self._frame + len(self.vocabulary.encode(message.content).ids) for message in messages]
        firsts, first, used = [0], 0, 0
        for last, size in enumerate(sizes):
            used += size
            limit = room // 2 if used > room else room
            while first < last and (used > limit or 0 < self.settings.history_turns <= last - first):
                used -= sizes[first]
                first += 1
            firsts.append(first)
        return firsts

    def render(
        self, messages: Sequence[Message], seen: range, prompt: list[int], side: Role
    ) -> tuple[list[int], list[Turn]]:
        """The prompt and the turns in `seen`. A turn too long to fit by itself keeps its end."""
        ids, turns = list(prompt), []
        for index in seen:
            text = self.vocabulary.encode(messages[index].content).ids
            skipped = max(0, len(text) + self._frame - self._room(prompt))
            start = len(ids)
            ids += self.marker(messages[index].role, side)
            turns.append(Turn(index, start, (len(ids), len(ids) + len(text) - skipped), skipped))
            ids += text[skipped:] + self.vocabulary.separator
        return ids, turns

    def target(self, text: str, used: int) -> list[int]:
        """What a reply after `used` tokens must predict: as much of its text and end token as fits."""
        return [*self.vocabulary.encode(text).ids, self.vocabulary.end][: self.capacity - used + 1]

    def windows(self, dialogue: Dialogue, role: Role, replies: Iterable[int]) -> list[Window]:
        """The fewest sequences, from `role`'s side, that give each turn in `replies` its own context."""
        messages, persona = dialogue.messages, dialogue.persona(role)
        prompt, side = self.prompt(persona), self.side(persona, role)
        firsts = self.firsts(messages, prompt)
        windows = []
        # The opening turn is all that could be both cut as history and whole as a reply in one window.
        opening_is_cut = bool(messages) and self.render(messages, range(1), prompt, side)[1][0].skipped

        def shared(index: int) -> int:
            """A baseline reads each reply's context anew, so nothing is gained by a long window."""
            return firsts[index] if self.shares_windows and (index or not opening_is_cut) else -1 - index

        for _, group in groupby(replies, shared):
            *earlier, last = group
            ids, turns = self.render(messages, range(firsts[last], last), prompt, side)
            start = len(ids)
            ids += self.marker(messages[last].role, side)
            target = self.target(messages[last].content, len(ids))
            turns.append(Turn(last, start, (len(ids), len(ids) + len(target) - 1)))
            chosen = [turns[index - firsts[last]] for index in earlier]
            targets = [[*ids[slice(*turn.span)], self.vocabulary.end] for turn in chosen]
            windows.append(
                Window(dialogue, ids + target[:-1], turns, [*chosen, turns[-1]], [*targets, target])
            )
        return windows

    def situation(
        self, messages: Sequence[Message], role: Role, persona: Persona, context: Sequence[Turn], start: int
    ) -> Situation:
        """The situation of the reply that follows the turns in `context`, at position `start`."""
        turn = context[-1].index + 1 if context else 0
        history = messages[max(0, turn - self.graph_turns) : turn]
        texts, own = tuple(m.content for m in history), tuple(m.role == role for m in history)
        return Situation(persona.facts, texts, own, start, tuple(earlier.span for earlier in context))

    def situation_of(self, window: Window, reply: Turn) -> Situation:
        dialogue, context = window.dialogue, window.turns[: reply.index - window.turns[0].index]
        role = dialogue.messages[reply.index].role
        return self.situation(dialogue.messages, role, dialogue.persona(role), context, reply.start)

    def marked(self, message: Message, turn: Turn, words: Sequence[str] | None = None) -> list[int]:
        """The positions of `turn` that lie in `words`, by default the message's keyword labels."""
        words = message.labels.get(KEYWORDS, []) if words is None else words
        covered = self.vocabulary.encode(message.content).covering(words)[turn.skipped :]
        return [position for position, hit in zip(range(*turn.span), covered, strict=False) if hit]

    @property
    def _prompt_room(self) -> int:
        return self.capacity - self.reply_room - _LEAST_HISTORY

    @property
    def _frame(self) -> int:
        return max(map(len, self.vocabulary.markers)) + len(self.vocabulary.separator)

    def _room(self, prompt: list[int]) -> int:
        return min(self.settings.history_tokens, self.capacity - self.reply_room - len(prompt))
