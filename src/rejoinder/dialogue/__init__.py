"""Dialogues: their types, readers, cleaning and splits. Nothing here imports torch."""

from rejoinder.dialogue.cleaning import clean
from rejoinder.dialogue.corpus import Corpus
from rejoinder.dialogue.lore import Lore
from rejoinder.dialogue.persona import read_persona
from rejoinder.dialogue.preparation import deduplicate, fingerprint, split
from rejoinder.dialogue.reading import read
from rejoinder.dialogue.source import ReadOptions
from rejoinder.dialogue.types import Dialogue, Directed, Message, Persona, Place, Role
from rejoinder.dialogue.writing import write

__all__ = [
    "Corpus",
    "Dialogue",
    "Directed",
    "Lore",
    "Message",
    "Persona",
    "Place",
    "ReadOptions",
    "Role",
    "clean",
    "deduplicate",
    "fingerprint",
    "read",
    "read_persona",
    "split",
    "write",
]
