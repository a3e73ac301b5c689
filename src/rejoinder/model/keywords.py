"""KAT's keyword block (eq. 3 to 6, and the two masks of its Figure 3) and keyword predictor (eq. 7).

Under both masks the context sees all of itself and none of the reply. So `open` runs the context side
once and keeps the keys and values that the reply may see, and `forward` runs any number of further reply
positions against those. Tensors of several replies lie end to end, with `sizes` to tell them apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from rejoinder.errors import RejoinderError
from rejoinder.layout import span_places
from rejoinder.model.attention import attention, causal_mask
from rejoinder.recipe import KeywordSettings
from rejoinder.vocabulary import Span


@dataclass
class Memory:
    """The keys and values, [heads, tokens, head width], that one reply sees in one attention."""

    keys: Tensor
    values: Tensor


def _zeroed(layer: nn.Linear) -> nn.Linear:
    """Each residual branch starts at zero, which makes the untrained block the identity."""
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class ContextAwareAttention(nn.Module):
    """Multi-head attention on a residual path (section 3.4)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.output = _zeroed(nn.Linear(width, width))

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.unflatten(-1, (self.heads, -1)).transpose(0, 1)

    def queries(self, normed: Tensor) -> Tensor:
        return self._by_head(self.query(normed))

    def project(self, normed: Tensor, with_queries: bool) -> tuple[Tensor | None, Tensor, Tensor]:
        queries = self.queries(normed) if with_queries else None
        return queries, self._by_head(self.key(normed)), self._by_head(self.value(normed))

    def open(self, context: Tensor, sizes: list[int], update: bool) -> tuple[Tensor, list[Memory]]:
        """Every context's keys and values and, if `update`, its states after attending to all of itself."""
        queries, keys, values = self.project(self.norm(context), update)
        memories = list(map(Memory, keys.split(sizes, 1), values.split(sizes, 1)))
        if queries is not None and update:
            context = context + self._attend(queries, sizes, memories, causal=False)
        return context, memories

    def forward(self, states: Tensor, sizes: list[int], memories: Sequence[Memory]) -> Tensor:
        """Reply positions see their memory and the reply so far, which is added to it."""
        queries, keys, values = self.project(self.norm(states), True)
        assert queries is not None
        for memory, new_keys, new_values in zip(
            memories, keys.split(sizes, 1), values.split(sizes, 1), strict=True
        ):
            memory.keys = torch.cat([memory.keys, new_keys], dim=1)
            memory.values = torch.cat([memory.values, new_values], dim=1)
        return states + self._attend(queries, sizes, memories, causal=True)

    def recall(self, states: Tensor, sizes: list[int], memories: Sequence[Memory]) -> Tensor:
        """Cross-attention: what each position finds in its memory alone, with no residual."""
        return self._attend(self.queries(self.norm(states)), sizes, memories, causal=False)

    def _attend(self, queries: Tensor, sizes: list[int], memories: Sequence[Memory], causal: bool) -> Tensor:
        """Eq. 5 and 6."""
        found = []
        for rows, memory in zip(queries.split(sizes, 1), memories, strict=True):
            new, total = rows.shape[1], memory.keys.shape[1]
            mask = causal_mask(new, total, rows.device) if causal else rows.new_zeros(new, total)
            found.append(attention(rows[None], memory.keys[None], memory.values[None], mask))
        return self.output(torch.cat(found, dim=2)[0].transpose(0, 1).flatten(1))


class SelfKeywordAttention(ContextAwareAttention):
    """Attention whose key j is rebuilt from query j and key j (eq. 3 and 4)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.rebuild = nn.Linear(4 * width // heads, width // heads, bias=False)

    def project(self, normed: Tensor, with_queries: bool) -> tuple[Tensor | None, Tensor, Tensor]:
        q, (_, k, v) = self.queries(normed), super().project(normed, False)
        return q, self.rebuild(torch.tanh(torch.cat([k, q + k, q - k, q * k], dim=-1))), v


class KeywordLayer(nn.Module):
    """Self-keyword attention, context-aware attention, and a feed-forward network."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.keyword_attention = SelfKeywordAttention(width, heads)
        self.context_attention = ContextAwareAttention(width, heads)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), _zeroed(nn.Linear(4 * width, width))
        )


class KeywordBlock(nn.Module):
    """A stack of keyword layers on the backbone's states."""

    def __init__(self, settings: KeywordSettings, width: int) -> None:
        super().__init__()
        if width % settings.heads:
            raise RejoinderError(f"Set keywords.heads to a divisor of the backbone's width, {width}.")
        self.stack = [KeywordLayer(width, settings.heads) for _ in range(settings.layers)]
        self.layers = nn.ModuleList(self.stack)

    def open(
        self, contexts: Sequence[Tensor], keywords: Sequence[Sequence[int] | Tensor]
    ) -> list[list[Memory]]:
        """For each reply, its memory in every attention. `keywords` are positions in its context."""
        states, sizes = torch.cat(list(contexts)), [context.shape[0] for context in contexts]
        opened = []
        for layer in self.stack:
            states, whole = layer.keyword_attention.open(states, sizes, update=True)
            pairs = zip(whole, (torch.as_tensor(at, dtype=torch.long) for at in keywords), strict=True)
            opened.append([Memory(memory.keys[:, at], memory.values[:, at]) for memory, at in pairs])
            # Nothing reads the context's states after the last layer.
            more = layer is not self.stack[-1]
            states, whole = layer.context_attention.open(states, sizes, update=more)
            opened.append(whole)
            if more:
                states = states + layer.feed_forward(states)
        return [list(memories) for memories in zip(*opened, strict=True)]

    def forward(self, states: Tensor, sizes: list[int], memories: Sequence[list[Memory]]) -> Tensor:
        for i, layer in enumerate(self.stack):
            states = layer.keyword_attention(states, sizes, [memory[2 * i] for memory in memories])
            states = layer.context_attention(states, sizes, [memory[2 * i + 1] for memory in memories])
            states = states + layer.feed_forward(states)
        return states


class KeywordPredictor(nn.Module):
    """Whether each context token is part of a keyword.

    A causal state has not seen the rest of its word, so a token also reads the next few states of its
    turn, and the turn's mean. It never reads a later turn.
    """

    AHEAD = 3
    WIDTH = 128

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.read = nn.Linear(width, (self.AHEAD + 2) * self.WIDTH)
        self.decide = nn.Linear(self.WIDTH, 1)

    def forward(self, states: Tensor, spans: Sequence[Span]) -> tuple[Tensor, Tensor]:
        """The positions in `spans`, and a logit for each."""
        positions, turns = torch.from_numpy(span_places(spans)).to(states.device)
        return positions, self.score(states, positions, turns)

    def score(self, states: Tensor, positions: Tensor, turns: Tensor) -> Tensor:
        own, whole, *ahead = self.read(self.norm(states[positions])).split(self.WIDTH, dim=-1)
        same_turn = (turns[:, None] == turns).to(own.dtype)
        hidden = own + (same_turn / same_turn.sum(1, keepdim=True)) @ whole
        for step, later in enumerate(ahead, 1):
            inside = (turns.roll(-step, 0) == turns) & (positions.roll(-step, 0) == positions + step)
            hidden = hidden + later.roll(-step, 0) * inside[:, None]
        return self.decide(gelu(hidden))[:, 0]
