"""Teaching a model to follow plans: some replies are learnt a second time, with their labels in front."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from rejoinder.dialogue.types import Message
from rejoinder.layout import Branch, Layout, Window
from rejoinder.recipe import TOPIC, Recipe

Counts = Mapping[str, Mapping[str, int]]

# Users direct one factor or several, so a plan names each only some of the time.
_NAMED = 0.7
_TOPICS_CONSIDERED = 3


def with_plans(window: Window, layout: Layout, recipe: Recipe, counts: Counts) -> Window:
    """`window` with a branch for some of its speaker's replies. `counts` are the labels learnt so far."""
    if not recipe.directed_factors:
        return window
    messages, branches = window.dialogue.messages, []
    for number, (turn, target) in enumerate(zip(window.replies, window.targets, strict=True)):
        if window.ids[turn.start : turn.span[0]] != layout.vocabulary.markers[True]:
            continue
        before = messages[turn.index - 1].content if turn.index else ""
        labels = _labels(messages[turn.index], before, recipe.directed_factors)
        if not labels or torch.rand(()) >= recipe.training.plan_share * _rarity(labels, counts):
            continue
        plan = {name: label for name, label in labels.items() if torch.rand(()) < _NAMED} or labels
        ids = layout.planned_marker(plan) + target[:-1]
        if turn.start + len(ids) <= layout.capacity:
            branches.append(Branch(number, ids))
    return replace(window, branches=branches)


def _labels(message: Message, before: str, factors: list[str]) -> dict[str, str]:
    labels = {name: message.labels[name][0] for name in factors if message.labels.get(name)}
    if TOPIC in labels:
        # A topic that the last turn already raised would not teach the model to bring one up.
        topics = message.labels[TOPIC]
        fresh = ([topic for topic in topics if topic not in before.lower()] or topics)[:_TOPICS_CONSIDERED]
        labels[TOPIC] = fresh[int(torch.randint(len(fresh), ()))]
    return labels


def _rarity(labels: Mapping[str, str], counts: Counts) -> float:
    """Above 1 for a reply with a label rarer than the mean, so that rare emotions get their share."""
    ratios = [
        sum(seen.values()) / len(seen) / (seen.get(label, 0) + 1)
        for name, label in labels.items()
        if name != TOPIC and (seen := counts.get(name))
    ]
    return max(0.25, *ratios) if ratios else 1.0
