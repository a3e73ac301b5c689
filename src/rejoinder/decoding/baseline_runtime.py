"""The `Runtime` for a baseline. It reads a reply's situation in its own way, so threads only hold tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from rejoinder.baselines.base import Reading
from rejoinder.decoding.runtime import Forecast, Logits, Opening, shared_length
from rejoinder.kernels import use_onednn
from rejoinder.labeling import get_encoder
from rejoinder.layout import Situation
from rejoinder.model.network import Network
from rejoinder.recipe import PERSONA


@dataclass(eq=False)
class _Thread:
    """Once a reply is started, its tokens are those of `ids` from `first` on."""

    ids: list[int]
    reading: Reading | None = None
    first: int = 0


def _situation(opening: Opening) -> Situation:
    if PERSONA in opening.drop:
        return replace(opening.situation, persona=())
    return opening.donors.get(PERSONA, opening.situation)


class BaselineRuntime:
    def __init__(self, network: Network, encoder: str) -> None:
        assert network.baseline is not None
        network.backbone.merge_lora()
        use_onednn(network)
        self.baseline, self.encoder = network.baseline.eval(), encoder

    def new(self) -> _Thread:
        return _Thread([])

    def extend(self, threads: Sequence[_Thread], tokens: Sequence[list[int]]) -> None:
        for thread, new in zip(threads, tokens, strict=True):
            thread.ids = thread.ids + new

    def fork(self, thread: _Thread, length: int) -> _Thread:
        return _Thread(thread.ids[:length])

    def rewind(self, thread: _Thread, length: int) -> None:
        thread.ids = thread.ids[:length]

    def keep(self, thread: _Thread) -> None:
        thread.reading = None

    def encode(self, texts: Sequence[str]) -> Logits:
        return get_encoder(self.encoder).encode(texts, persist=False)

    @torch.inference_mode()
    def start(self, threads: Sequence[_Thread], openings: Sequence[Opening]) -> list[Forecast]:
        # Candidates for one turn share a situation.
        situations = list(dict.fromkeys(map(_situation, openings)))
        opened = dict(zip(situations, self.baseline.open(situations, persist=False), strict=True))
        markers = self.baseline.vocabulary.markers
        for thread, opening in zip(threads, openings, strict=True):
            start = opening.situation.start
            thread.first = start + max(shared_length(thread.ids[start:], marker) for marker in markers)
            thread.reading = replace(opened[_situation(opening)], cache={})
        return [Forecast({}, ()) for _ in threads]

    @torch.inference_mode()
    def logits(self, threads: Sequence[_Thread], counts: Sequence[int]) -> Logits:
        readings = []
        for thread, count in zip(threads, counts, strict=True):
            assert thread.reading is not None
            thread.reading.reply = thread.ids[thread.first :]
            thread.reading.known = min(thread.reading.known, len(thread.reading.ids) - count)
            readings.append(thread.reading)
        return self.baseline.logits(readings, counts, None).cpu().numpy()
