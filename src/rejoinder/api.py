"""Training. Torch is imported only once the arguments have been checked."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rejoinder.console import note
from rejoinder.decoding.model import Model
from rejoinder.dialogue import Dialogue, Persona, ReadOptions, clean, read, read_persona
from rejoinder.dialogue.types import checked
from rejoinder.errors import RejoinderError
from rejoinder.info import CHECKPOINT_FILE, STARTER, read_info
from rejoinder.language import Language, detect_language
from rejoinder.loading import find, is_exported, load
from rejoinder.recipe import Recipe, changed, load_recipe

Data = str | Path | Sequence[Dialogue]


def train(data: Data, output: str | Path, **options: Any) -> Model:
    """Train a model into the folder `output`, and open it. The options are those of `fit`."""
    fit(data, output, **options)
    return load(output)


def fit(
    data: Data,
    output: str | Path,
    *,
    recipe: str | Path | None = None,
    backbone: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    valid: Data | None = None,
    persona: str | Path | Sequence[str] | Persona | None = None,
    bare: bool = False,
    parent: str | Path | None = None,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    reading: ReadOptions | None = None,
) -> None:
    """Label what needs it, train, and save the best model in `output`.

    `recipe` defaults by the data's language, and `settings` changes it, as in {"training.epochs": 2}.
    `minutes` bounds the whole call. `persona` is the assistant's, in the dialogues that give none.
    `bare` starts from the backbone where the recipe would continue from the starter model.
    `parent` is another model to continue from, whose recipe is then the default.
    """
    started, folder = time.monotonic(), Path(output).expanduser()
    for name, limit in (("minutes", minutes), ("steps", steps)):
        if limit is not None and not 0 < limit < float("inf"):
            raise RejoinderError(f"--{name} must be more than 0.")
    _check_folder(folder, resume, overwrite)
    origin = None if parent is None else _find_parent(parent, bare)
    facts = read_persona(persona)
    dialogues, language = read_data(data, reading)
    chosen = choose_recipe(language, recipe, backbone, settings, origin)
    held = None if valid is None else prepare(read_data(valid, reading)[0], chosen, facts)

    from rejoinder.training.continuing import resolved
    from rejoinder.training.run import Job, run

    run(
        Job(
            *resolved(chosen, bare, origin),
            language,
            prepare(dialogues, chosen, facts),
            held,
            folder,
            minutes,
            steps,
            seed,
            resume,
            started,
        )
    )


def read_data(data: Data, options: ReadOptions | None) -> tuple[list[Dialogue], Language]:
    if not isinstance(data, str | Path):
        # Labels are added in place, and the caller's dialogues must not carry them into another run.
        copies = [
            replace(d, messages=[replace(m, labels=dict(m.labels)) for m in d.messages])
            for d in checked(data)
        ]
        return copies, detect_language(m.content for dialogue in copies for m in dialogue.messages)
    corpus = read(data, options)
    note(corpus.summary())
    return corpus.dialogues, corpus.language


def choose_recipe(
    language: Language,
    name: str | Path | None,
    backbone: str | Path | None,
    settings: Mapping[str, Any] | None,
    parent: Path | None = None,
) -> Recipe:
    # The revision belongs to the backbone that the recipe named.
    other = {"backbone": {"name": str(backbone), "revision": None}} if backbone else {}
    overrides = other | dict(settings or {})
    # The starter's own recipe is that of its last, short pass.
    if parent and parent != STARTER and not name:
        return changed(read_info(parent).recipe.model_dump(), overrides, f"The recipe of {parent}")
    return load_recipe(name or ("default-zh" if language == "zh" else "default"), overrides)


def with_persona(dialogues: list[Dialogue], persona: Persona) -> list[Dialogue]:
    """The dialogues, with `persona` for each assistant that has none."""
    return [
        replace(d, personas={role: d.persona(role) for role in d.learnt_roles} | {"assistant": persona})
        if persona.facts and not d.persona("assistant").facts
        else d
        for d in dialogues
    ]


def prepare(dialogues: list[Dialogue], recipe: Recipe, persona: Persona) -> list[Dialogue]:
    """The dialogues as the recipe trains on them."""
    return with_persona(clean(dialogues) if recipe.training.clean else dialogues, persona)


def _find_parent(name: str | Path, bare: bool) -> Path:
    if bare:
        raise RejoinderError("--bare starts from the backbone and --from from a model. Give one of the two.")
    if is_exported(folder := find(name)):
        raise RejoinderError(f"{folder} is an exported model, which cannot learn. Name the one it came from.")
    return folder


def _check_folder(folder: Path, resume: bool, overwrite: bool) -> None:
    if folder.is_file():
        raise RejoinderError(f"{folder} is a file. Name a folder for the model.")
    present = {path.name for path in folder.glob("[!.]*")}
    interrupted = CHECKPOINT_FILE in present
    if present and not overwrite and not (resume and interrupted):
        remedy = "pass --resume to go on with its run, or --overwrite" if interrupted else "pass --overwrite"
        raise RejoinderError(f"{folder} is not empty. Choose another name, or {remedy} to replace its model.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise RejoinderError(f"Cannot write in {nearest}. Choose another folder.")
