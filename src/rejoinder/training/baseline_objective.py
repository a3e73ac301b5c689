"""The baselines' loss: the likelihood, and for EmpSOA also the other's emotion and a term for diversity."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rejoinder.baselines.base import Reading
from rejoinder.layout import Situation, Window
from rejoinder.recipe import EMOTION
from rejoinder.training.objective import Lesson, Losses, Objective


def rarity(targets: Sequence[int], produced: dict[int, int]) -> Tensor:
    """FACE's weights (Jiang et al. 2019): 0 for the model's commonest token, and 1 for one it never gives."""
    most = max(produced.values(), default=1)
    return torch.tensor([1 - produced.get(token, 0) / most for token in targets])


class BaselineObjective(Objective):
    def _losses(self, windows: Sequence[Window], lesson: Lesson) -> Losses:
        baseline, targets = self.network.baseline, [target for window in windows for target in window.targets]
        assert baseline is not None
        situations = [self.network.layout.situation_of(w, turn) for w in windows for turn in w.replies]
        readings = baseline.open(situations, persist=True)
        for reading, target in zip(readings, targets, strict=True):
            reading.reply = target[:-1]
        logits = baseline.logits(readings, list(map(len, targets)), lesson.columns)
        each = lesson.token_losses(logits, targets)
        losses = Losses(each.sum() / lesson.tokens, each.sum().detach(), len(each), {})
        if baseline.settings.kind == "empsoa":
            weights = rarity([token for target in targets for token in target], lesson.produced)
            diversity = (weights.to(each) * each).sum() / lesson.tokens
            replies = sum(len(window.replies) for window in lesson.batch)
            emotion = self._emotion_loss(windows, situations, readings) / replies
            losses.terms = {"emotion": emotion, "diversity": diversity}
            losses.total = losses.total + emotion + baseline.settings.diversity_weight * diversity
            likeliest = logits.argmax(-1).cpu()
            losses.produced = (likeliest if lesson.columns is None else lesson.columns[likeliest]).tolist()
        return losses

    def _emotion_loss(
        self, windows: Sequence[Window], situations: Sequence[Situation], readings: Sequence[Reading]
    ) -> Tensor:
        """Against the strongest emotion of the other's last turn, where there is one."""
        wanted = []
        for (window, turn), seen in zip(
            ((w, t) for w in windows for t in w.replies), situations, strict=True
        ):
            history = window.dialogue.messages[turn.index - len(seen.own) : turn.index]
            others = [message for message, own in zip(history, seen.own, strict=True) if not own]
            labels = others[-1].labels.get(EMOTION) if others else None
            wanted.append(self.columns[EMOTION].get(labels[0], -1) if labels else -1)
        logits = torch.stack([reading.memory.emotion for reading in readings])
        return cross_entropy(
            logits, torch.tensor(wanted, device=logits.device), ignore_index=-1, reduction="sum"
        )
