"""Model folders: the trained weights as safetensors, beside JSON that says what they belong to."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from rejoinder.files import replacing
from rejoinder.info import INFO_FILE, PHRASES_FILE, WEIGHTS_FILE, ModelInfo, damaged, read_info
from rejoinder.model.backbone import Backbone
from rejoinder.model.network import Network
from rejoinder.phrases import Phrases


def is_sharded(tensor: Tensor) -> bool:
    return hasattr(tensor, "device_mesh")


def gathered(tensor: Any) -> Tensor:
    """All of a tensor. If it is sharded, every process must ask at once."""
    return (tensor.full_tensor() if is_sharded(tensor) else tensor).detach()


def placed_like(tensor: Tensor, parameter: Any) -> Tensor:
    """This process's part of `tensor`, if `parameter` is sharded."""
    if not is_sharded(parameter):
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, parameter.device_mesh, parameter.placements, src_data_rank=None)


def copy_weights(network: Network) -> dict[str, Tensor]:
    return {name: gathered(p).to("cpu", copy=True) for name, p in network.trained_parameters().items()}


def set_weights(network: Network, weights: Mapping[str, Tensor]) -> None:
    parameters = network.trained_parameters()
    if {n: w.shape for n, w in weights.items()} != {n: p.shape for n, p in parameters.items()}:
        raise ValueError("its weights do not fit the recipe and backbone")
    with torch.no_grad():
        for name, parameter in parameters.items():
            parameter.copy_(placed_like(weights[name], parameter))


def save_model(
    folder: Path, info: ModelInfo, weights: dict[str, Tensor], phrases: Phrases | None = None
) -> None:
    """All files are written in full before any replaces an earlier model's."""
    folder.mkdir(parents=True, exist_ok=True)
    with (
        replacing(folder / INFO_FILE) as info_path,
        replacing(folder / WEIGHTS_FILE) as weights_path,
        replacing(folder / PHRASES_FILE) as phrases_path,
    ):
        info_path.write_text(info.model_dump_json(indent=1), encoding="utf-8")
        weights_path.write_bytes(save(weights))
        phrases_path.write_bytes((phrases or Phrases()).to_bytes())


def load_network(folder: Path) -> tuple[ModelInfo, Network]:
    info = read_info(folder)
    path = folder / WEIGHTS_FILE
    try:
        weights = load_file(path)
        network = Network(info, Backbone(info.recipe.backbone))
        set_weights(network, weights)
    except (SafetensorError, FileNotFoundError, ValueError, KeyError) as error:
        raise damaged(path, error) from error
    return info, network
