"""The whole model: the backbone, and between its body and its output layer whichever stages are on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from rejoinder.baselines import BASELINES
from rejoinder.info import ModelInfo
from rejoinder.labeling import get_encoder
from rejoinder.layout import Layout, Situation
from rejoinder.model.adaptation import PostAdaptation
from rejoinder.model.backbone import Backbone
from rejoinder.model.graph import FactorGraph, Perception
from rejoinder.model.keywords import KeywordBlock, KeywordPredictor, Memory
from rejoinder.recipe import PERSONA


@dataclass
class ReplyState:
    """What the stages work out once for a reply: factors' signals by name, and the keyword block's memory."""

    signals: dict[str, Tensor] = field(default_factory=dict)
    memory: list[Memory] = field(default_factory=list)


class Network(nn.Module):
    def __init__(self, info: ModelInfo, backbone: Backbone) -> None:
        super().__init__()
        self.recipe = recipe = info.recipe
        self.classes = info.classes
        self.backbone = backbone
        self.layout = Layout(backbone.vocabulary, recipe, backbone.capacity)
        self.graph = self.adaptation = self.keyword_block = self.keyword_predictor = None
        self.baseline = BASELINES[recipe.baseline.kind](info, backbone) if recipe.baseline else None
        if recipe.factors and not recipe.baseline:
            self.encoder = get_encoder(info.encoder)
            persona = any(factor.name == PERSONA for factor in recipe.factors)
            counts = {factor.name: len(info.classes[factor.name]) for factor in recipe.label_factors}
            self.graph = FactorGraph(recipe.graph, self.encoder.width, persona, counts)
        if recipe.adapted_factors:
            self.adaptation = PostAdaptation(len(recipe.adapted_factors), recipe.graph.width, backbone.width)
        if recipe.keywords:
            self.keyword_block = KeywordBlock(recipe.keywords, backbone.width)
            if recipe.keywords.mask == "predicted":
                self.keyword_predictor = KeywordPredictor(backbone.width)

    @property
    def device(self) -> torch.device:
        return self.backbone.lm.device

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def perceive(self, situations: Sequence[Situation], persist: bool) -> Perception:
        """Run the factor graph. `persist` lets the sentence vectors be cached on disk."""
        if self.graph is None:
            return Perception({}, {}, {})
        texts = list(dict.fromkeys(text for s in situations for text in s.history + s.persona))
        vectors = torch.tensor(self.encoder.encode(texts, persist=persist), device=self.device)
        row = {text: i for i, text in enumerate(texts)}
        histories = [vectors[[row[text] for text in s.history]] for s in situations]
        personas = [vectors[[row[text] for text in s.persona]] for s in situations]
        return self.graph(histories, personas)

    def open(
        self, perception: Perception, contexts: Sequence[Tensor], keywords: Sequence[Sequence[int]]
    ) -> list[ReplyState]:
        """Begin replies, given the backbone's states of each one's context and its keywords' positions."""
        rows = {name: signals.unbind() for name, signals in perception.signals.items()}
        replies = [ReplyState({name: rows[name][i] for name in rows}) for i in range(len(contexts))]
        if self.keyword_block is not None:
            for reply, memory in zip(replies, self.keyword_block.open(contexts, keywords), strict=True):
                reply.memory = memory
        return replies

    def logits(
        self,
        replies: Sequence[ReplyState],
        states: Sequence[Tensor],
        counts: Sequence[int],
        tokens: Tensor | None = None,
    ) -> Tensor:
        """Read each reply's next `states`, and give the logits after its last `counts`, end to end."""
        sizes = [len(rows) for rows in states]
        if self.keyword_block is not None:
            memories = [reply.memory for reply in replies]
            states = self.keyword_block(torch.cat(list(states)), sizes, memories).split(sizes)
        hidden = torch.cat([rows[-count:] for rows, count in zip(states, counts, strict=True)])
        if self.adaptation is not None:
            names, absent = self.recipe.adapted_factors, hidden.new_zeros(self.recipe.graph.width)
            signals = torch.stack([torch.stack([r.signals.get(n, absent) for n in names]) for r in replies])
            kept = hidden.new_tensor([[name in reply.signals for name in names] for reply in replies])
            hidden = self.adaptation(hidden, counts, signals, kept)
        return self.backbone.logits(hidden, tokens)
