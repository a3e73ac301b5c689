"""From dialogues and a recipe to a model folder."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from rejoinder.console import note
from rejoinder.dialogue import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.info import CHECKPOINT_FILE, INFO_FILE, STARTER, ModelInfo, TrainingRecord
from rejoinder.labeling import Labeller
from rejoinder.language import Language
from rejoinder.layout import Layout
from rejoinder.model.backbone import Backbone
from rejoinder.model.network import Network
from rejoinder.model.storage import save_model
from rejoinder.phrases import Phrases
from rejoinder.recipe import Recipe, pinned
from rejoinder.training.checkpoint import RunState, read_state
from rejoinder.training.continuing import copy_parent, inherit
from rejoinder.training.data import check_fit, count_phrases, digest, find_classes, first_replies, hold_out
from rejoinder.training.loop import Trainer
from rejoinder.training.plans import wasted
from rejoinder.training.team import Team

# A timed run validates on this many replies for each of its minutes, which costs a few percent of them.
_VALID_REPLIES_A_MINUTE = 10


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    parent: Path | None
    language: Language
    dialogues: Sequence[Dialogue]
    valid: Sequence[Dialogue] | None
    folder: Path
    minutes: float | None
    steps: int | None
    seed: int
    resume: bool
    started: float


def run(job: Job) -> None:
    """Train and save. Raises KeyboardInterrupt, after saving, if the run was told to stop."""
    recipe = job.recipe
    minutes = job.minutes or (None if job.steps else recipe.training.minutes)
    dialogues, valid = _divide(job, minutes)
    record = TrainingRecord(
        seed=job.seed, data=digest(job.dialogues), limits={"minutes": minutes, "steps": job.steps}
    )
    state = _resumed(job, record) if job.resume else None
    recipe.rename_labels([*dialogues, *valid])

    torch.manual_seed(job.seed)
    backbone = Backbone((state.info.recipe if state else recipe).backbone)
    check_fit(
        [*dialogues, *valid], Layout(backbone.vocabulary, recipe, backbone.capacity), recipe.backbone.name
    )
    labeller = Labeller(job.language, **recipe.labeling.model_dump())
    if state is None:
        classes = find_classes(recipe, dialogues, labeller)
        fixed = pinned(recipe, backbone.revision)
        state = RunState(
            info=ModelInfo(recipe=fixed, language=job.language, classes=classes, training=record),
            replaces_model=(job.folder / INFO_FILE).exists(),
        )
        if job.parent:
            inherit(state.info, job.parent)
    network = Network(state.info, backbone)
    if job.parent and not state.info.training.steps:
        copy_parent(network, state.info, job.parent)

    if not network.trained_parameters():
        if Team().leads:
            save_model(job.folder, state.info, {})
        Team().wait()
        note(f"{recipe.name} has no weights to train. The model is in {job.folder}.")
        return
    origin = "the starter model" if job.parent == STARTER else job.parent or recipe.backbone.name
    size = sum(parameter.numel() for parameter in network.trained_parameters().values())
    processes = Team().size
    note(
        f"Training {recipe.name} on {origin}: "
        f"{size / 1e6:.1f}M weights learn from "
        f"{len(dialogues):,} dialogues, and {len(valid):,} validate"
        + (f", in {processes} processes" if processes > 1 else "")
        + (f", for {minutes:g} minutes at most." if minutes else ".")
    )
    inherited = Phrases.load(job.parent) if job.parent else Phrases()
    phrases = count_phrases(dialogues, backbone.vocabulary, inherited)
    finished = Trainer(state, network, labeller, dialogues, valid, job.folder, job.started, phrases).run()
    if not finished:
        note(f"Stopped at step {state.info.training.steps}. The same `train` command with --resume goes on.")
        raise KeyboardInterrupt
    _report(state, job.folder)


def _divide(job: Job, minutes: float | None) -> tuple[list[Dialogue], list[Dialogue]]:
    usable = [d for d in job.dialogues if d.learnt_turns()]
    if not usable:
        raise RejoinderError(
            "No dialogue has an assistant's turn to learn. `rejoinder inspect` shows what was read."
        )
    if idle := len(job.dialogues) - len(usable):
        first = next(d for d in job.dialogues if not d.learnt_turns())
        note(f"Left out, with no assistant's turn to learn: {idle:,} dialogues, the first at {first.place}.")
    lost = defaultdict(list)
    for reason, message in wasted(usable, job.recipe):
        lost[reason].append(message.place)
    for reason, places in lost.items():
        note(f"Left out, as {reason}: directed versions of {len(places):,} turns, the first at {places[0]}.")
    replies = job.recipe.training.valid_replies
    if minutes:
        replies = min(replies, max(24, round(_VALID_REPLIES_A_MINUTE * minutes)))
    return hold_out(usable, replies) if job.valid is None else (usable, first_replies(job.valid, replies))


def _resumed(job: Job, record: TrainingRecord) -> RunState | None:
    path = job.folder / CHECKPOINT_FILE
    if not path.exists():
        note(f"{job.folder} has no checkpoint yet, so training starts from the beginning.")
        return None
    state = read_state(path)
    then = state.info.training
    same = {
        "data": then.data == record.data,
        "recipe": state.info.recipe == pinned(job.recipe, state.info.recipe.backbone.revision),
        "--seed": then.seed == record.seed,
        "--minutes or --steps": then.limits == record.limits,
    }
    if changed := [what for what, equal in same.items() if not equal]:
        raise RejoinderError(
            f"The run in {job.folder} had other {' and '.join(changed)}. "
            "Repeat its command with --resume, or start afresh with --overwrite."
        )
    note(f"Resuming at step {then.steps}.")
    return state


def _report(state: RunState, folder: Path) -> None:
    record = state.info.training
    if cut := state.cut_replies:
        note(f"Over-long replies, learnt without their end: {len(cut):,} ({'; '.join(cut[:3])}).")
    if state.progress < 1 and state.stale_checks >= state.info.recipe.training.patience:
        note("Stopped early: validation perplexity no longer improved.")
    if (
        record.limits["minutes"]
        and not record.limits["steps"]
        and not state.cursor.epoch
        and record.steps < state.info.recipe.training.warmup_steps
    ):
        note("Time ran out before the model learnt much; a first download counts too. Give more --minutes.")
    best = next((p for p in record.curve if p.perplexity and p.perplexity == state.best), None)
    kept = (
        f" It is that of step {best.step}, with validation perplexity {best.perplexity:.3f}." if best else ""
    )
    note(
        f"Trained {record.steps:,} steps on {record.replies:,} replies of {len(record.seen):,} dialogues "
        f"in {record.seconds:.0f} s. The model is in {folder}.{kept}"
    )
