"""Making a Llama fit for plain 8-bit products, which read several tokens twice as fast as block-wise ones.

They need inputs without outliers. RMSNorm commutes with a rotation, so the residual stream is turned by a
random one, folded into the weights on either side (Ashkboos et al. 2024, QuaRot). What each norm then
gives is close to a standard normal, and one fixed scale serves every token.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rejoinder.exporting.operators import NormalInt8Linear, rotary

LLAMAS = ("llama", "mistral", "qwen2")


class _FusedAttention(nn.Module):
    """A Llama's attention with one product for queries, keys and values, and no reshaping."""

    def __init__(self, attention: Any, project: nn.Module, tables: Sequence[Tensor]) -> None:
        super().__init__()
        self.project, self.output, self.tables = project, attention.o_proj, tables
        self.sizes = [layer.out_features for layer in (attention.q_proj, attention.k_proj, attention.v_proj)]
        self.layer, self.scale = attention.layer_idx, attention.scaling

    def forward(
        self, hidden_states: Tensor, position_ids: Tensor, attend_flat: Callable[..., Tensor], **_: Any
    ) -> tuple[Tensor, None]:
        q, k, v = self.project(hidden_states).split(self.sizes, dim=-1)
        q, k = (rotary(rows, position_ids, self.tables) for rows in (q, k))
        return self.output(attend_flat(self.layer, (q, k, v), self.scale)), None


class _Unturned(nn.Module):
    """The last norm, and the way back to the states that the stages know."""

    def __init__(self, norm: nn.Module, back: Tensor) -> None:
        super().__init__()
        self.norm, self.back = norm, nn.Buffer(back)

    def forward(self, rows: Tensor) -> Tensor:
        return self.norm(rows) @ self.back


@torch.no_grad()
def streamline(body: Any, capacity: int) -> None:
    """Change a Llama's body in place, so that it traces to the same function in fewer, faster operators."""
    width = body.config.hidden_size
    turn = torch.linalg.qr(torch.randn(width, width, generator=torch.Generator().manual_seed(0)))[0]
    angles = body.rotary_emb(torch.zeros(()), torch.arange(capacity)[None])
    tables = [table[0].chunk(2, dim=-1)[0].contiguous() for table in angles]

    def gain(norm: Any) -> Tensor:
        """Taken out of the norm, for the weights that follow it."""
        taken, norm.weight = norm.weight, nn.Parameter(torch.ones(width), requires_grad=False)
        return taken

    def reading(layers: Sequence[nn.Linear], gains: Tensor) -> nn.Module:
        bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
        return NormalInt8Linear((torch.cat([layer.weight for layer in layers]) * gains) @ turn, bias)

    # A new table, as the output layer may share the old one.
    body.embed_tokens = nn.Embedding.from_pretrained(body.embed_tokens.weight @ turn)
    for block in body.layers:
        attention, mlp = block.self_attn, block.mlp
        for writer in (attention.o_proj, mlp.down_proj):
            for weights in writer.parameters():
                weights.copy_(turn.T @ weights)
        fused = reading((attention.q_proj, attention.k_proj, attention.v_proj), gain(block.input_layernorm))
        block.self_attn = _FusedAttention(attention, fused, tables)
        gains = gain(block.post_attention_layernorm)
        mlp.gate_proj, mlp.up_proj = reading([mlp.gate_proj], gains), reading([mlp.up_proj], gains)
    body.norm = _Unturned(body.norm, turn.T * gain(body.norm))
