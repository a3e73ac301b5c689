"""The `Runtime` that runs an exported folder on ONNX Runtime, with 8-bit weights and without torch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from rejoinder.decoding.onnx_body import Array, Body
from rejoinder.decoding.pool import PooledRuntime, PooledThread
from rejoinder.decoding.runtime import Forecast, Logits, Opening
from rejoinder.info import RUNTIME_FILE, ModelInfo, RuntimeInfo, damaged, read_versioned
from rejoinder.labeling.cache import RecentVectors
from rejoinder.layout import Layout, Situation, span_places
from rejoinder.vocabulary import LineVocabulary, WordPieceVocabulary

_REMEMBERED_SENTENCES = 4096


@dataclass
class _Started:
    """What the stages work out once for a reply. `kept` is 0 for each factor that is dropped."""

    signals: list[Array]
    kept: list[float]
    memory: list[Array]


class _Graph:
    """One graph, called with its inputs in order."""

    def __init__(self, path: Path, inputs: Sequence[str], threads: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 3, threads
        # Each graph has its own threads, which once it is finished would spin on the next one's cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        # Tracing drops an input that nothing reads.
        self.inputs, self.read = inputs, {given.name for given in self.session.get_inputs()}
        self.outputs = [output.name for output in self.session.get_outputs()]

    def __call__(self, *arrays: Any) -> list[Array]:
        return self.session.run(
            None, {n: a for n, a in zip(self.inputs, arrays, strict=False) if n in self.read}
        )


class OnnxRuntime(PooledRuntime):
    def __init__(self, info: ModelInfo, folder: Path, threads: int) -> None:
        self.recipe = info.recipe
        described = read_versioned(folder / RUNTIME_FILE, RuntimeInfo)
        try:
            self._open(folder.resolve(), described, threads)
        except Exception as error:  # Neither tokenizers nor ONNX Runtime has a narrower base class.
            raise damaged(folder, error) from error

    def _open(self, folder: Path, described: RuntimeInfo, threads: int) -> None:
        tokenizer, begin = Tokenizer.from_file(str(folder / "tokenizer.json")), described.begin
        vocabulary = WordPieceVocabulary(tokenizer) if begin is None else LineVocabulary(tokenizer, begin)
        self.layout = Layout(vocabulary, self.recipe, described.capacity)
        self.body = Body(
            lambda name: _Graph(folder / f"{name}.onnx", [], threads).session,
            load_file(folder / "first.safetensors"),
        )
        self.head = _Graph(folder / "head.onnx", ["states", "reply", "signals", "kept"], threads)
        if self.recipe.factors:
            self.sentences = Tokenizer.from_file(str(folder / "encoder-tokenizer.json"))
            self.encoder = _Graph(folder / "encoder.onnx", ["ids"], threads)
            self.graph = _Graph(folder / "graph.onnx", ["turns", "facts"], 1)
            self.empty = load_file(folder / "empty.safetensors")
            self._vectors = RecentVectors()
        if settings := self.recipe.keywords:
            self.opener = _Graph(folder / "open.onnx", ["context", "positions"], threads)
            self.block = _Graph(folder / "block.onnx", ["states", *self.opener.outputs], threads)
            if settings.mask == "predicted":
                self.predictor = _Graph(folder / "keywords.onnx", ["context", "positions", "turns"], threads)

    def extend(self, threads: Sequence[PooledThread], tokens: Sequence[list[int]]) -> None:
        self.body.extend([(thread, new) for thread, new in zip(threads, tokens, strict=True) if new])

    def keep(self, thread: PooledThread) -> None:
        self.body.keep(thread)

    def encode(self, texts: Sequence[str]) -> Array:
        known = self._vectors.get(texts, self._encode, _REMEMBERED_SENTENCES)
        return np.stack([known[text] for text in texts])

    def _encode(self, texts: list[str]) -> Iterator[dict[str, Array]]:
        by_length: dict[int, dict[str, list[int]]] = defaultdict(dict)
        for text in texts:
            ids = self.sentences.encode(text.encode(errors="replace").decode()).ids or [0]
            by_length[len(ids)][text] = ids
        for batch in by_length.values():
            yield dict(zip(batch, self.encoder(np.array(list(batch.values()), np.int64))[0], strict=True))

    def _forget(self, thread: PooledThread, count: int) -> None:
        thread.reply.memory = [np.ascontiguousarray(half[:, :-count]) for half in thread.reply.memory]

    def start(self, threads: Sequence[PooledThread], openings: Sequence[Opening]) -> list[Forecast]:
        needed = {s for opening in openings for s in (opening.situation, *opening.donors.values())}
        perceived = {situation: self._perceive(situation) for situation in needed}
        forecasts = []
        for thread, opening in zip(threads, openings, strict=True):
            own, adapted = opening.situation, self.recipe.adapted_factors
            found = {f.name: perceived[opening.donors.get(f.name, own)] for f in self.recipe.factors}
            keywords, memory = self._remember(thread, own) if self.recipe.keywords else ((), [])
            signals = [found[name][f"signal {name}"] for name in adapted]
            thread.reply = _Started(signals, [name not in opening.drop for name in adapted], memory)
            thread.staged = own.start
            labels = {f.name: found[f.name][f"labels {f.name}"] for f in self.recipe.label_factors}
            forecasts.append(Forecast(labels, keywords))
        return forecasts

    def _perceive(self, situation: Situation) -> dict[str, Array]:
        if not self.recipe.factors:
            return {}
        texts = {"turns": situation.history, "facts": situation.persona}
        vectors = [self.encode(some) if some else self.empty[name] for name, some in texts.items()]
        return dict(zip(self.graph.outputs, self.graph(*vectors), strict=True))

    def _remember(self, thread: PooledThread, situation: Situation) -> tuple[Sequence[int], list[Array]]:
        """The keywords' positions, and the keyword block's memory of the context."""
        context, keywords = self.body.states(thread, 0, situation.start), situation.keywords
        if keywords is None:
            positions, turns = span_places(situation.spans)
            keywords = (
                positions[self.predictor(context, positions, turns)[0] > 0].tolist() if len(turns) else ()
            )
        return keywords, self.opener(context, np.array(keywords, np.int64))

    def logits(self, threads: Sequence[PooledThread], counts: Sequence[int]) -> Logits:
        hidden = []
        for thread, count in zip(threads, counts, strict=True):
            states, thread.staged = self.body.states(thread, thread.staged), len(thread.ids)
            if self.recipe.keywords:
                states, *thread.reply.memory = self.block(states, *thread.reply.memory)
            hidden.append(states[-count:])
        return self.head(
            np.concatenate(hidden),
            np.repeat(np.arange(len(threads), dtype=np.int64), counts),
            np.array([thread.reply.signals for thread in threads], np.float32),
            np.array([thread.reply.kept for thread in threads], np.float32),
        )[0]
