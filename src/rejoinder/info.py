"""What a model folder records about its model, in `rejoinder.json`."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field

from rejoinder.errors import RejoinderError
from rejoinder.language import Language
from rejoinder.recipe import Recipe

FORMAT = 1
INFO_FILE = "rejoinder.json"
WEIGHTS_FILE = "weights.safetensors"
CHECKPOINT_FILE = "checkpoint.safetensors"
PHRASES_FILE = "phrases.safetensors"
RUNTIME_FORMAT = 1
RUNTIME_FILE = "runtime.json"
LANES = 8
"""How many conversations share a pass of an exported backbone."""
STARTER = Path(__file__).with_name("starter")


class CurvePoint(BaseModel):
    """The mean training loss of a reply token since the last point, or the validation perplexity."""

    step: int
    seconds: float
    loss: float | None = None
    perplexity: float | None = None


class TrainingRecord(BaseModel):
    seed: int = 0
    data: str = ""
    limits: dict[str, float | None] = Field(default_factory=dict)
    steps: int = 0
    replies: int = 0
    seconds: float = 0
    seen: list[str] = Field(default_factory=list)
    inherited: list[str] = Field(default_factory=list)
    """As `seen`, for the model that this one began from."""
    curve: list[CurvePoint] = Field(default_factory=list)


class ModelInfo(BaseModel):
    format: int = FORMAT
    recipe: Recipe
    language: Language
    classes: dict[str, list[str]] = Field(default_factory=dict)
    commonest: dict[str, str] = Field(default_factory=dict)
    training: TrainingRecord = Field(default_factory=TrainingRecord)

    @property
    def encoder(self) -> str:
        graph = self.recipe.graph
        return graph.encoder_zh if self.language == "zh" else graph.encoder


class RuntimeInfo(BaseModel):
    """What an exported folder records besides. `begin` is None for a WordPiece vocabulary."""

    format: int = RUNTIME_FORMAT
    capacity: int
    begin: int | None


Info = TypeVar("Info", ModelInfo, RuntimeInfo)


def read_info(folder: Path) -> ModelInfo:
    path = folder / INFO_FILE
    if not path.is_file():
        raise RejoinderError(
            f"{folder} is not a model folder: it has no {INFO_FILE}. `rejoinder train` makes one; "
            "if training there was cut short, run it again with --resume."
        )
    return read_versioned(path, ModelInfo)


def read_versioned(path: Path, kind: type[Info]) -> Info:
    try:
        values, newest = json.loads(path.read_bytes()), kind.model_fields["format"].default
        if values["format"] > newest:
            raise RejoinderError(
                f"{path.parent} has model format {values['format']}, and this Rejoinder reads up to "
                f"{newest}. Upgrade Rejoinder."
            )
        return kind.model_validate(values)
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> RejoinderError:
    cause = " ".join(str(error).split())[:200]
    return RejoinderError(f"{path} is damaged ({cause}). Restore it from a copy, or train again.")
