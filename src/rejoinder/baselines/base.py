"""What the baselines share: a decoder that reads each reply's own tokens, in one go or a few at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from rejoinder.info import ModelInfo
from rejoinder.layout import Situation
from rejoinder.model.attention import Attend, attention, causal_mask
from rejoinder.model.backbone import Backbone
from rejoinder.recipe import BaselineSettings


@dataclass
class Reading:
    """One reply in the decoder, which reads `prompt` and then `reply`. `cache` holds the first `known`."""

    prompt: list[int]
    memory: Any = None
    """What the baseline's encoders made of the context."""
    reply: list[int] = field(default_factory=list)
    known: int = 0
    cache: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)

    @property
    def ids(self) -> list[int]:
        return self.prompt + self.reply

    @property
    def unread(self) -> int:
        return len(self.ids) - self.known


class Baseline(nn.Module, ABC):
    def __init__(self, info: ModelInfo, backbone: Backbone) -> None:
        super().__init__()
        assert info.recipe.baseline is not None
        self.settings: BaselineSettings = info.recipe.baseline
        self.backbone, self.vocabulary = backbone, backbone.vocabulary

    @abstractmethod
    def open(self, situations: Sequence[Situation], persist: bool) -> list[Reading]:
        """Begin replies. `persist` lets what frozen models make of the texts be cached on disk."""

    @abstractmethod
    def decode(self, readings: Sequence[Reading], attend: Attend) -> Tensor:
        """The final states of the unread tokens, end to end."""

    def logits(self, readings: Sequence[Reading], counts: Sequence[int], tokens: Tensor | None) -> Tensor:
        """Read on, and give the logits after each reply's last `counts` tokens, which must be unread."""
        sizes = [reading.unread for reading in readings]

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
            found = []
            for own, q, k, v in zip(readings, *(t.split(sizes, 2) for t in (query, key, value)), strict=True):
                mask = causal_mask(own.unread, len(own.ids), q.device) if own.known else None
                if own.known:
                    halves = zip(own.cache[layer], (k, v), strict=True)
                    k, v = (torch.cat([old[:, :, : own.known], new], dim=2) for old, new in halves)
                own.cache[layer] = (k, v)
                found.append(attention(q, k, v, mask, **options))
            return torch.cat(found, dim=2)

        states = self.decode(readings, attend).split(sizes)
        for reading in readings:
            reading.known = len(reading.ids)
        last = [rows[-count:] for rows, count in zip(states, counts, strict=True)]
        return self.backbone.logits(torch.cat(last), tokens)
