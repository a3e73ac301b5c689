"""The exported backbone, and the cache that it writes in place."""

import math
import mmap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from weakref import ref

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession, IOBinding
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile

from rejoinder.decoding.pool import Growth, Pool, PooledThread, Work, by_pool
from rejoinder.grouping import fill
from rejoinder.info import LANES

Array = NDArray[np.float32]

# Pools that each bring only this many tokens share a pass, to read the weights once.
_FEW_TOKENS = 16
_PASS_TOKENS = 256
# A pool is rebuilt when it is full, or holds more than twice its threads' tokens and these.
_SPARE_SLOTS = 96


@dataclass
class Store:
    """`cache` is [2 * layers, 1, heads, slots, head width], and is the graph's input and output both."""

    cache: Array
    states: Array
    binding: IOBinding


class Body:
    """`open_graph` gives the session of `body`, for one pool, or of `lanes`, for several.

    `first` is what `exporting.graphs.read_first` wrote.
    """

    def __init__(self, open_graph: Callable[[str], InferenceSession], first: dict[str, np.ndarray]) -> None:
        self.open_graph, self.session, self.first = open_graph, open_graph("body"), first
        self.halves, _, self.heads, _, self.head_width = first["cache"].shape
        self.width = first["states"].shape[1]

    @cached_property
    def lanes(self) -> "_Lanes | None":
        """Opened at need, as it holds the weights a second time. The cache may have dropped the file."""
        try:
            return _Lanes(self.open_graph("lanes"), [self._store(2) for _ in range(LANES)])
        except NoSuchFile:
            return None

    def states(self, thread: PooledThread, start: int, end: int | None = None) -> Array:
        return thread.pool.store.states[thread.slots[start:end]]

    def extend(self, work: Work) -> None:
        light = []
        for group in by_pool([(thread, rest) for thread, new in work if (rest := self._begin(thread, new))]):
            if sum(len(new) for _, new in group) <= _FEW_TOKENS:
                light.append(group)
                continue
            # In pieces, since attention's scratch memory grows with the square of a pass.
            for part in fill(group, lambda item: len(item[1]), _PASS_TOKENS):
                for at in range(0, max(len(new) for _, new in part), _PASS_TOKENS):
                    self._read([[(t, new[at : at + _PASS_TOKENS]) for t, new in part if len(new) > at]])
        for several in fill(light, lambda _: 1, LANES if len(light) > 1 and self.lanes else 1):
            self._read(several)

    def _begin(self, thread: PooledThread, new: list[int]) -> list[int]:
        """Give an empty thread its first token as it was exported. Returns the tokens left to read."""
        if thread.ids or new[:1] != self.first["ids"].tolist():
            return new
        self._make_room([thread], len(new))
        growth, store = Growth([(thread, new[:1])]), thread.pool.store
        store.cache[..., growth.first : growth.end, :] = self.first["cache"]
        store.states[growth.first : growth.end] = self.first["states"]
        growth.commit()
        return new[1:]

    def _read(self, groups: Sequence[Work]) -> None:
        for group in groups:
            self._make_room([thread for thread, _ in group], sum(len(new) for _, new in group))
        growths, work = list(map(Growth, groups)), [item for group in groups for item in group]
        states = np.empty((sum(growth.size for growth in growths), self.width), np.float32)
        inputs: dict[str, np.ndarray] = {
            "ids": np.array([[token for _, new in work for token in new]], np.int64),
            "positions": np.array([[len(t.ids) + i for t, new in work for i in range(len(new))]], np.int64),
        }
        if len(growths) > 1 and self.lanes:
            self.lanes.run(growths, inputs, states)
        else:
            _run(self.session, growths[0].pool.store.binding, inputs | _place(growths[0].mask()), states)
        for growth in growths:
            growth.pool.store.states[growth.first : growth.end], states = np.split(states, [growth.size])
            growth.commit()

    def keep(self, thread: PooledThread) -> None:
        """Let go of a pool that has grown for the thread's forks."""
        if thread.ids and len(thread.pool.store.states) > 2 * (len(thread.ids) + _SPARE_SLOTS):
            self._move([thread], thread.slots, len(thread.ids) + _SPARE_SLOTS)

    def _make_room(self, threads: list[PooledThread], size: int) -> None:
        """For `size` more tokens in the pool of these threads."""
        pool, live = threads[0].pool, np.unique(np.concatenate([thread.slots for thread in threads]))
        used = pool.first_free()
        if not pool.store or used + size > len(pool.store.states) or used > 2 * len(live) + _SPARE_SLOTS:
            self._move(threads, live, (len(live) + size) * 3 // 2 + _SPARE_SLOTS)

    def _move(self, threads: list[PooledThread], slots: NDArray[np.int64], room: int) -> None:
        """Into a new pool. Forks still share their slots."""
        old, home = threads[0].pool.store, Pool(self._store(room))
        if len(slots):
            # A layer at a time, so that the copy on the way stays in the processor's cache.
            for new_half, old_half in zip(home.store.cache, old.cache, strict=True):
                new_half[..., : len(slots), :] = old_half.take(slots, axis=-2)
            home.store.states[: len(slots)] = old.states[slots]
        for thread in threads:
            thread.move(home, np.searchsorted(slots, thread.slots))

    def _store(self, slots: int) -> Store:
        # Pages of its own, so that unused slots take no memory and a freed pool's goes back to the system.
        shape = (self.halves, 1, self.heads, slots, self.head_width)
        cache = np.ndarray(shape, np.float32, mmap.mmap(-1, 4 * math.prod(shape), access=mmap.ACCESS_COPY))
        _bind_cache(binding := self.session.io_binding(), cache)
        return Store(cache, np.zeros((slots, self.width), np.float32), binding)


class _Lanes:
    """Runs the graph of `exporting.lanes`. A lane that no pool needs writes to its `idle` store."""

    def __init__(self, session: InferenceSession, idle: list[Store]) -> None:
        self.session, self.idle, self.binding, self.lock = session, idle, session.io_binding(), Lock()
        self.bound: list[Callable[[], Store | None]] = [lambda: None] * LANES

    def run(self, growths: Sequence[Growth], inputs: dict[str, np.ndarray], states: Array) -> None:
        spare = LANES - len(growths)
        stores = [growth.pool.store for growth in growths] + self.idle[len(growths) :]
        masks = [growth.mask() for growth in growths] + [np.zeros((1, 2), np.float32)] * spare
        back = np.arange(len(states), dtype=np.int64)
        inputs |= {"back": back, "order": np.pad(back, (0, spare))}
        inputs["sizes"] = np.array(list(map(len, masks)), np.int64)
        with self.lock:
            for lane, (store, mask) in enumerate(zip(stores, masks, strict=True)):
                inputs |= _place(mask, f"/{lane}")
                if self.bound[lane]() is not store:
                    self.bound[lane] = lambda: None  # Ctrl-C may leave it half bound.
                    _bind_cache(self.binding, store.cache, f"/{lane}")
                    self.bound[lane] = ref(store)
            _run(self.session, self.binding, inputs, states)


def _place(mask: Array, lane: str = "") -> dict[str, np.ndarray]:
    """Where in a cache the new tokens go, which is at the end of what `mask` covers, and what they see."""
    return {
        f"last{lane}": np.array([mask.shape[1] - 1], np.int32),
        f"total{lane}": np.array(mask.shape[1], np.int32),
        f"mask{lane}": mask[None, None],
    }


def _bind_cache(binding: IOBinding, cache: Array, lane: str = "") -> None:
    for i, half in enumerate(cache):
        place = ("cpu", 0, np.float32, half.shape, half.ctypes.data)
        binding.bind_input(f"cache{i}{lane}", *place)
        binding.bind_output(f"updated{i}{lane}", *place)


def _run(session: InferenceSession, binding: IOBinding, inputs: dict[str, np.ndarray], states: Array) -> None:
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("states", "cpu", 0, np.float32, states.shape, states.ctypes.data)
    session.run_with_iobinding(binding)
