"""Emotion labels: those whose probability reaches their threshold (CoMIF, Appendix A)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from rejoinder.errors import RejoinderError
from rejoinder.labeling.classifier import HubClassifier
from rejoinder.labeling.head import HEADS, EmotionHead
from rejoinder.language import Language


class EmotionLabeller:
    """The language's built-in head, or the classifier `model`. A `thresholds` file overrides its own."""

    def __init__(self, language: Language, model: str | None = None, thresholds: Path | None = None) -> None:
        self._classifier = HubClassifier(model) if model else EmotionHead.load(HEADS[language])
        self.labels = list(self._classifier.thresholds)
        chosen = self._classifier.thresholds | (
            _read_thresholds(thresholds, self.labels) if thresholds else {}
        )
        self._thresholds = np.array([chosen[label] for label in self.labels])

    def __call__(self, texts: Sequence[str], persist: bool = True) -> list[list[str]]:
        """Each text's labels, likeliest first; the likeliest alone where none reaches its threshold."""
        results = []
        for row in self._classifier.probabilities(texts, persist=persist):
            ranked = np.argsort(-row, kind="stable")
            reached = ranked[row[ranked] >= self._thresholds[ranked]]
            results.append([self.labels[index] for index in (reached if len(reached) else ranked[:1])])
        return results


def _read_thresholds(path: Path, labels: list[str]) -> dict[str, float]:
    schema = TypeAdapter(dict[str, Annotated[float, Field(ge=0, le=1, strict=True)]])
    try:
        thresholds = schema.validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise RejoinderError(f"Cannot read --thresholds {path}: {error.strerror}.") from error
    except (ValidationError, UnicodeError) as error:
        raise RejoinderError(
            f'--thresholds {path} must be JSON that gives labels numbers from 0 to 1, like {{"joy": 0.4}}.'
        ) from error
    if unknown := [label for label in thresholds if label not in labels]:
        raise RejoinderError(
            f"--thresholds {path} names {', '.join(unknown)}, "
            f"but the classifier's labels are {', '.join(labels)}."
        )
    return thresholds
