"""A cheaper output layer for training: the softmax over likely tokens, and a weighted sample of the rest."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rejoinder.dialogue.types import Dialogue
from rejoinder.layout import Window
from rejoinder.vocabulary import Vocabulary

_COUNTED_DIALOGUES = 400
_COUNTED_TURNS = 30


class Shortlist(NamedTuple):
    """Sorted `tokens`, and for each the log of how many tokens it stands for."""

    tokens: Tensor
    offsets: Tensor


class Shortlister:
    """Half of `size` is the data's commonest tokens, and half is drawn afresh for each batch."""

    def __init__(self, vocabulary: Vocabulary, dialogues: Sequence[Dialogue], size: int) -> None:
        counted = dialogues[:: len(dialogues) // _COUNTED_DIALOGUES + 1] if size else ()
        texts = (message.content for dialogue in counted for message in dialogue.messages[:_COUNTED_TURNS])
        counts = Counter(token for text in texts for token in vocabulary.encode(text).ids)
        self.common, self.drawn = [token for token, _ in counts.most_common(size // 2)], size - size // 2
        self.total = vocabulary.size

    def __call__(self, windows: Sequence[Window]) -> Shortlist | None:
        """None where the whole vocabulary would cost no more."""
        kept = torch.zeros(self.total, dtype=torch.bool)
        # A batch's own tokens are its targets, and their likeliest rivals.
        own = [token for window in windows for ids in (window.ids, *window.all_targets) for token in ids]
        kept[self.common + own] = True
        rest = (~kept).nonzero()[:, 0]
        if not 0 < self.drawn < len(rest):
            return None
        sample, offsets = rest[torch.randperm(len(rest))[: self.drawn]], torch.zeros(self.total)
        kept[sample], offsets[sample] = True, math.log(len(rest) / self.drawn)
        return Shortlist(kept.nonzero()[:, 0], offsets[kept])
