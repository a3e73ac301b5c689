"""The types that every reader produces and everything else consumes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from rejoinder.dialogue.lore import Lore
from rejoinder.errors import RejoinderError

Role = Literal["user", "assistant"]
ROLES: tuple[Role, Role] = ("user", "assistant")


@dataclass(frozen=True, slots=True)
class Place:
    """Where something was read: a file and, counting from 1, a line, row or entry in it."""

    source: str
    number: int
    unit: str = "line"

    def __str__(self) -> str:
        return f"{self.source}, {self.unit} {self.number}"


@dataclass(frozen=True, slots=True)
class Persona:
    """What a speaker knows about themselves, one sentence a fact. The rest comes from a character card."""

    facts: tuple[str, ...] = ()
    name: str = ""
    greeting: str = ""
    lore: tuple[Lore, ...] = ()

    def recalling(self, texts: Sequence[str]) -> "Persona":
        """This persona, its facts followed by the lore that the conversation `texts` has just touched on."""
        if not self.lore:
            return self
        known = set(self.facts)
        recalled = (fact for entry in self.lore if entry.triggered_by(texts) for fact in entry.facts)
        new = [fact for fact in dict.fromkeys(recalled) if fact not in known]
        return replace(self, facts=(*self.facts, *new)) if new else self


@dataclass(frozen=True, slots=True)
class Directed:
    """What a turn would have been under `plan`, such as {"emotion": "anger"}."""

    content: str
    plan: dict[str, str]

    def __post_init__(self) -> None:
        given = [self.content, *self.plan.values()] if isinstance(self.plan, dict) else []
        if len(given) < 2 or not all(isinstance(text, str) and text.strip() for text in given):
            raise RejoinderError('Directed takes a text and a plan of texts, such as {"emotion": "anger"}.')


@dataclass(slots=True)
class Message:
    """One turn.

    `labels` maps a kind ("emotion", "topic", "keywords", "act", ...) to its values. An empty list
    means "labelled, and none apply"; a missing kind means "not labelled". `candidates` are wrong
    replies to rank this one against. A turn that is not `learnt` is only ever history. A turn's
    `directed` versions are never history, and are learnt only under their plans.
    """

    role: Role
    content: str
    name: str | None = None
    labels: dict[str, list[str]] = field(default_factory=dict)
    candidates: tuple[str, ...] = ()
    place: Place | None = field(default=None, compare=False)
    learnt: bool = True
    directed: tuple[Directed, ...] = ()


@dataclass(slots=True)
class Dialogue:
    """A conversation. Turns need not alternate.

    The assistant's turns are learnt. The user's are too when `personas` has an entry for both
    roles, even an empty one.
    """

    messages: list[Message]
    personas: dict[Role, Persona] = field(default_factory=dict)
    place: Place | None = field(default=None, compare=False)

    @property
    def learnt_roles(self) -> tuple[Role, ...]:
        return ROLES if len(self.personas) == len(ROLES) else ("assistant",)

    def persona(self, role: Role) -> Persona:
        return self.personas.get(role, Persona())

    def learnt_turns(self) -> list[int]:
        roles = self.learnt_roles
        return [
            turn for turn, message in enumerate(self.messages) if message.role in roles and message.learnt
        ]

    def scored_turns(self) -> list[int]:
        """The turns that count as examples: those that are learnt, after the first."""
        return [turn for turn in self.learnt_turns() if turn]


def checked(dialogues: Sequence[Dialogue]) -> Sequence[Dialogue]:
    """Refuse, from a caller in Python, anything but dialogues of messages."""
    if not isinstance(dialogues, Sequence) or not all(
        isinstance(dialogue, Dialogue)
        and all(isinstance(m, Message) and m.role in ROLES for m in dialogue.messages)
        for dialogue in dialogues
    ):
        raise RejoinderError(
            "Expected a list of rejoinder.Dialogue, as rejoinder.read(file).dialogues is, whose messages are "
            'rejoinder.Message("user" or "assistant", text).'
        )
    for versions in (message.directed for dialogue in dialogues for message in dialogue.messages):
        if not (isinstance(versions, Sequence) and all(isinstance(v, Directed) for v in versions)):
            raise RejoinderError("A message's directed is a tuple of rejoinder.Directed(content, plan).")
    return dialogues
