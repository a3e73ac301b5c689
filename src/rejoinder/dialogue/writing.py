"""Writing the project's JSON Lines format."""

import gzip
import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rejoinder.dialogue.readers.messages import MESSAGE_KEYS
from rejoinder.dialogue.types import Dialogue, Message, Persona
from rejoinder.files import replacing


def write(dialogues: Iterable[Dialogue], path: str | Path) -> None:
    """Write one dialogue a line, gzipped if the name ends in .gz. A failure leaves `path` as it was."""
    path = Path(path)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with replacing(path) as scratch, opener(scratch, "wt", encoding="utf-8", newline="\n") as file:
        for dialogue in dialogues:
            file.write(dialogue_line(dialogue) + "\n")


def dialogue_line(dialogue: Dialogue) -> str:
    return json.dumps(_record(dialogue), ensure_ascii=False)


def _record(dialogue: Dialogue) -> dict[str, Any]:
    personas = {role: _persona(persona) for role, persona in dialogue.personas.items()}
    messages = [_message(message) for message in dialogue.messages]
    return {"personas": personas, "messages": messages} if personas else {"messages": messages}


def _persona(persona: Persona) -> tuple[str, ...] | dict[str, Any]:
    if not (persona.name or persona.greeting or persona.lore):
        return persona.facts
    return {key: value for key, value in asdict(persona).items() if value}


def _message(message: Message) -> dict[str, Any]:
    record: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.name is not None:
        record["name"] = message.name
    for kind, values in message.labels.items():
        # A kind that is called like one of the format's own keys has to go one level down.
        (record.setdefault("labels", {}) if kind in MESSAGE_KEYS else record)[kind] = values
    if not message.learnt:
        record["weight"] = 0
    if message.candidates:
        record["candidates"] = message.candidates
    if message.directed:
        record["directed"] = [{"content": version.content, **version.plan} for version in message.directed]
    return record
