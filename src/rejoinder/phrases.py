"""Guessing a reply's next tokens, so that one pass of the backbone can check several.

A guess only saves time. Each token is still sampled from the model, and a guess that differs is dropped.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from rejoinder.info import PHRASES_FILE, damaged

Guess = tuple[int, float]
"""A token, and the chance that it comes next."""

_LONGEST = 4
# Phrases can be read back from the table, and what few dialogues say may be private.
_LEAST_DIALOGUES = 3
_LEAST_CHANCE = 0.1
_MOST_PHRASES = 60_000
# The chance that a reply goes on as its context did, after repeating one, two, or three of its tokens.
_COPYING = (0.15, 0.35, 0.6)
_START = -1


def _keys(said: Sequence[int]) -> list[int]:
    """Hashes of the reply's last token, its last two, and so on. Its start counts as a token."""
    keys, key = [], 0
    for token in reversed([_START, *said[-_LONGEST:]][-_LONGEST:]):
        keys.append(key := (key * 1_000_003 + token + 2) % 2**61)
    return keys


class Phrases:
    """What most often follows each run of a few tokens, in the replies that a model learnt from."""

    def __init__(self, table: dict[int, Guess] | None = None) -> None:
        self.table = table or {}

    @classmethod
    def counted(cls, dialogues: Iterable[Iterable[list[int]]], inherited: "Phrases") -> Self:
        """From each dialogue's replies, with their end tokens. `inherited` fills the gaps."""
        pairs: Counter[tuple[int, int]] = Counter()
        for replies in dialogues:
            pairs.update({(k, ids[at]) for ids in replies for at in range(len(ids)) for k in _keys(ids[:at])})
        following = defaultdict(list)
        for (key, token), count in pairs.items():
            following[key].append((count, token))
        table: dict[int, Guess] = {}
        for key, counts in sorted(following.items(), key=lambda item: -max(item[1])[0]):
            best, token = max(counts)
            # Squared, as sampling at a low temperature favours the likeliest; less, where seen seldom.
            chance = best**2 / sum(count**2 for count, _ in counts) * best / (best + 2)
            if best >= _LEAST_DIALOGUES and chance >= _LEAST_CHANCE and len(table) < _MOST_PHRASES:
                table[key] = (token, chance)
        return cls(inherited.table | table)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (path := folder / PHRASES_FILE).exists():
            return cls()
        try:
            keys, tokens, chances = map(load_file(path).__getitem__, ("keys", "tokens", "chances"))
        except (SafetensorError, KeyError) as error:
            raise damaged(path, error) from error
        return cls(dict(zip(keys.tolist(), zip(tokens.tolist(), chances.tolist(), strict=True), strict=True)))

    def to_bytes(self) -> bytes:
        tokens, chances = np.array(list(self.table.values())).reshape(-1, 2).T
        keys = np.array(list(self.table), np.int64)
        return save({"keys": keys, "tokens": tokens.astype(np.int32), "chances": chances.astype(np.float16)})


class Guesser:
    """For one reply: the model's phrases, and those of the reply's own `context`."""

    def __init__(self, phrases: Phrases, context: list[int], end: int) -> None:
        self.table, self.end = phrases.table, end
        self.copies = [
            dict(zip(zip(*(context[i:] for i in range(n)), strict=False), context[n:], strict=False))
            for n in range(1, len(_COPYING) + 1)
        ]

    def __call__(self, said: list[int], worthwhile: float, most: int) -> list[int]:
        """The tokens after `said`, for as long as the chance that all are right is `worthwhile`."""
        guessed: list[int] = []
        chance = 1.0
        while len(guessed) < most:
            token, own = self._next(said + guessed)
            if (chance := chance * own) < worthwhile or token == self.end:
                break
            guessed.append(token)
        return guessed

    def _next(self, said: list[int]) -> Guess:
        guesses = [self.table[key] for key in _keys(said) if key in self.table][-1:]
        for n, (copies, chance) in enumerate(zip(self.copies, _COPYING, strict=True), 1):
            if (recent := tuple(said[-n:])) in copies:
                guesses.append((copies[recent], chance))
        return max(guesses, key=lambda guess: guess[1], default=(self.end, 0.0))
