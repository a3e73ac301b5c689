"""EmpSOA (Zhao et al. 2023): an encoder-decoder that keeps the speaker's own state apart from the other's."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rejoinder.baselines.base import Baseline, Reading
from rejoinder.baselines.commonsense import COGNITIVE, RELATIONS, Commonsense
from rejoinder.baselines.layers import (
    OTHER,
    SELF,
    CrossAttention,
    Text,
    TextEncoder,
    history_text,
    run_gpt2,
    transformer,
)
from rejoinder.info import ModelInfo
from rejoinder.layout import Situation
from rejoinder.model.attention import Attend
from rejoinder.model.backbone import Backbone
from rejoinder.model.keywords import Memory
from rejoinder.recipe import EMOTION

_ROUNDS = 2


def links(turns: int, relations: int) -> Tensor:
    """Which nodes of one speaker's graph are linked.

    The nodes are the cognitive state, the emotional state, the utterances, and `relations` vectors for each.
    """
    linked = torch.eye(2 + turns * (1 + relations), dtype=torch.bool)
    linked[: 2 + turns, 2 : 2 + turns] = True
    for turn in range(turns):
        for relation in range(relations):
            state = 0 if relation < len(COGNITIVE) else 1
            linked[[state, 2 + turn], 2 + turns + turn * relations + relation] = True
    return linked | linked.T


class Gate(nn.Module):
    """g·a + (1 − g)·b, where g is read from a, b and whatever else is given."""

    def __init__(self, width: int, inputs: int = 2) -> None:
        super().__init__()
        self.weigh = nn.Linear(inputs * width, width)

    def forward(self, a: Tensor, b: Tensor, *others: Tensor) -> Tensor:
        gate = torch.sigmoid(self.weigh(torch.cat([*others, a, b], dim=-1)))
        return gate * a + (1 - gate) * b


class Awareness(nn.Module):
    """One speaker's side: their state, and the context as that state colours it."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.states = nn.Parameter(0.02 * torch.randn(2, width))
        self.graph = transformer(width, heads, _ROUNDS, dropout)
        self.gate = Gate(width)
        self.refine = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, width))
        self.attention = nn.MultiheadAttention(width, heads, dropout)

    def differentiate(self, utterances: Tensor, knowledge: Tensor) -> tuple[Tensor, Tensor]:
        """The speaker's state S, and their emotional state plus the mean of their utterances'."""
        unlinked = ~links(*knowledge.shape[:2]).to(utterances.device)
        nodes = self.graph(torch.cat([self.states, utterances, knowledge.flatten(0, 1)]), unlinked)
        said = nodes[2 : 2 + len(utterances)].sum(0) / max(len(utterances), 1)
        return self.gate(nodes[1], nodes[0]), nodes[1] + said

    def modulate(self, context: Tensor, own: Tensor, state: Tensor) -> Tensor:
        """Every token of the context attends to the speaker's `own` tokens, each refined by their state."""
        refined = self.refine(torch.cat([own, state.expand_as(own)], dim=-1))
        return context + self.attention(context, refined, refined, need_weights=False)[0]


@dataclass
class Perceived:
    """A reply's memory for the decoder, both speakers' states, and the logits of the other's emotion."""

    context: tuple[Memory, ...]
    states: Tensor
    emotion: Tensor


class EmpSOA(Baseline):
    def __init__(self, info: ModelInfo, backbone: Backbone) -> None:
        super().__init__(info, backbone)
        settings, width = self.settings, backbone.width
        self.encoder = TextEncoder(backbone, settings.heads, settings.layers, settings.dropout)
        self.commonsense = Commonsense(settings.commonsense) if settings.commonsense else None
        if self.commonsense:
            known = self.commonsense.width
            self.project = nn.Sequential(nn.LayerNorm(known), nn.Linear(known, width))
        self.sides = [Awareness(width, settings.heads, settings.dropout) for _ in (OTHER, SELF)]
        self.layers = nn.ModuleList(self.sides)
        self.classifier = nn.Linear(width, len(info.classes[EMOTION]))
        self.context_gate, self.output_gate = Gate(width), Gate(width, 3)
        self.cross = CrossAttention(backbone, settings.heads)

    def open(self, situations: Sequence[Situation], persist: bool) -> list[Reading]:
        texts = [history_text(situation, self.vocabulary) for situation in situations]
        turns = [s.history[len(s.history) - len(t.starts) :] for s, t in zip(situations, texts, strict=True)]
        knowledge = self._knowledge([turn for some in turns for turn in some], persist)
        parts = zip(texts, self.encoder(texts), knowledge.split(list(map(len, turns))), strict=True)
        contexts, states, emotions = zip(*(self._perceive(*part) for part in parts), strict=True)
        perceived = map(Perceived, self.cross.remember(contexts), states, emotions)
        return [Reading(self.vocabulary.begin, memory) for memory in perceived]

    def _knowledge(self, turns: list[str], persist: bool) -> Tensor:
        """[turns, relations, width], with no relations if there is no commonsense model."""
        weights = self.classifier.weight
        if self.commonsense is None:
            return weights.new_zeros(len(turns), 0, weights.shape[1])
        inferred = torch.from_numpy(self.commonsense.infer(turns, persist)).to(weights.device)
        return self.project(inferred).reshape(len(turns), len(RELATIONS), weights.shape[1])

    def _perceive(self, text: Text, context: Tensor, knowledge: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        views, states, feelings = [], [], []
        for role, side in enumerate(self.sides):
            turns = [number for number, start in enumerate(text.starts) if text.roles[start] == role]
            state, feeling = side.differentiate(context[[text.starts[n] for n in turns]], knowledge[turns])
            # The first token is both speakers', so one who has not spoken still has a token.
            own = [0, *(at for at, speaker in enumerate(text.roles) if speaker == role)]
            views.append(side.modulate(context, context[own], state))
            states.append(state)
            feelings.append(feeling)
        return self.context_gate(*views), torch.stack(states), self.classifier(feelings[OTHER])

    def decode(self, readings: Sequence[Reading], attend: Attend) -> Tensor:
        sizes, contexts = [r.unread for r in readings], [r.memory.context for r in readings]
        hidden = run_gpt2(self.backbone, readings, attend, lambda i, h: self.cross(i, h, sizes, contexts))
        states = torch.cat([r.memory.states.expand(r.unread, -1, -1) for r in readings])
        return hidden + self.output_gate(states[:, OTHER], states[:, SELF], hidden)
