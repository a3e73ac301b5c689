"""The `Runtime` that runs the torch network."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from rejoinder.decoding.baseline_runtime import BaselineRuntime
from rejoinder.decoding.pool import Growth, Pool, PooledRuntime, PooledThread, by_pool
from rejoinder.decoding.runtime import Forecast, Logits, Opening, Runtime
from rejoinder.grouping import fill
from rejoinder.info import ModelInfo
from rejoinder.kernels import use_onednn
from rejoinder.layout import Situation
from rejoinder.model.network import Network

# Longer passes are no faster, and their activations no longer fit the processor's cache.
_PASS_TOKENS = 768


def _write(pool: Pool, name: Hashable, first: int, rows: Tensor) -> Tensor:
    """Put `rows` [..., tokens, width] in the slots from `first`, and return all slots up to them."""
    pool.store = pool.store or {}
    end, held = first + rows.shape[-2], pool.store.get(name)
    if held is None or held.shape[-2] < end:
        grown = rows.new_empty(*rows.shape[:-2], 2 * end, rows.shape[-1])
        if held is not None:
            grown[..., :first, :] = held[..., :first, :]
        held = pool.store[name] = grown
    held[..., first:end, :] = rows
    return held[..., :end, :]


def _states(thread: PooledThread, start: int, end: int | None = None) -> Tensor:
    return thread.pool.store["states"][torch.from_numpy(thread.slots[start:end])]


def on_torch(info: ModelInfo, network: Network) -> Runtime:
    return BaselineRuntime(network, info.encoder) if network.baseline else TorchRuntime(network)


class TorchRuntime(PooledRuntime):
    def __init__(self, network: Network) -> None:
        network.backbone.merge_lora()
        use_onednn(network)
        self.network = network.eval()

    def encode(self, texts: Sequence[str]) -> Logits:
        return self.network.encoder.encode(texts, persist=False)

    def _forget(self, thread: PooledThread, count: int) -> None:
        for memory in thread.reply.memory:
            memory.keys, memory.values = memory.keys[:, :-count], memory.values[:, :-count]

    @torch.inference_mode()
    def extend(self, threads: Sequence[PooledThread], tokens: Sequence[list[int]]) -> None:
        work = [(thread, new) for thread, new in zip(threads, tokens, strict=True) if new]
        for part in fill(work, lambda item: len(item[1]), _PASS_TOKENS):
            self._read(list(map(Growth, by_pool(part))))

    def _read(self, growths: list[Growth]) -> None:
        backbone, sizes = self.network.backbone, [growth.size for growth in growths]
        known = [len(thread.ids) for growth in growths for thread, _ in growth.work]
        sequences = [thread.ids + new for growth in growths for thread, new in growth.work]
        # One thread's first tokens need no mask, and the causal kernel skips half of the work.
        masks = [
            torch.from_numpy(g.mask()).to(self.network.device) if g.first or len(g.work) > 1 else None
            for g in growths
        ]

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
            parts = zip(growths, masks, *(t.split(sizes, dim=2) for t in (query, key, value)), strict=True)
            found = []
            for growth, mask, q, k, v in parts:
                k, v = (_write(growth.pool, (layer, i), growth.first, new) for i, new in enumerate((k, v)))
                found.append(
                    scaled_dot_product_attention(
                        q, k, v, mask, is_causal=mask is None, enable_gqa=True, **options
                    )
                )
            return torch.cat(found, dim=2)

        if backbone.shares_passes:
            states = backbone.extend(sequences, known, attend)
        else:
            states = torch.cat([whole[n:] for whole, n in zip(backbone(sequences), known, strict=True)])
        for growth, rows in zip(growths, states.split(sizes), strict=True):
            _write(growth.pool, "states", growth.first, rows)
            growth.commit()

    @torch.inference_mode()
    def start(self, threads: Sequence[PooledThread], openings: Sequence[Opening]) -> list[Forecast]:
        # Candidates for one turn share a situation.
        needed = (s for opening in openings for s in (opening.situation, *opening.donors.values()))
        row = {situation: i for i, situation in enumerate(dict.fromkeys(needed))}
        perception = self.network.perceive(list(row), persist=False)
        for name, signals in perception.signals.items():
            perception.signals[name] = signals[[row[o.donors.get(name, o.situation)] for o in openings]]

        # Only the keyword block reads the context's states.
        reads = self.network.keyword_block is not None
        contexts = [
            _states(t, 0, o.situation.start if reads else 0) for t, o in zip(threads, openings, strict=True)
        ]
        keywords = [self._keywords(c, o.situation) for c, o in zip(contexts, openings, strict=True)]
        replies = self.network.open(perception, contexts, keywords)

        predictions = {name: logits.cpu().numpy() for name, logits in perception.predictions.items()}
        forecasts = []
        for thread, opening, reply, positions in zip(threads, openings, replies, keywords, strict=True):
            reply.signals = {name: s for name, s in reply.signals.items() if name not in opening.drop}
            thread.reply, thread.staged = reply, opening.situation.start
            labels = {n: p[row[opening.donors.get(n, opening.situation)]] for n, p in predictions.items()}
            forecasts.append(Forecast(labels, positions))
        return forecasts

    def _keywords(self, context: Tensor, situation: Situation) -> Sequence[int]:
        if situation.keywords is not None or self.network.keyword_predictor is None:
            return situation.keywords or ()
        positions, logits = self.network.keyword_predictor(context, situation.spans)
        return positions[logits > 0].tolist()

    @torch.inference_mode()
    def logits(self, threads: Sequence[PooledThread], counts: Sequence[int]) -> Logits:
        states = [_states(thread, thread.staged) for thread in threads]
        for thread in threads:
            thread.staged = len(thread.ids)
        return self.network.logits([thread.reply for thread in threads], states, counts).cpu().numpy()
