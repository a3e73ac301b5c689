"""Small dialogue models that stay in character, trained in minutes on a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rejoinder.errors import RejoinderError

if TYPE_CHECKING:
    from rejoinder.api import fit, train
    from rejoinder.decoding.chat import Chat
    from rejoinder.decoding.model import Model
    from rejoinder.decoding.types import Reply
    from rejoinder.dialogue import Dialogue, Directed, Message, Persona, read, write
    from rejoinder.evaluation import evaluate, score
    from rejoinder.loading import export, load

# Each name is imported on first use, which keeps the command line quick to start.
_HOMES = {
    "api": ("fit", "train"),
    "decoding.chat": ("Chat",),
    "decoding.model": ("Model",),
    "decoding.types": ("Reply",),
    "dialogue": ("Dialogue", "Directed", "Message", "Persona", "read", "write"),
    "evaluation": ("evaluate", "score"),
    "loading": ("export", "load"),
}

__all__ = [
    "Chat",
    "Dialogue",
    "Directed",
    "Message",
    "Model",
    "Persona",
    "RejoinderError",
    "Reply",
    "evaluate",
    "export",
    "fit",
    "load",
    "read",
    "score",
    "train",
    "write",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
