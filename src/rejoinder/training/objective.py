"""The joint loss: CoMIF's eq. 6, 8, 17, 18, 23 and 24, and KAT's eq. 7 to 9."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from rejoinder.dialogue.types import Message
from rejoinder.layout import Situation, Window
from rejoinder.model.graph import Perception
from rejoinder.model.network import Network
from rejoinder.training.shortlist import Shortlist
from rejoinder.training.states import FrozenStates


@dataclass
class Losses:
    """`nll` is summed over the batch's reply `tokens`. `terms` are the other losses, before their weights."""

    total: Tensor
    nll: Tensor
    tokens: int
    terms: dict[str, Tensor]
    produced: Sequence[int] = ()
    """The likeliest token at each place, if the loss keeps count of them."""


@dataclass(frozen=True)
class Lesson:
    """What a step settles for its whole `batch`, of which a process may learn only some windows.

    If `taught`, the keyword mask is the labels', not the model's own.
    """

    batch: Sequence[Window]
    taught: bool = False
    shortlist: Shortlist | None = None
    produced: dict[int, int] = field(default_factory=dict)

    @property
    def tokens(self) -> int:
        """How many the batch predicts, in replies and their branches."""
        return sum(len(target) for window in self.batch for target in window.all_targets)

    @property
    def columns(self) -> Tensor | None:
        """The tokens whose logits are needed, if not all."""
        return self.shortlist.tokens if self.shortlist else None

    def token_losses(self, logits: Tensor, targets: Sequence[list[int]]) -> Tensor:
        """Each target token's negative log-likelihood."""
        wanted = torch.tensor([token for target in targets for token in target])
        if self.shortlist:
            logits = logits + self.shortlist.offsets.to(logits.device)
            wanted = torch.searchsorted(self.shortlist.tokens, wanted)
        return cross_entropy(logits, wanted.to(logits.device), reduction="none")


class Objective(nn.Module):
    """Runs the backbone once a window and the stages once a reply."""

    def __init__(self, network: Network, bfloat16: bool = False) -> None:
        super().__init__()
        self.network, self.autocasts = network, bfloat16
        # A sharded backbone must run in every process at every step, whatever each has kept.
        frozen = network.recipe.backbone.train == "none" and not network.recipe.training.shard
        self.frozen_states = FrozenStates(network.backbone) if frozen else None
        self.columns = {
            name: {c: i for i, c in enumerate(classes)} for name, classes in network.classes.items()
        }

    def forward(self, windows: Sequence[Window], lesson: Lesson | None = None) -> Losses:
        """The totals of a lesson's windows add up to that of its batch."""
        with torch.autocast(self.network.device.type, torch.bfloat16, enabled=self.autocasts):
            return self._losses(windows, lesson or Lesson(windows))

    def _losses(self, windows: Sequence[Window], lesson: Lesson) -> Losses:
        network, recipe = self.network, self.network.recipe
        trees = self._states(windows)
        states = [trunk for trunk, *_ in trees]
        masks, keyword_loss = self._keywords(windows, states, lesson)

        situations: list[Situation] = []
        turns: list[list[Message]] = []  # For each reply, the turns that the graph reads, then the reply.
        replies: list[Tensor] = []
        contexts, keywords = [], []
        planned: list[tuple[int, Tensor]] = []  # A branch's reply, by its place in the batch, and states.
        for window, (rows, *branches), mask in zip(windows, trees, masks, strict=True):
            planned += zip((len(replies) + b.reply for b in window.branches), branches, strict=True)
            dialogue = window.dialogue
            for turn in window.replies:
                situations.append(network.layout.situation_of(window, turn))
                turns.append(dialogue.messages[turn.index - len(situations[-1].history) : turn.index + 1])
                contexts.append(rows[: turn.start])
                replies.append(rows[turn.start : turn.span[1]])
                keywords.append([position for position in mask if position < turn.start])

        perception = network.perceive(situations, persist=True)
        # The stages see a branch in the situation of the reply that it stands for.
        order = [*range(len(replies)), *(reply for reply, _ in planned)]
        perception.signals = {name: signals[order] for name, signals in perception.signals.items()}
        opened = network.open(perception, [contexts[i] for i in order], [keywords[i] for i in order])
        targets = [target for window in windows for target in window.targets]
        targets += [branch.target for window in windows for branch in window.branches]
        sizes = list(map(len, targets))
        logits = network.logits(opened, replies + [rows for _, rows in planned], sizes, lesson.columns)
        nll = lesson.token_losses(logits, targets).sum()

        # Eq. 24 adds sums over each reply. Dividing all by the tokens keeps their balance and a steady scale.
        total = recipe.training.generation_weight * nll
        terms: dict[str, Tensor] = {}
        for factor in recipe.label_factors:
            history, following = self._label_losses(factor.name, perception, turns)
            terms |= {f"{factor.name} history": history, f"{factor.name} next": following}
            total = total + factor.history_weight * history + factor.next_weight * following
        total = total / lesson.tokens
        if recipe.keywords and keyword_loss is not None:
            terms["keywords"] = keyword_loss
            total = total + recipe.keywords.weight * keyword_loss
        return Losses(total, nll.detach(), sum(sizes), terms)

    def _states(self, windows: Sequence[Window]) -> list[list[Tensor]]:
        if self.frozen_states:
            return [[rows] for rows in self.frozen_states([window.ids for window in windows])]
        return self.network.backbone.branched(
            [(w.ids, [(w.replies[b.reply].start, b.ids) for b in w.branches]) for w in windows]
        )

    def _label_losses(
        self, name: str, perception: Perception, turns: list[list[Message]]
    ) -> tuple[Tensor, Tensor]:
        assert self.network.graph is not None
        histories = perception.histories[name]
        unpadded = torch.cat([rows[: len(seen) - 1] for rows, seen in zip(histories, turns, strict=True)])
        logits = self.network.graph.factor(name).classifier(unpadded)
        return (
            self._multi_label(name, logits, [message for seen in turns for message in seen[:-1]]),
            self._multi_label(name, perception.predictions[name], [seen[-1] for seen in turns]),
        )

    def _multi_label(self, name: str, logits: Tensor, messages: list[Message]) -> Tensor:
        """A turn has several labels, so each class is a yes or no. Unlabelled turns teach nothing."""
        columns, wanted = self.columns[name], torch.zeros(logits.shape)
        for row, message in enumerate(messages):
            wanted[row, [columns[label] for label in message.labels.get(name, ()) if label in columns]] = 1
        labelled = logits.new_tensor([name in message.labels for message in messages])
        return binary_cross_entropy_with_logits(logits, wanted.to(logits), labelled[:, None], reduction="sum")

    def _keywords(
        self, windows: Sequence[Window], states: list[Tensor], lesson: Lesson
    ) -> tuple[list[list[int]], Tensor | None]:
        """Each window's keyword positions, and the predictor's loss."""
        network, settings = self.network, self.network.recipe.keywords
        if settings is None:
            return [[] for _ in windows], None
        labelled = [
            [p for turn in w.turns for p in network.layout.marked(w.dialogue.messages[turn.index], turn)]
            for w in windows
        ]
        if network.keyword_predictor is None:
            return labelled, None
        masks, losses = [], []
        for window, rows, gold in zip(windows, states, labelled, strict=True):
            positions, logits = network.keyword_predictor(rows, [turn.span for turn in window.turns])
            wanted = torch.isin(positions, positions.new_tensor(gold)).to(logits)
            smoothed = wanted * (1 - settings.smoothing) + settings.smoothing / 2
            losses.append(binary_cross_entropy_with_logits(logits, smoothed, reduction="none"))
            masks.append(gold if lesson.taught else positions[logits > 0].tolist())
        count = sum(len(range(*turn.span)) for window in lesson.batch for turn in window.turns)
        return masks, torch.cat(losses).sum() / max(count, 1)
