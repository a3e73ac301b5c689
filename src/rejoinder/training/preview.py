"""Showing people exactly what a model will see and learn."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from rejoinder.dialogue.types import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.layout import Layout, Window
from rejoinder.model.backbone import Backbone
from rejoinder.recipe import Recipe
from rejoinder.training.batches import training_windows
from rejoinder.training.plans import branches, learnable


def preview(dialogues: Sequence[Dialogue], recipe: Recipe) -> Iterator[str]:
    """Each training sequence of the dialogues as text, with what is learnt between ⟦ and ⟧."""
    if recipe.baseline:
        raise RejoinderError(f"{recipe.name} lays each reply out in its own way, which --show cannot print.")
    backbone = Backbone(recipe.backbone)
    layout = Layout(backbone.vocabulary, recipe, backbone.capacity)
    for dialogue in dialogues:
        for window in training_windows(layout, dialogue):
            yield f"--- {dialogue.place}: {len(window.ids)} tokens\n{_text(layout, window)}"
            yield from _directed(layout, recipe, window)


def _directed(layout: Layout, recipe: Recipe, window: Window) -> Iterator[str]:
    decode = partial(layout.vocabulary.tokenizer.decode, skip_special_tokens=False)
    for branch in branches(window, layout, lambda index: learnable(window.dialogue.messages[index], recipe)):
        turn = window.replies[branch.reply].index + 1
        yield f"--- in place of turn {turn}\n{decode(branch.marker)}⟦{decode(branch.target)}⟧"


def _text(layout: Layout, window: Window) -> str:
    tokens, position = [], 0
    for turn, target in zip(window.replies, window.targets, strict=True):
        tokens += [(i, False) for i in window.ids[position : turn.span[0]]] + [(i, True) for i in target]
        position = turn.span[1] + len(layout.vocabulary.separator)
    pieces = []
    for learnt, run in groupby(tokens, lambda token: token[1]):
        text = layout.vocabulary.tokenizer.decode([i for i, _ in run], skip_special_tokens=False)
        pieces.append(f"⟦{text}⟧" if learnt else text)
    return "".join(pieces)
