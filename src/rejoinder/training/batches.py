"""The order of training, as a function of the seed, so that a run can go on from any point."""

import random
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from rejoinder.dialogue.types import Dialogue
from rejoinder.grouping import fill
from rejoinder.layout import Layout, Window

# A batch closes here even if it is short of replies, to bound memory.
_MOST_TOKENS = 2048


class Cursor(NamedTuple):
    """What is done: whole epochs, dialogues of this epoch, and `window` of the next's `windows`."""

    epoch: int = 0
    dialogue: int = 0
    window: int = 0
    windows: int = 1


def training_windows(layout: Layout, dialogue: Dialogue, variant: int = 0) -> list[Window]:
    """All of a dialogue's learnt turns. With a persona in the prompt, `variant` picks whose."""
    roles = dialogue.learnt_roles
    return layout.windows(dialogue, roles[-1 - variant % len(roles)], dialogue.learnt_turns())


def scoring_windows(layout: Layout, dialogue: Dialogue) -> list[Window]:
    """The turns that count towards perplexity, each from its own speaker's side."""
    turns, roles = dialogue.scored_turns(), dialogue.learnt_roles
    if not (layout.settings.persona_in_prompt and any(dialogue.persona(role).facts for role in roles)):
        return layout.windows(dialogue, "assistant", turns)
    return [
        window
        for role in roles
        for window in layout.windows(dialogue, role, [t for t in turns if dialogue.messages[t].role == role])
    ]


def batches(
    layout: Layout, dialogues: Sequence[Dialogue], replies: int, seed: int, start: Cursor, least: int = 1
) -> Iterator[tuple[list[Window], Cursor]]:
    """Batches of at least `replies` replies and `least` windows, for ever, each with the cursor after it."""

    def epoch(cursor: Cursor) -> Iterator[tuple[Window, Cursor]]:
        order = random.Random(f"{seed} {cursor.epoch}").sample(range(len(dialogues)), len(dialogues))
        for place in range(cursor.dialogue, len(order)):
            windows = training_windows(layout, dialogues[order[place]], cursor.epoch + order[place])
            random.Random(f"{seed} {cursor.epoch} {place}").shuffle(windows)
            following = [Cursor(cursor.epoch, place, done, len(windows)) for done in range(1, len(windows))]
            following.append(
                Cursor(cursor.epoch, place + 1) if place + 1 < len(order) else Cursor(cursor.epoch + 1)
            )
            yield from list(zip(windows, following, strict=True))[
                cursor.window if place == cursor.dialogue else 0 :
            ]

    def share(item: tuple[Window, Cursor]) -> float:
        # The bound on tokens is for each of `least` processes.
        load = max(len(item[0].replies), replies * len(item[0].ids) / _MOST_TOKENS / least)
        return min(load * least, replies)

    for number in count(start.epoch):
        for batch in fill(epoch(start if number == start.epoch else Cursor(number)), share, replies * least):
            yield [window for window, _ in batch], batch[-1][1]
