"""The benchmarks' stopwatch."""

import time
from collections.abc import Callable


def seconds(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start
