"""Remembering what a frozen model computed for a text."""

import hashlib
import os
import sqlite3
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from platformdirs import user_cache_dir

from rejoinder.errors import RejoinderError

_SCHEMA = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)"


def cache_folder() -> Path:
    """`$REJOINDER_CACHE`, or the platform's usual place. It exists on return."""
    folder = Path(os.environ.get("REJOINDER_CACHE") or user_cache_dir("rejoinder")).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RejoinderError(
            f"Cannot make the cache folder {folder}: {error.strerror}. Set REJOINDER_CACHE to another."
        ) from error
    return folder


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


class RecentVectors:
    """The vectors of the texts that were asked for last, in memory."""

    def __init__(self) -> None:
        self._vectors: OrderedDict[str, np.ndarray] = OrderedDict()

    def get(
        self,
        texts: Sequence[str],
        compute: Callable[[list[str]], Iterable[Mapping[str, np.ndarray]]],
        most: int,
    ) -> dict[str, np.ndarray]:
        """`compute` gives, in batches, those that are not known. `most` are remembered."""
        known = {text: vector for text in texts if (vector := self._vectors.pop(text, None)) is not None}
        for batch in compute([text for text in texts if text not in known]):
            known |= batch
        self._vectors.update(known)
        while len(self._vectors) > most:
            self._vectors.popitem(last=False)
        return known


class VectorStore:
    """One model's float32 vectors on disk, by a hash of their text. The text itself is not stored."""

    def __init__(self, model_identity: str) -> None:
        self._file_name = f"vectors-{_digest(model_identity).hex()}.sqlite"

    def read(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """The vectors of those texts that have one."""
        found = {}
        with self._transaction() as database:
            for text in texts:
                for (vector,) in database.execute(
                    "SELECT vector FROM vectors WHERE key = ?", [_digest(text)]
                ):
                    found[text] = np.frombuffer(vector, "<f4")
        return found

    def write(self, vectors: Mapping[str, np.ndarray]) -> None:
        rows = [(_digest(text), vector.astype("<f4").tobytes()) for text, vector in vectors.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        # A connection of its own each time leaves SQLite's locks to order threads and processes alike.
        path = cache_folder() / self._file_name
        try:
            with closing(sqlite3.connect(path, timeout=60)) as database, database:
                database.execute(_SCHEMA)
                yield database
        except sqlite3.Error as error:
            raise RejoinderError(
                f"Cannot use the cache {path}: {error}. Delete it, or set REJOINDER_CACHE to another folder."
            ) from error
