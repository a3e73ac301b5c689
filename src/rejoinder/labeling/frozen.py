"""Running a pretrained model over texts, once for each."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rejoinder.hub import loading
from rejoinder.labeling.cache import RecentVectors, VectorStore

if TYPE_CHECKING:
    from torch import Tensor

MAX_TOKENS = 256
BATCH_TOKENS = 1024
MEMORY_TEXTS = 8192


def _identity(name: str) -> str:
    """What changes with the weights: a hub model's commit, or a folder's file sizes and times."""
    from transformers.utils import cached_file

    if (folder := Path(name)).is_dir():
        files = [(path.name, path.stat()) for path in sorted(folder.iterdir()) if path.is_file()]
        return f"{folder.resolve()} {[(file, stat.st_size, stat.st_mtime_ns) for file, stat in files]}"
    snapshot = Path(str(cached_file(name, "config.json"))).parent
    return f"{name}@{snapshot.name}"


def _batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Group indices by length, so that little of a batch is padding."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


class FrozenModel(ABC):
    """A transformers model that gives one vector a text. Its weights load at the first uncached text."""

    width: int

    def __init__(self, name: str, option: str) -> None:
        from transformers import AutoConfig

        self.name = name
        self._option = option
        with loading(name, option):
            self.config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            self._store = VectorStore(f"{type(self).__name__} {_identity(name)}")
        self._memory = RecentVectors()
        self._lock = threading.Lock()

    @abstractmethod
    def _load(self) -> Any:
        """The transformers model."""

    @abstractmethod
    def _pool(self, output: Any, mask: "Tensor") -> "Tensor":
        """[batch, width] from the model's output and its attention mask [batch, tokens]."""

    def _vectors(self, texts: Sequence[str], persist: bool) -> np.ndarray:
        """[len(texts), width]. Without `persist` the disk is neither read nor written."""
        distinct = list(dict.fromkeys(texts))
        with self._lock:
            known = self._from_disk(distinct) if persist and distinct else self._from_memory(distinct)
        return np.array([known[text] for text in texts], np.float32).reshape(len(texts), self.width)

    def _from_disk(self, texts: list[str]) -> dict[str, np.ndarray]:
        known = self._store.read(texts)
        for batch in self._compute([text for text in texts if text not in known]):
            self._store.write(batch)
            known |= batch
        return known

    def _from_memory(self, texts: list[str]) -> dict[str, np.ndarray]:
        return self._memory.get(texts, self._compute, MEMORY_TEXTS)

    def _compute(self, texts: list[str]) -> Iterator[dict[str, np.ndarray]]:
        if not texts:
            return
        import torch

        tokenizer, model = self.loaded
        # JSON can hold half of a surrogate pair, which tokenizers refuse.
        valid = [text.encode(errors="replace").decode() for text in texts]
        ids = tokenizer(valid, truncation=True, max_length=self.limit)["input_ids"]
        ids = [row or [tokenizer.pad_token_id] for row in ids]
        for batch in _batches([len(row) for row in ids]):
            inputs = tokenizer.pad({"input_ids": [ids[i] for i in batch]}, return_tensors="pt")
            # Cached vectors must not depend on the precision of the training step that asked for them.
            with torch.inference_mode(), torch.autocast("cpu", enabled=False):
                vectors = self._pool(model(**inputs), inputs["attention_mask"]).float().numpy()
            yield {texts[i]: vector.copy() for i, vector in zip(batch, vectors, strict=True)}

    @property
    def limit(self) -> int:
        """The most tokens of a text that are read."""
        # RoBERTa's first two positions are reserved.
        positions = getattr(self.config, "max_position_embeddings", MAX_TOKENS + 2) - 2
        return min(MAX_TOKENS, self.loaded[0].model_max_length, positions)

    @cached_property
    def loaded(self) -> tuple[Any, Any]:
        """The tokenizer and the model."""
        import torch
        from transformers import AutoTokenizer

        from rejoinder.kernels import use_onednn

        # Layers missing from a checkpoint are drawn at random, which would make a seeded
        # training run depend on whether its texts were cached.
        with loading(self.name, self._option), torch.random.fork_rng(devices=[]):
            tokenizer = AutoTokenizer.from_pretrained(
                self.name, padding_side="right", trust_remote_code=False
            )
            model = self._load().float().eval()
        use_onednn(model)
        if tokenizer.pad_token is None:
            tokenizer.pad_token = tokenizer.eos_token
        model.config.pad_token_id = tokenizer.pad_token_id
        return tokenizer, model
