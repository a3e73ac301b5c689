"""Training and scoring the rows of a paper's tables. Whatever is finished is kept, so a run can go on."""

import argparse
import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

import rejoinder
from rejoinder import Dialogue, RejoinderError
from rejoinder.console import note
from rejoinder.evaluation import Judges
from rejoinder.files import replacing
from rejoinder.info import CHECKPOINT_FILE, INFO_FILE, read_info
from rejoinder.recipe import load_recipe, parse_overrides, suggest
from rejoinder.training.data import digest
from rejoinder.training.precision import uses_bfloat16
from rejoinder.training.team import Team

# Enough of the bootstrap's draws to give a paired difference its interval, in a small file.
_DRAWS = 200
# In a short row a checkpoint would take a share of the time that depends on the size of the model.
_CHECKPOINT_MINUTES = 15

Result = dict[str, Any]


@dataclass(frozen=True)
class System:
    """`stand_in` says what differs from the published system, if anything does."""

    recipe: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    stand_in: str = ""


@dataclass(frozen=True)
class Data:
    """`name` names the models trained on `train`, which was read from `file`. Each of `tests` is scored."""

    name: str
    file: str
    train: Sequence[Dialogue]
    tests: Mapping[str, Sequence[Dialogue]]


def read(name: str, train: str, test: str) -> Data:
    dialogues, held = (rejoinder.read(file).dialogues for file in (train, test))
    return Data(name, "/".join(Path(train).parts[-2:]), dialogues, {name: held})


def command(main: Callable[[], None]) -> None:
    try:
        main()
    except RejoinderError as error:
        note(str(error))
        raise SystemExit(2) from None


def parser(description: str | None) -> argparse.ArgumentParser:
    own = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    own.add_argument("--minutes", type=float, help="for each row; by default the paper's full settings")
    own.add_argument("--examples", type=int, help="score only the first N turns of each test set")
    own.add_argument("--only", nargs="+", metavar="ROW", help="run only these systems")
    own.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every recipe")
    own.add_argument("--results", type=Path, help="by default a folder of results/, named for the budget")
    own.add_argument("--models", type=Path, default=Path("experiment-models"), help="where models are kept")
    return own


class Experiment:
    """`checks` is how often a row validates, besides at its start and after each epoch."""

    def __init__(
        self, paper: str, arguments: argparse.Namespace, checks: int, judges: Judges | None = None
    ) -> None:
        self.paper, self.arguments, self.checks, self.judges = paper, arguments, checks, judges
        name = f"{paper}-{arguments.minutes:g}-minutes" if arguments.minutes else f"{paper}-full"
        self.folder: Path = arguments.results or Path(__file__).with_name("results") / name
        self.folder.mkdir(parents=True, exist_ok=True)

    def run(self, jobs: Sequence[tuple[Data, Mapping[str, System]]]) -> None:
        known, only = [name for _, systems in jobs for name in systems], self.arguments.only
        for name in only or ():
            if name not in known:
                raise RejoinderError(f"The data that is given has no row {name!r}. {suggest(name, known)}")
        for data, systems in jobs:
            for name, system in systems.items():
                for test in data.tests if not only or name in only else ():
                    self._row(data, test, name, system)

    def _row(self, data: Data, test: str, name: str, system: System) -> None:
        settings = {"training.checks": self.checks, "training.checkpoint_minutes": _CHECKPOINT_MINUTES}
        settings |= {**system.settings, **parse_overrides(self.arguments.set)}
        terms = {
            "recipe": system.recipe,
            "settings": settings,
            "minutes": self.arguments.minutes,
            "dialogues": [len(data.train), len(data.tests[test])],
            "examples": self.arguments.examples,
            "bertscore": self.judges and self.judges.bertscore_model,
        }
        if (done := self.result(test, name)) is None:
            note(f"{name} on {test}")
            scores = self._scored(self._trained(name, data, system.recipe, settings), data.tests[test])
            result = {"terms": terms, "file": data.file, "stand_in": system.stand_in, **scores}
            with replacing(self._path(test, name)) as scratch:
                scratch.write_text(json.dumps(result, separators=(",", ":")) + "\n", encoding="utf-8")
        elif done["terms"] != terms:
            raise RejoinderError(
                f"{self._path(test, name)} had other settings or data. Give another --results."
            )

    def result(self, test: str, name: str) -> Result | None:
        path = self._path(test, name)
        return json.loads(path.read_bytes()) if path.exists() else None

    def _path(self, test: str, name: str) -> Path:
        return self.folder / f"{test}-{name}.json"

    def _trained(self, name: str, data: Data, recipe: str, settings: Mapping[str, Any]) -> Path:
        """The folder is named by all that went into the model, so that a stale one is never taken."""
        minutes = self.arguments.minutes
        terms = hashlib.sha256(repr((digest(data.train), load_recipe(recipe, settings), minutes)).encode())
        folder = self.arguments.models / f"{data.name}-{name}-{terms.hexdigest()[:8]}"
        if (folder / CHECKPOINT_FILE).exists() or not (folder / INFO_FILE).exists():
            # With a shared cache, a timed row would learn more for what the row before it had labelled.
            with TemporaryDirectory() as cache, patch.dict(os.environ, REJOINDER_CACHE=cache):
                options = {"recipe": recipe, "settings": settings, "minutes": minutes, "resume": True}
                rejoinder.fit(data.train, folder, **options)
        return folder

    def _scored(self, folder: Path, dialogues: Sequence[Dialogue]) -> Result:
        options = {"protocol": self.paper, "only_replied": True, "hits": False, "judges": self.judges}
        evaluation = rejoinder.evaluate(folder, dialogues, examples=self.arguments.examples, **options)
        [row], info = evaluation.models, read_info(folder)
        record = info.training
        wanted = ("perplexity", "bleu", "rouge", "distinct", "bertscore", "word_perplexity")
        return {
            "replies": evaluation.protocol["replies"],
            "judges": evaluation.protocol["judges"],
            "machine": machine(info.recipe.training.precision),
            "seconds": record.seconds,
            "steps": record.steps,
            "learnt": record.replies,
            "curve": [[point.step, round(point.perplexity, 3)] for point in record.curve if point.perplexity],
            "figures": {
                key: {
                    "value": e.value,
                    "interval": e.interval,
                    "draws": e.resampled[:_DRAWS].round(2).tolist(),
                }
                for key, e in row.estimates.items()
                if key.startswith(wanted)
            },
        }


def machine(precision: str) -> str:
    """What decides how far a timed row gets."""
    device = Team().device
    cores = f"{torch.get_num_threads()} {torch.backends.cpu.get_cpu_capability()} cores"
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.replace("cpu", cores)
    return f"{name} in {'bfloat16' if uses_bfloat16(precision, device) else 'float32'}"
