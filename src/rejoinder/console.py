"""Progress and warnings, which go to standard error so that standard output stays parseable."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

# Users' text passes through here, so square brackets and colons must not be read as markup.
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
# Of several processes that train together, the first speaks for all.
stderr.quiet = "WORLD_SIZE" in os.environ and os.environ.get("RANK", "0") != "0"


def note(message: str) -> None:
    stderr.print(message)


@contextmanager
def progress() -> Iterator[Progress]:
    """A progress display that leaves no trace, and is silent without a terminal."""
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as display:
        yield display
