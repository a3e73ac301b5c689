"""Faster float32 products for inference on a CPU."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers.pytorch_utils import Conv1D

# With fewer rows, converting them costs more than the kernel saves.
_LEAST_ROWS = 8


def use_onednn(model: nn.Module) -> None:
    """Send linear layers through oneDNN. Torch's default, MKL, leaves AVX-512 unused on AMD.

    Without AVX-512, MKL is the faster of the two.
    """
    if not (torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"):
        return
    for layer in model.modules():
        if type(layer) is Conv1D:
            # The same values, laid out as a linear layer's.
            layer.weight.data = layer.weight.data.T.contiguous().T
        if type(layer) in (nn.Linear, Conv1D):
            layer.forward = partial(_forward, layer)  # type: ignore[method-assign]


def _forward(layer: Any, rows: Tensor) -> Tensor:
    weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
    plain = rows.is_cpu and rows.dtype == torch.float32 and not torch.is_grad_enabled()
    if plain and rows.numel() >= _LEAST_ROWS * rows.shape[-1]:
        return linear(rows.to_mkldnn(), weight, layer.bias).to_dense()
    return linear(rows, weight, layer.bias)
