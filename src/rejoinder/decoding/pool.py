"""The key-value cache of both runtimes: one pool of slots for a thread and all its forks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray


class Pool:
    """Each slot holds one token's keys, values and final state. Forks share the slots of their prefix.

    `store` is the runtime's own: the arrays that the slots index.
    """

    def __init__(self, store: Any = None) -> None:
        self.threads: WeakSet[PooledThread] = WeakSet()
        self.store = store

    def first_free(self) -> int:
        return max((int(thread.slots[-1]) + 1 for thread in self.threads if thread.ids), default=0)


@dataclass(eq=False)
class PooledThread:
    pool: Pool
    ids: list[int]
    slots: NDArray[np.int64]
    reply: Any = None
    """What the runtime's stages worked out when the reply was started."""
    staged: int = 0
    """How many tokens the stages have read."""

    def __post_init__(self) -> None:
        self.pool.threads.add(self)

    def move(self, pool: Pool, slots: NDArray[np.int64]) -> None:
        self.pool.threads.discard(self)
        self.pool, self.slots = pool, slots
        pool.threads.add(self)


Work = Sequence[tuple[PooledThread, list[int]]]


class PooledRuntime:
    """The part of `Runtime` that computes nothing."""

    def new(self) -> PooledThread:
        return PooledThread(Pool(), [], np.empty(0, dtype=np.int64))

    def fork(self, thread: PooledThread, length: int) -> PooledThread:
        return PooledThread(thread.pool, thread.ids[:length], thread.slots[:length])

    def rewind(self, thread: PooledThread, length: int) -> None:
        thread.ids, thread.slots = thread.ids[:length], thread.slots[:length]
        if thread.staged > length:
            self._forget(thread, thread.staged - length)
            thread.staged = length

    def _forget(self, thread: PooledThread, count: int) -> None:
        """Take the last `count` tokens out of what the stages remember of the thread's reply."""

    def keep(self, thread: PooledThread) -> None:
        pass


def by_pool(work: Work) -> list[Work]:
    groups = defaultdict(list)
    for thread, new in work:
        groups[thread.pool].append((thread, new))
    return list(groups.values())


class Growth:
    """New tokens on some threads of one pool: the slots they take, from `first` to `end`."""

    def __init__(self, work: Work) -> None:
        self.work, self.pool = work, work[0][0].pool
        self.size = sum(len(new) for _, new in work)
        self.first = self.pool.first_free()
        self.end = self.first + self.size

    def mask(self) -> NDArray[np.float32]:
        """[new tokens, slots]: 0 where the token may see the slot, and -inf elsewhere."""
        mask, row = np.full((self.size, self.end), -np.inf, dtype=np.float32), 0
        for thread, new in self.work:
            rows = mask[row : row + len(new)]
            rows[:, thread.slots] = 0
            rows[:, self.first + row : self.first + row + len(new)][np.tri(len(new), dtype=bool)] = 0
            row += len(new)
        return mask

    def commit(self) -> None:
        """Threads change only now, so an interrupted pass leaves them as they were."""
        slot = self.first
        for thread, new in self.work:
            slots = np.concatenate([thread.slots, np.arange(slot, slot + len(new))])
            thread.ids, thread.slots = thread.ids + new, slots
            slot += len(new)
