"""Lists of messages: the project's own format, OpenAI's logs, ShareGPT and KdConv."""

from dataclasses import fields, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rejoinder.dialogue.readers.speakers import ROLE_NAMES, SYSTEM_ROLES, TOOL_ROLES, cast
from rejoinder.dialogue.source import Source
from rejoinder.dialogue.text import split_facts
from rejoinder.dialogue.types import ROLES, Dialogue, Directed, Message, Persona, Place, Role

_SPEAKER_KEYS = ("role", "from", "speaker")
TEXT_KEYS = ("content", "value", "text", "message")
MESSAGE_KEYS = frozenset({*_SPEAKER_KEYS, *TEXT_KEYS, "name", "candidates", "directed", "labels", "weight"})
_PERSONA = TypeAdapter(Persona)
_PERSONA_KEYS = {field.name for field in fields(Persona)}


class Malformed(Exception):
    """A record that cannot be a dialogue. The message is the reason given for skipping it."""


def texts(value: Any, what: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise Malformed(f"{what} is not a list of texts")
    return value


def parse_persona(value: Any) -> Persona:
    if isinstance(value, dict) and value.keys() <= _PERSONA_KEYS:
        try:
            return _PERSONA.validate_python(value)
        except ValidationError as error:
            raise Malformed(f'"{error.errors()[0]["loc"][0]}" of a persona has the wrong form') from error
    return Persona(split_facts(value) if isinstance(value, str) else tuple(texts(value, "a persona")))


def parse(record: dict[str, Any], entries: Any, place: Place, source: Source) -> Dialogue:
    """The dialogue whose messages are `entries`, with the personas that `record` holds beside them."""
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise Malformed("the messages are not a list of objects")
    personas = parse_personas(record)
    facts: list[str] = []
    spoken: list[tuple[str, Message]] = []
    for entry in entries:
        speaker = first_of(entry, _SPEAKER_KEYS)
        speaker = "" if speaker is None else str(speaker).strip()
        calls_tool = entry.get("tool_calls") or entry.get("function_call")
        if speaker.lower() in TOOL_ROLES or (calls_tool and not entry.get("content")):
            source.report.change("tool turn left out", place)
        elif speaker.lower() in SYSTEM_ROLES:
            facts += split_facts(_content(entry, place, source))
            if spoken:
                source.report.change("system message in mid-dialogue added to the persona", place)
        else:
            spoken.append((speaker, _message(entry, place, source)))
    dialogue = _with_roles(spoken, place, source)
    if facts:
        given = personas.get("assistant", Persona())
        personas["assistant"] = replace(given, facts=(*given.facts, *facts))
    dialogue.personas.update(personas)
    return dialogue


def _with_roles(spoken: list[tuple[str, Message]], place: Place, source: Source) -> Dialogue:
    messages = [message for _, message in spoken]
    if all(speaker.lower() in ROLE_NAMES for speaker, _ in spoken):
        for speaker, message in spoken:
            message.role = ROLE_NAMES[speaker.lower()]
        return Dialogue(messages, place=place)
    if any(speaker for speaker, _ in spoken):
        if not all(speaker for speaker, _ in spoken):
            raise Malformed("a message has no role")
        source.report.change("roles other than user and assistant read as speakers' names", place)
    for speaker, message in spoken:
        message.name = speaker or message.name
    return cast(messages, place, source)


def parse_personas(record: dict[str, Any]) -> dict[Role, Persona]:
    given = record.get("personas") or {}
    if not isinstance(given, dict) or not given.keys() <= set(ROLES):
        raise Malformed('"personas" is not an object with the keys "user" and "assistant"')
    personas = {role: parse_persona(facts) for role, facts in given.items() if facts is not None}
    if "assistant" not in personas and (persona := first_of(record, ("system", "persona"))):
        personas["assistant"] = parse_persona(persona)
    return personas


def first_of(entry: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if entry.get(key) is not None:
            return entry[key]
    return None


def _content(entry: dict[str, Any], place: Place, source: Source) -> str:
    content = first_of(entry, TEXT_KEYS)
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, dict) else part for part in content]
        if not all(isinstance(part, str) for part in parts):
            source.report.change("content that is not text left out", place)
        return "\n".join(part for part in parts if isinstance(part, str))
    if type(content) in (int, float):
        return str(content)
    if content is None and entry.keys() & TEXT_KEYS:
        return ""
    raise Malformed('a message has no text under "content"')


def _message(entry: dict[str, Any], place: Place, source: Source) -> Message:
    message = Message("user", _content(entry, place, source), place=place)
    if entry.get("name") is not None:
        message.name = str(entry["name"])
    if entry.get("candidates"):
        message.candidates = tuple(texts(entry["candidates"], '"candidates"'))
    if versions := entry.get("directed"):
        message.directed = tuple(map(_directed, versions if isinstance(versions, list) else [versions]))
    extras = {key: value for key, value in entry.items() if key not in MESSAGE_KEYS}
    if nested := entry.get("labels"):
        extras.update(nested if isinstance(nested, dict) else {"labels": nested})
    for kind, value in extras.items():
        values = value if isinstance(value, list) else [value]
        if all(type(item) in (str, int) for item in values):
            message.labels[kind] = [str(item) for item in values]
        elif value is not None:
            source.report.change(f'key "{kind}" of a message is not a label, and is left out', place)
    message.learnt = entry.get("weight") != 0
    if entry.get("weight") not in (None, 0, 1):
        source.report.change('a "weight" other than 0 counts as 1', place)
    return message


def _directed(entry: Any) -> Directed:
    given = entry if isinstance(entry, dict) else {}
    values = {}
    for key, value in given.items():
        match value:
            case str(one) | int(one) | [str(one) | int(one)] if str(one).strip():
                values[key] = str(one)
            case None | []:
                pass
            case _:
                raise Malformed(f'"{key}" of a "directed" version is not one text')
    content = values.pop("content", "")
    if not (content and values):
        raise Malformed('a "directed" version is not an object with "content" and a label, such as "emotion"')
    return Directed(content, values)
