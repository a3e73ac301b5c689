"""The shortlist's softmax estimates the whole one."""

import pytest
import torch
from tiny import CHINESE, ENGLISH, dialogue, dialogues

from rejoinder.training.batches import training_windows
from rejoinder.training.objective import Lesson, Objective
from rejoinder.training.shortlist import Shortlister


@pytest.mark.parametrize(("kind", "lines"), [("llama", ENGLISH), ("bert", CHINESE)])
def test_its_mean_loss_is_near_the_exact_loss(tiny, kind, lines):
    network = tiny.network("plain", kind)[1]
    windows = training_windows(network.layout, dialogue(2, lines=lines))
    shortlister = Shortlister(network.layout.vocabulary, dialogues(3, lines), 80)
    lessons = [Lesson(windows, shortlist=shortlister(windows)) for _ in range(10)]
    assert len(lessons[0].columns) < network.layout.vocabulary.size
    with torch.no_grad():
        losses = [Objective(network)(windows, lesson).total.item() for lesson in lessons]
        assert sum(losses) / 10 == pytest.approx(Objective(network)(windows).total.item(), rel=0.02)
