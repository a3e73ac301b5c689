"""The attention that the backbone's layers call, so that sequences can share a pass without padding."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, scaled_dot_product_attention
from transformers import AttentionInterface

IMPLEMENTATION = "rejoinder"
# With fewer queries, compiling a product for each new shape costs more than it saves.
_LONG = 128

Attend = Callable[..., Tensor]
"""(layer, query, key, value, scale=, dropout_p=) -> output, all [1, heads, tokens, head width]."""

Tree = tuple[list[int], Sequence[tuple[int, list[int]]]]
"""A trunk of tokens, and branches: how many of the trunk's tokens each follows, and its own."""


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scale: float | None = None,
    dropout_p: float = 0.0,
) -> Tensor:
    """Softmax attention, with a `mask` [queries, keys] of 0 and -inf.

    None is the causal mask of a whole sequence, with which the fused kernels skip half of the work.
    """
    options: dict[str, Any] = {"scale": scale, "enable_gqa": bool(key.shape[1] < query.shape[1])}
    if not (query.device.type == "cpu" and torch.is_autocast_enabled("cpu")):
        bias = None if mask is None else mask.to(query)
        return scaled_dot_product_attention(query, key, value, bias, dropout_p, mask is None, **options)
    # On a CPU the fused kernel is slower in bfloat16 than in float32, and two plain products beat both.
    (_, _, count, width), groups = query.shape, key.shape[1]
    if count < _LONG:
        with torch.autocast("cpu", enabled=False):
            return attention(query.float(), key.float(), value.float(), mask, scale, dropout_p)
    mask = causal_mask(count, count, query.device) if mask is None else mask
    rows = (query * (scale or width**-0.5)).reshape(groups, -1, width)
    scores = rows @ key[0].mT
    weights = (scores.unflatten(1, (-1, count)) + mask.to(scores)).softmax(-1).flatten(1, 2)
    return (dropout(weights, dropout_p) @ value[0]).reshape(query.shape)


def causal_mask(queries: int, keys: int, device: torch.device) -> Tensor:
    """For queries that are the last of the keys."""
    return torch.full((queries, keys), -torch.inf, device=device).triu(keys - queries + 1)


def _branch_mask(tree: Tree, device: torch.device) -> Tensor:
    """For the branches, which follow their trunk end to end. Each sees the trunk before it, and itself."""
    (trunk, branches), row = tree, 0
    size = sum(len(ids) for _, ids in branches)
    mask = causal_mask(size, len(trunk) + size, device)
    for start, ids in branches:
        mask[row : row + len(ids), start : len(trunk) + row] = -torch.inf
        row += len(ids)
    return mask


def within(trees: Sequence[Tree], device: torch.device) -> Attend:
    """Causal attention within each of several trees that lie end to end."""
    masks = [_branch_mask(tree, device) for tree in trees]
    sizes = [mask.shape[1] for mask in masks]

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        found = []
        for mask, q, k, v in zip(masks, *(t.split(sizes, 2) for t in (query, key, value)), strict=True):
            trunk = mask.shape[1] - len(mask)
            found.append(attention(q[:, :, :trunk], k[:, :, :trunk], v[:, :, :trunk], None, **options))
            if len(mask):
                found.append(attention(q[:, :, trunk:], k, v, mask, **options))
        return torch.cat(found, dim=2)

    return attend


def _delegate(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    attend: Attend,
    scaling: float | None = None,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[Tensor, None]:
    output = attend(module.layer_idx, query, key, value, scale=scaling, dropout_p=dropout)
    return output.transpose(1, 2).contiguous(), None


AttentionInterface.register(IMPLEMENTATION, _delegate)
