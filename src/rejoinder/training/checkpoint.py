"""A run's whole state in one safetensors file, replaced atomically."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, Field
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from rejoinder.files import replacing
from rejoinder.info import ModelInfo, damaged
from rejoinder.model.network import Network
from rejoinder.model.storage import gathered, placed_like, set_weights
from rejoinder.training.batches import Cursor


class RunState(BaseModel):
    """All that is not a tensor. `progress` runs from 0 to 1, and drives the schedule."""

    info: ModelInfo
    replaces_model: bool = False
    cursor: Cursor = Cursor()
    progress: float = 0
    best: float | None = None
    stale_checks: int = 0
    cut_replies: list[str] = Field(default_factory=list)
    label_counts: dict[str, dict[str, int]] = Field(default_factory=dict)
    produced: dict[int, int] = Field(default_factory=dict)


def run_tensors(
    network: Network, optimizer: torch.optim.Optimizer, best: dict[str, Tensor]
) -> dict[str, Tensor]:
    """Each step seeds its own chance, so there is no random state among them."""
    tensors = {f"best/{name}": weights for name, weights in best.items()}
    for name, parameter in network.trained_parameters().items():
        own = {"weights": parameter, **optimizer.state.get(parameter, {})}
        tensors |= {f"{part}/{name}": gathered(tensor).cpu() for part, tensor in own.items()}
    return tensors


def save_checkpoint(path: Path, state: RunState, tensors: dict[str, Tensor]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        try:
            save_file(tensors, scratch, {"state": state.model_dump_json()})
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from error


def read_state(path: Path) -> RunState:
    try:
        with safe_open(path, "pt") as file:
            return RunState.model_validate_json(file.metadata()["state"])
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from error


def restore_checkpoint(path: Path, network: Network, optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """Put back the weights and the optimizer's moments. Returns the best weights."""
    parts: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, tensor in load_file(path).items():
        part, _, name = key.partition("/")
        parts[part][name] = tensor.clone()  # Lets go of the file, which the next checkpoint replaces.
    set_weights(network, parts.pop("weights", {}))
    best, parameters = parts.pop("best", {}), network.trained_parameters()
    for part, tensors in parts.items():
        for name, tensor in tensors.items():
            parameter, tensor = parameters[name], tensor.to(network.device)
            optimizer.state[parameter][part] = tensor if part == "step" else placed_like(tensor, parameter)
    return best
