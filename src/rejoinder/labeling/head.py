"""The built-in emotion classifiers: small heads over sentence vectors, trained on GoEmotions."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

from rejoinder.labeling.encoder import Encode, get_encoder, unit
from rejoinder.language import Language

HEADS: dict[Language, Path] = {
    "en": Path(__file__).with_name("weights") / "english",
    "zh": Path(__file__).with_name("weights") / "multilingual",
}
"""Each language's head, without its two suffixes."""

_TOKEN = re.compile(r"\w+(?:'\w+)?|[^\w\s]")


def ngrams(text: str) -> list[str]:
    """The distinct words, pairs of words and (marked with #) five-character pieces of words in a text."""
    words = _TOKEN.findall(text.lower().replace("’", "'"))
    pairs = [" ".join(pair) for pair in pairwise(["<s>", *words, "</s>"])]
    pieces = [f"#{word[i : i + 5]}" for word in (f"<{word}>" for word in words) for i in range(len(word) - 4)]
    return list(dict.fromkeys(words + pairs + pieces))


@dataclass
class EmotionHead:
    """The sum of a one-hidden-layer network on the unit sentence vector and a linear model on n-grams.

    `weights` holds `hidden` [width, units], `hidden_bias` [units], `output` [units, labels],
    `ngram` [len(vocabulary), labels] and `bias` [labels]. The vocabulary may be empty.
    """

    encoder: str
    thresholds: dict[str, float]
    vocabulary: list[str]
    weights: dict[str, np.ndarray]

    def __post_init__(self) -> None:
        self._rows = {gram: row for row, gram in enumerate(self.vocabulary)}

    def probabilities(
        self, texts: Sequence[str], encode: Encode | None = None, persist: bool = True
    ) -> np.ndarray:
        """[len(texts), labels], in the order of `thresholds`."""
        weights = self.weights
        vectors = unit(encode(texts) if encode else get_encoder(self.encoder).encode(texts, persist))
        hidden = np.maximum(vectors @ weights["hidden"] + weights["hidden_bias"], 0)
        logits = hidden @ weights["output"] + weights["bias"]
        for row, text in zip(logits, texts, strict=True):
            known = [self._rows[gram] for gram in ngrams(text) if gram in self._rows]
            row += weights["ngram"][known].sum(0) * ngram_value(len(known))
        return np.exp(-np.logaddexp(0, -logits))

    @classmethod
    def load(cls, stem: Path) -> Self:
        settings = json.loads(stem.with_suffix(".json").read_text(encoding="utf-8"))
        weights = load_file(stem.with_suffix(".safetensors"))
        weights = {name: array.astype(np.float32) for name, array in weights.items()}
        return cls(settings["encoder"], settings["thresholds"], settings["vocabulary"], weights)

    def save(self, stem: Path, credit: str) -> None:
        settings = {
            "version": 1,
            "credit": credit,
            "encoder": self.encoder,
            "thresholds": self.thresholds,
            "vocabulary": self.vocabulary,
        }
        stem.parent.mkdir(parents=True, exist_ok=True)
        stem.with_suffix(".json").write_text(
            json.dumps(settings, ensure_ascii=False) + "\n", encoding="utf-8"
        )
        halves = {name: np.ascontiguousarray(array, np.float16) for name, array in self.weights.items()}
        save_file(halves, stem.with_suffix(".safetensors"))


def ngram_value(count: int) -> float:
    """What each of a text's `count` known n-grams is worth, lest a long text show every emotion."""
    return max(count, 1) ** -0.25
