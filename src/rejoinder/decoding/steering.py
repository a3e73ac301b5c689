"""Keeping a reply to its plan, off banned words, and from repeating earlier turns."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from rejoinder.decoding.runtime import Logits
from rejoinder.recipe import EMOTION, TOPIC
from rejoinder.vocabulary import Vocabulary, whole_word

# Guidance may only promote tokens that have this share of the likeliest one's probability.
_PLAUSIBLE = 0.01
# In nats for each unit of strength: the lift of a topic's first token, and of each one after it.
_TOPIC_START, _TOPIC_REST = 0.75, 3.0
# A reply that has not yet followed its plan may end after this many tokens all the same.
_PATIENCE = 40
# A reply shows its emotion once its plan has made it this many nats likelier.
_EMOTION_SHOWN = 6.0
# Until then its end is this many nats less likely: all but forbidden, unless there is nothing else to say.
_RELUCTANCE = 40.0
_ANSWER_TOKENS = 12
_SENTENCE_END = re.compile("[.!?。！？]+")
_ECHO_TOKENS = 4


class Guide:
    """Classifier-free guidance: moves the planned model's log-probabilities away from the unplanned one's.

    Guided from its first token, a reply ignores the last turn. So one with an emotion or a topic is not
    pushed until its first sentence has answered. Call it once for each token of a reply of up to `limit`.
    """

    def __init__(self, vocabulary: Vocabulary, strength: float, plan: Mapping[str, str], limit: int) -> None:
        self.end, self.strength = vocabulary.end, strength
        self.topic = vocabulary.encode(plan[TOPIC]).ids if TOPIC in plan else []
        # The topic as the model can write it, which may be in lower case.
        self.mention = mentions([vocabulary.decode(self.topic)] if self.topic else [])
        self.answer = min(_ANSWER_TOKENS, limit // 3) if plan.keys() & {EMOTION, TOPIC} else 0
        self.unshown = _EMOTION_SHOWN if plan.get(EMOTION, "neutral") != "neutral" else 0.0
        self.gains: Logits | None = None

    def __call__(self, planned: Logits, unplanned: Logits, said: Sequence[int], text: str) -> Logits:
        if self.gains is not None and self.unshown > 0:
            self.unshown -= self.gains[said[-1]]
        self.gains, sentences = planned - unplanned, len(_SENTENCE_END.findall(text))
        answering = not sentences and len(said) < self.answer
        shift = ((min(self.strength, 1) if answering else self.strength) - 1) * self.gains
        if self.strength > 1:
            implausible = planned < planned.max() + np.log(_PLAUSIBLE)
            shift[implausible] = np.minimum(shift[implausible], 0)
        ending = -_RELUCTANCE if self.unshown > 0 and sentences < 2 else 0.0
        if self.mention and self.mention.search(text):
            shift[self.topic[0]] = -self.strength
        elif self.mention:
            ending = -np.inf
            begun = max(n for n in range(len(self.topic)) if list(said[len(said) - n :]) == self.topic[:n])
            if answering and not begun:
                shift[self.topic[0]] = -self.gains[self.topic[0]]
            else:
                shift[self.topic[begun]] += self.strength * (_TOPIC_REST if begun else _TOPIC_START)
        shift[self.end] = ending if len(said) < _PATIENCE and self.strength >= 1 else 0
        return planned + shift


def mentions(words: Sequence[str]) -> re.Pattern[str] | None:
    """Finds the words, and their plurals, in text, so that no spelling in several tokens slips by."""
    forms = [
        word + ending for word in words if word for ending in (("", "s", "es") if word.isascii() else ("",))
    ]
    return re.compile("|".join(map(whole_word, forms)), re.IGNORECASE) if forms else None


class Echoes:
    """The tokens with which a reply would go on repeating one of its speaker's earlier turns.

    Words from the persona are exempt: pushed off them, a character would get its own facts wrong.
    """

    def __init__(self, turns: Sequence[list[int]], persona: list[int]) -> None:
        facts = set(pairwise(persona))
        self.whole = {tuple(turn) for turn in turns if len(turn) > _ECHO_TOKENS}
        self.following: dict[tuple[int, ...], set[int]] = defaultdict(set)
        for turn in turns:
            for at in range(_ECHO_TOKENS, len(turn)):
                if (turn[at - 1], turn[at]) not in facts:
                    self.following[tuple(turn[at - _ECHO_TOKENS : at])].add(turn[at])

    def discourage(self, logits: Logits, said: Sequence[int], end: int, penalty: float) -> None:
        logits[list(self.following.get(tuple(said[-_ECHO_TOKENS:]), ()))] -= np.log(penalty)
        if tuple(said) in self.whole:
            logits[end] = -np.inf
