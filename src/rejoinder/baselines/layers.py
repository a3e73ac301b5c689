"""Parts of the encoder-decoder baselines: a fresh text encoder, and GPT-2 with a step added to each block."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from rejoinder.baselines.base import Reading
from rejoinder.errors import RejoinderError
from rejoinder.layout import Situation
from rejoinder.model.attention import Attend
from rejoinder.model.backbone import Backbone
from rejoinder.model.keywords import ContextAwareAttention, Memory
from rejoinder.vocabulary import Vocabulary

OTHER, SELF, NEITHER = 0, 1, 2
MOST_TOKENS = 512
_TURN_TOKENS = 128


class Text(NamedTuple):
    """What an encoder reads. `roles` has whose each token is, and `starts` the marker of each turn."""

    ids: tuple[int, ...]
    roles: tuple[int, ...]
    starts: tuple[int, ...] = ()


def history_text(situation: Situation, vocabulary: Vocabulary) -> Text:
    """The latest turns that fit, each cut to its end and led by its speaker's marker."""
    turns = [
        (int(own), vocabulary.markers[own] + vocabulary.encode(text).ids[-_TURN_TOKENS:])
        for text, own in zip(situation.history, situation.own, strict=True)
    ]
    while sum(len(ids) for _, ids in turns) >= MOST_TOKENS:
        del turns[0]
    ids, roles, starts = list(vocabulary.begin), [NEITHER], []
    for role, turn in turns:
        starts.append(len(ids))
        ids += turn
        roles += [role] * len(turn)
    return Text(tuple(ids), tuple(roles), tuple(starts))


def transformer(width: int, heads: int, layers: int, dropout: float) -> nn.TransformerEncoder:
    if width % heads:
        raise RejoinderError(f"Set baseline.heads to a divisor of the decoder's width, {width}.")
    layer = nn.TransformerEncoderLayer(width, heads, 4 * width, dropout, batch_first=True, norm_first=True)
    stack = nn.TransformerEncoder(layer, layers, nn.LayerNorm(width), enable_nested_tensor=False)
    # The stack's layers are copies of one.
    for weights in (p for p in stack.parameters() if p.dim() > 1):
        nn.init.normal_(weights, std=0.02)
    return stack


class TextEncoder(nn.Module):
    """A bidirectional Transformer over the decoder's word embeddings, with its own positions and roles."""

    def __init__(self, backbone: Backbone, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.words, width = backbone.lm.get_input_embeddings(), backbone.width
        self.positions = nn.Parameter(0.02 * torch.randn(MOST_TOKENS, width))
        self.roles = nn.Parameter(0.02 * torch.randn(3, width))
        self.stack = transformer(width, heads, layers, dropout)

    def forward(self, texts: Sequence[Text]) -> list[Tensor]:
        """Each text's states. A text that recurs, as a persona does, is read once."""
        distinct, device = list(dict.fromkeys(texts)), self.roles.device
        rows = [torch.tensor([text.ids, text.roles], device=device).T for text in distinct]
        ids, roles = pad_sequence(rows, batch_first=True).unbind(-1)
        padding = pad_sequence([row[:, 0] < 0 for row in rows], batch_first=True, padding_value=True)
        given = self.words(ids) + self.roles[roles] + self.positions[: ids.shape[1]]
        states = dict(zip(distinct, self.stack(given, src_key_padding_mask=padding), strict=True))
        return [states[text][: len(text.ids)] for text in texts]


class CrossAttention(nn.Module):
    """One attention for each block of the decoder, over an encoder's states. At first it adds nothing."""

    def __init__(self, backbone: Backbone, heads: int) -> None:
        super().__init__()
        if backbone.lm.config.model_type != "gpt2":
            raise RejoinderError(f"This baseline needs a GPT-2 as its decoder, not {backbone.settings.name}.")
        self.stack = [ContextAwareAttention(backbone.width, heads) for _ in backbone.lm.base_model.h]
        self.layers = nn.ModuleList(self.stack)

    def remember(self, encoded: Sequence[Tensor]) -> list[tuple[Memory, ...]]:
        """For each reply, its keys and values in every block."""
        states, sizes = torch.cat(list(encoded)), list(map(len, encoded))
        return list(zip(*(layer.open(states, sizes, update=False)[1] for layer in self.stack), strict=True))

    def forward(
        self, block: int, states: Tensor, sizes: list[int], memories: Sequence[Sequence[Memory]]
    ) -> Tensor:
        return self.stack[block].recall(states, sizes, [memory[block] for memory in memories])


def run_gpt2(
    backbone: Backbone, readings: Sequence[Reading], attend: Attend, added: Callable[[int, Tensor], Tensor]
) -> Tensor:
    """GPT-2 on the unread tokens, with `added(block, states)` added between each attention and its MLP."""
    gpt, last = backbone.lm.base_model, backbone.capacity - 1
    unread = [(token, min(at, last)) for r in readings for at, token in list(enumerate(r.ids))[r.known :]]
    ids, positions = torch.tensor(unread, device=backbone.lm.device).unbind(1)
    states = gpt.drop(gpt.wte(ids) + gpt.wpe(positions))
    for number, block in enumerate(gpt.h):
        states = states + block.attn(block.ln_1(states)[None], attend=attend)[0][0]
        states = states + added(number, states)
        states = states + block.mlp(block.ln_2(states))
    return gpt.ln_f(states)
