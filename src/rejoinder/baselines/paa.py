"""Persona-adaptive attention (Huang et al. 2023), which CoMIF calls PPA."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rejoinder.baselines.base import Baseline, Reading
from rejoinder.baselines.layers import (
    MOST_TOKENS,
    SELF,
    CrossAttention,
    Text,
    TextEncoder,
    history_text,
    run_gpt2,
)
from rejoinder.info import ModelInfo
from rejoinder.layout import Situation
from rejoinder.model.attention import Attend
from rejoinder.model.backbone import Backbone


def balance(weights: Tensor, persona: Tensor, history: Tensor, share: Tensor) -> Tensor:
    """The two attentions' outputs, weighted, and each masked where its weight is under its threshold.

    `share` is τ, the persona's share of the tokens of persona and history.
    """
    return weights * (weights > share) * persona + (1 - weights) * (weights < 1 - share) * history


class PAA(Baseline):
    """Two encoders read the persona and the history. GPT-2 reads the persona, a start token and the reply."""

    def __init__(self, info: ModelInfo, backbone: Backbone) -> None:
        super().__init__(info, backbone)
        shape, width = (self.settings.heads, self.settings.layers, self.settings.dropout), backbone.width
        self.persona_encoder, self.history_encoder = (TextEncoder(backbone, *shape) for _ in range(2))
        self.to_persona, self.to_history = (CrossAttention(backbone, self.settings.heads) for _ in range(2))
        self.weighers = nn.ModuleList(nn.Linear(2 * width, width) for _ in backbone.lm.base_model.h)
        # GPT-2's states are large, and ordinary weights would start the sigmoid saturated.
        for weights in self.weighers.parameters():
            nn.init.zeros_(weights)

    def open(self, situations: Sequence[Situation], persist: bool) -> list[Reading]:
        vocabulary, most = self.vocabulary, min(MOST_TOKENS - 1, self.backbone.capacity // 2)
        personas = [
            vocabulary.encode(" ".join(s.persona)).ids[:most] if s.persona else [] for s in situations
        ]
        histories = [history_text(situation, vocabulary) for situation in situations]
        facts = [Text((*vocabulary.begin, *ids), (SELF,) * (len(ids) + 1)) for ids in personas]
        memories = zip(
            self.to_persona.remember(self.persona_encoder(facts)),
            self.to_history.remember(self.history_encoder(histories)),
            (len(p) / max(len(p) + len(h.ids) - 1, 1) for p, h in zip(personas, histories, strict=True)),
            strict=True,
        )
        return [
            Reading(ids + vocabulary.begin, memory) for ids, memory in zip(personas, memories, strict=True)
        ]

    def decode(self, readings: Sequence[Reading], attend: Attend) -> Tensor:
        sizes = [reading.unread for reading in readings]
        personas, histories, shares = zip(*(reading.memory for reading in readings), strict=True)
        share = (
            torch.tensor(shares).repeat_interleave(torch.tensor(sizes))[:, None].to(self.backbone.lm.device)
        )

        def added(block: int, states: Tensor) -> Tensor:
            persona = self.to_persona(block, states, sizes, personas)
            weights = torch.sigmoid(self.weighers[block](torch.cat([states, persona], dim=-1)))
            return balance(weights, persona, self.to_history(block, states, sizes, histories), share)

        return run_gpt2(self.backbone, readings, attend, added)
