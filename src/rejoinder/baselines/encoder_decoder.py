"""KAT's Transformer-ED: an encoder reads the history, and the decoder only the reply."""

from collections.abc import Sequence

from torch import Tensor

from rejoinder.baselines.base import Baseline, Reading
from rejoinder.baselines.layers import CrossAttention, TextEncoder, history_text, run_gpt2
from rejoinder.info import ModelInfo
from rejoinder.layout import Situation
from rejoinder.model.attention import Attend
from rejoinder.model.backbone import Backbone


class EncoderDecoder(Baseline):
    def __init__(self, info: ModelInfo, backbone: Backbone) -> None:
        super().__init__(info, backbone)
        self.encoder = TextEncoder(backbone, self.settings.heads, self.settings.layers, self.settings.dropout)
        self.cross = CrossAttention(backbone, self.settings.heads)

    def open(self, situations: Sequence[Situation], persist: bool) -> list[Reading]:
        encoded = self.encoder([history_text(situation, self.vocabulary) for situation in situations])
        return [Reading(self.vocabulary.begin, memory) for memory in self.cross.remember(encoded)]

    def decode(self, readings: Sequence[Reading], attend: Attend) -> Tensor:
        sizes, memories = [r.unread for r in readings], [r.memory for r in readings]
        return run_gpt2(self.backbone, readings, attend, lambda i, h: self.cross(i, h, sizes, memories))
