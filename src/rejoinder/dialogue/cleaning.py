"""KAT's normalisation (section 4.1): no emoji, no repeated symbols, lower case."""

import re
from collections.abc import Iterable
from dataclasses import replace

from rejoinder.dialogue.corpus import Report
from rejoinder.dialogue.types import Dialogue, Directed, Message, Persona
from rejoinder.language import HAN

_PICTURES = "\U0001f000-\U0001faff\u2600-\u27bf\u2b00-\u2bff\u231a\u231b\u23e9-\u23fa"
_JOINERS = "\u200b\u200d\u20e3\ufe0e\ufe0f\U000e0020-\U000e007f"
# Weibo writes its emoji as a word in square brackets.
_EMOJI = re.compile(rf"(?:[{_PICTURES}{_JOINERS}]|\[[{HAN}]{{1,4}}\])+")
_REPEATED_SYMBOL = re.compile(r"([^\w\s]|[_ ])\1+")
_WORDS_OF_THE_TEXT = ("keywords", "topic")


def clean(dialogues: Iterable[Dialogue], report: Report | None = None) -> list[Dialogue]:
    """Normalised copies. Messages and dialogues of which nothing remains are left out, and reported."""
    report = report or Report()
    cleaned = []
    for dialogue in dialogues:
        messages = []
        for original in dialogue.messages:
            message = _clean_message(original)
            if not message.content:
                report.change("message of emoji alone left out", original.place)
                continue
            if message.content != original.content:
                report.change("message normalised", original.place)
            messages.append(message)
        if dialogue.messages and not messages:
            report.skip("nothing but emoji", dialogue.place)
            continue
        personas = {role: _clean_persona(persona) for role, persona in dialogue.personas.items()}
        cleaned.append(Dialogue(messages, personas, dialogue.place))
    return cleaned


def _clean_persona(persona: Persona) -> Persona:
    # The messages that the keys are sought in have lost their case.
    lore = tuple(replace(e, facts=_clean_all(e.facts), case_sensitive=False) for e in persona.lore)
    return replace(
        persona, facts=_clean_all(persona.facts), greeting=_clean_text(persona.greeting), lore=lore
    )


def _clean_message(message: Message) -> Message:
    labels = {
        kind: list(dict.fromkeys(_clean_all(values)) if kind in _WORDS_OF_THE_TEXT else values)
        for kind, values in message.labels.items()
    }
    content = _clean_text(message.content)
    if "keywords" in labels:
        # Keywords are found again by searching the text, so one that was part of an emoji has to go.
        labels["keywords"] = [word for word in labels["keywords"] if word in content]
    directed = tuple(filter(None, map(_clean_directed, message.directed)))
    candidates = _clean_all(message.candidates)
    return replace(message, content=content, labels=labels, candidates=candidates, directed=directed)


def _clean_directed(version: Directed) -> Directed | None:
    plan = {k: _clean_text(v) if k in _WORDS_OF_THE_TEXT else v for k, v in version.plan.items()}
    content = _clean_text(version.content)
    return Directed(content, plan) if content and all(plan.values()) else None


def _clean_all(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(_clean_text, texts)))


def _clean_text(text: str) -> str:
    return _REPEATED_SYMBOL.sub(r"\1", _EMOJI.sub(_in_place_of_emoji, text)).lower().strip()


def _in_place_of_emoji(match: re.Match[str]) -> str:
    """A space, where the emoji was all that kept two Latin words apart."""
    sides = match.string[match.start() - 1 : match.start()] + match.string[match.end() : match.end() + 1]
    return " " if sides.isascii() and sides.isalnum() else ""
