"""Teaching a model to follow plans.

A reply's directed versions are learnt under theirs. Some of the replies that have none are learnt a second
time, with their own labels in front.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import torch

from rejoinder.dialogue.types import Dialogue, Directed, Message
from rejoinder.layout import Branch, Layout, Window
from rejoinder.recipe import TOPIC, Recipe

Counts = Mapping[str, Mapping[str, int]]

# Users direct one factor or several, so a plan names each only some of the time.
_NAMED = 0.7
_TOPICS_CONSIDERED = 3
# Of one reply, in one step: this bounds memory.
_MOST_VERSIONS = 4


def with_plans(window: Window, layout: Layout, recipe: Recipe, counts: Counts) -> Window:
    """`window` with a branch for some of its speaker's replies. `counts` are the labels learnt so far."""
    if not recipe.directed_factors:
        return window
    messages = window.dialogue.messages

    def versions(index: int) -> Iterator[Directed]:
        return _versions(messages[index], messages[index - 1].content if index else "", recipe, counts)

    return replace(window, branches=list(branches(window, layout, versions)))


def branches(
    window: Window, layout: Layout, versions: Callable[[int], Iterable[Directed]]
) -> Iterator[Branch]:
    """For each reply of the window's speaker, those that `versions` gives for its place in the dialogue."""
    for number, turn in enumerate(window.replies):
        own = window.ids[turn.start : turn.span[0]] == layout.vocabulary.markers[True]
        for version in versions(turn.index) if own else ():
            marker = layout.planned_marker(version.plan)
            if (used := turn.start + len(marker)) <= layout.capacity:
                yield Branch(number, marker, layout.target(version.content, used))


def learnable(message: Message, recipe: Recipe) -> list[Directed]:
    """The directed versions whose plans name only what the recipe directs."""
    return [version for version in message.directed if version.plan.keys() <= set(recipe.directed_factors)]


def wasted(dialogues: Iterable[Dialogue], recipe: Recipe) -> Iterator[tuple[str, Message]]:
    """The messages with directed versions that will not be learnt, each after the reason."""
    for dialogue in dialogues:
        user_speaks = recipe.layout.persona_in_prompt and dialogue.persona("user").facts
        for message in (m for m in dialogue.messages if m.directed):
            if not message.learnt or message.role not in dialogue.learnt_roles:
                yield "their turn is not learnt", message
            elif len(learnable(message, recipe)) < len(message.directed):
                yield f"they have a label that {recipe.name} cannot be directed by", message
            elif message.role == "user" and not user_speaks:
                yield "only the assistant, or a speaker with a persona, can be directed", message


def _versions(message: Message, before: str, recipe: Recipe, counts: Counts) -> Iterator[Directed]:
    if written := learnable(message, recipe):
        yield from (written[i] for i in torch.randperm(len(written))[:_MOST_VERSIONS])
        return
    labels = _labels(message, before, recipe.directed_factors)
    if labels and torch.rand(()) < recipe.training.plan_share * _rarity(labels, counts):
        plan = {name: label for name, label in labels.items() if torch.rand(()) < _NAMED}
        yield Directed(message.content, plan or labels)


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
