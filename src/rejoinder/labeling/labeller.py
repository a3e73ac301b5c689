"""Filling in the labels that dialogues lack."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from rejoinder.dialogue.types import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.labeling import chinese
from rejoinder.labeling.emotions import EmotionLabeller
from rejoinder.labeling.topics import CANDIDATES, find_topics
from rejoinder.language import Language

KINDS = ("emotion", "topic", "keywords")

# Enough texts to sort into even batches, and few enough that their vectors take little memory.
_CHUNK = 4096


class Labeller:
    """Emotions, topics and keywords for one language. Each model loads when a label first needs it.

    `emotion_model` is a Hugging Face classifier to use in place of the built-in one, and `thresholds`
    a JSON file of its labels' thresholds. `keyword_tool` concerns Chinese only.
    """

    def __init__(
        self,
        language: Language,
        *,
        emotion_model: str | None = None,
        thresholds: Path | None = None,
        keyword_tool: chinese.KeywordTool = "jieba",
    ) -> None:
        self.language = language
        self.emotion_model = emotion_model
        self.thresholds = thresholds
        self.keyword_tool = keyword_tool

    def label(self, dialogues: Iterable[Dialogue], kinds: Iterable[str] = KINDS) -> None:
        """Give each message, in place, those of `kinds` that it lacks, strongest label first."""
        messages = [message for dialogue in dialogues for message in dialogue.messages]
        for kind in kinds:
            lacking = [message for message in messages if kind not in message.labels]
            for start in range(0, len(lacking), _CHUNK):
                chunk = lacking[start : start + _CHUNK]
                found = self.find(kind, [message.content for message in chunk], persist=True)
                for message, labels in zip(chunk, found, strict=True):
                    message.labels[kind] = labels

    def keywords(self, texts: Sequence[str]) -> list[list[str]]:
        """The keywords that `label` would give, with nothing about the texts written to disk."""
        return self._keywords(texts, persist=False)

    def classes(self, kind: str, texts: Iterable[str]) -> Counter[str]:
        """The labels that these texts could get, found without running a model.

        Each emotion counts once; a word counts once for each text in which it is a candidate.
        """
        if kind not in KINDS:
            raise _no_labeller(kind)
        if kind == "emotion":
            return Counter(self._emotions.labels)
        if kind == "keywords" and self.language == "zh":
            return Counter(word for words in self.keywords(list(texts)) for word in words)
        return Counter(word for text in texts for word in CANDIDATES[self.language](text))

    @cached_property
    def _emotions(self) -> EmotionLabeller:
        return EmotionLabeller(self.language, self.emotion_model, self.thresholds)

    def find(self, kind: str, texts: Sequence[str], persist: bool) -> list[list[str]]:
        """Each text's labels. Without `persist`, nothing about the texts is written to disk."""
        match kind:
            case "emotion":
                return self._emotions(texts, persist)
            case "topic":
                return find_topics(texts, self.language, persist)
            case "keywords":
                return self._keywords(texts, persist)
        raise _no_labeller(kind)

    def _keywords(self, texts: Sequence[str], persist: bool) -> list[list[str]]:
        if self.language == "zh":
            return [chinese.keywords(text, self.keyword_tool) for text in texts]
        return find_topics(texts, self.language, persist)


def _no_labeller(kind: str) -> RejoinderError:
    return RejoinderError(
        f"There is no labeller for '{kind}', only for {', '.join(KINDS)}. Put '{kind}' labels in the data."
    )
