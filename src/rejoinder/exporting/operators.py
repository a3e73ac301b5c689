"""Stand-ins for torch layers that trace to ONNX Runtime's own operators.

Tracing needs only the shapes of those operators' results, so here they compute nothing.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad, scaled_dot_product_attention
from transformers.pytorch_utils import Conv1D

# Weights and activations get one scale for each block. Whole-row scales ruin a model this small.
_BLOCK = 64
_INT8_ARITHMETIC = 4
# For standard normal inputs: their step, and the largest weight. Without VNNI, x86 adds two products in 16
# bits, which larger weights would overflow too often.
_NORMAL_STEP = 4 / 127
_LARGEST_CODE = 100
_RMS_NORMS = ("LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm")


class _Operator(torch.autograd.Function):
    """(name, attributes, example results, *inputs). None is an optional input left out."""

    @staticmethod
    def forward(_: Any, name: str, attributes: Any, results: Any, *inputs: Tensor | None) -> Any:
        return results()

    @staticmethod
    def symbolic(graph: Any, name: str, attributes: Any, results: Any, *inputs: Any) -> Any:
        def absent() -> Any:
            value = graph.op("prim::Constant")
            value.setType(torch._C.OptionalType.ofTensor())
            return value

        outputs = graph.op(name, *(absent() if v is None else v for v in inputs), **attributes)
        # The exporter cannot infer what a foreign operator gives, and later ones depend on the rank.
        for value in outputs if isinstance(outputs, tuple) else [outputs]:
            kind = inputs[0].type().with_sizes([None] * (inputs[0].type().dim() or 3))
            value.setType(kind.with_dtype(torch.uint8 if name == "QuantizeLinear" else torch.float32))
        return outputs


class Int8Linear(nn.Module):
    """A linear layer with block-wise symmetric 8-bit weights, as `MatMulNBits` reads them."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.outputs, self.inputs = weight.shape
        blocks = pad(weight.detach(), (0, -self.inputs % _BLOCK)).unflatten(1, (-1, _BLOCK))
        scales = blocks.abs().amax(-1, keepdim=True).clamp(min=1e-12) / 127
        self.codes = nn.Buffer((blocks / scales).round_().add_(128).to(torch.uint8))
        self.scales = nn.Buffer(scales.flatten())
        self.bias = bias

    def forward(self, rows: Tensor) -> Tensor:
        sizes = {"K_i": self.inputs, "N_i": self.outputs, "bits_i": 8, "block_size_i": _BLOCK}
        shape = (*map(int, rows.shape[:-1]), self.outputs)
        product = _Operator.apply(
            "com.microsoft::MatMulNBits",
            sizes | {"accuracy_level_i": _INT8_ARITHMETIC},
            lambda: torch.zeros(shape),
            rows,
            self.codes,
            self.scales,
        )
        return product if self.bias is None else product + self.bias


class NormalInt8Linear(nn.Module):
    """A linear layer for inputs close to a standard normal: one scale for them, and one for each output."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        scales = weight.abs().amax(1).clamp(min=1e-12) / _LARGEST_CODE
        self.codes = nn.Buffer((weight.T / scales).round_().to(torch.int8).contiguous())
        self.scales, self.bias = nn.Buffer(scales), bias

    def forward(self, rows: Tensor) -> Tensor:
        step, zero = torch.tensor(_NORMAL_STEP), torch.tensor(128, dtype=torch.uint8)
        shape = tuple(map(int, rows.shape))
        codes = _Operator.apply("QuantizeLinear", {}, lambda: torch.zeros(shape).byte(), rows, step, zero)
        product = _Operator.apply(
            "com.microsoft::MatMulIntegerToFloat",
            {},
            lambda: torch.zeros(*shape[:-1], len(self.scales)),
            *(codes, self.codes, step, self.scales, zero),
        )
        return product if self.bias is None else product + self.bias


class FusedRMSNorm(nn.Module):
    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.weight, self.epsilon = norm.weight, norm.variance_epsilon

    def forward(self, rows: Tensor) -> Tensor:
        attributes = {"epsilon_f": self.epsilon, "axis_i": -1}
        shape = tuple(map(int, rows.shape))
        return _Operator.apply(
            "rejoinder::RMSNorm", attributes, lambda: torch.zeros(shape), rows, self.weight
        )


class HalfEmbedding(nn.Module):
    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        self.weight = nn.Buffer(table.weight.detach().half())

    def forward(self, ids: Tensor) -> Tensor:
        return self.weight[ids].float()


class AnyLengthAttention(nn.Module):
    """`nn.MultiheadAttention` for one unpadded sequence. Its own trace fixes the example's lengths."""

    def __init__(self, attention: nn.MultiheadAttention) -> None:
        super().__init__()
        self.attention = attention

    def forward(self, query: Tensor, key: Tensor, value: Tensor, **_: Any) -> tuple[Tensor, None]:
        own = self.attention
        parts = zip((query, key, value), own.in_proj_weight.chunk(3), own.in_proj_bias.chunk(3), strict=True)
        q, k, v = (
            linear(*part).reshape(1, -1, own.num_heads, own.head_dim).transpose(1, 2) for part in parts
        )
        found = scaled_dot_product_attention(q, k, v)
        return own.out_proj(found.transpose(1, 2).reshape(1, -1, own.embed_dim)), None


def rotary(rows: Tensor, positions: Tensor, tables: Sequence[Tensor]) -> Tensor:
    """Rotary positions for [1, tokens, heads * width], given their cosines and sines."""
    shape = tuple(map(int, rows.shape))
    return _Operator.apply(
        "com.microsoft::RotaryEmbedding", {}, lambda: torch.zeros(shape), rows, positions, *tables
    )


def side_by_side(heads: Tensor) -> Tensor:
    """[1, heads, tokens, width] as [1, tokens, heads * width]."""
    return heads.transpose(1, 2).reshape(1, -1, int(heads.shape[1]) * int(heads.shape[3]))


def cached_attention(
    qkv: Sequence[Tensor], cache: Sequence[Tensor], place: Sequence[Tensor], scale: float
) -> Any:
    """`GroupQueryAttention`, which writes the new keys and values into the cache where it lies.

    `place` is the last slot, the number of slots, and the mask. Returns the result and the cache.
    """
    shapes = [tuple(map(int, tensor.shape)) for tensor in (qkv[0], *cache)]
    (_, groups, _, width), (last, total, mask) = shapes[1], place
    heads = shapes[0][-1] // width
    found, *updated = _Operator.apply(
        "com.microsoft::GroupQueryAttention",
        {"num_heads_i": heads, "kv_num_heads_i": groups, "scale_f": scale, "outputs": 3},
        lambda: tuple(map(torch.zeros, shapes)),
        *(*qkv, *cache, last, total, None, None, None, mask),
    )
    return found, updated


def make_exportable(module: nn.Module) -> None:
    """Replace, in place, the layers that have a stand-in."""
    for name, layer in list(module.named_modules()):
        replacement: nn.Module
        if type(layer) is nn.Linear:
            replacement = Int8Linear(layer.weight, layer.bias)
        elif type(layer) is Conv1D:
            replacement = Int8Linear(layer.weight.T, layer.bias)
        elif type(layer) is nn.Embedding:
            replacement = HalfEmbedding(layer)
        elif type(layer) is nn.MultiheadAttention:
            replacement = AnyLengthAttention(layer)
        elif type(layer).__name__ in _RMS_NORMS:
            replacement = FusedRMSNorm(layer)
        else:
            continue
        module.set_submodule(name, replacement)
