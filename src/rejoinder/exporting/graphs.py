"""Tracing each part of the network into an ONNX graph. The network is used up."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx.external_data_helper import set_external_data
from safetensors.torch import save_file
from torch import Tensor, nn

from rejoinder.exporting.lanes import with_lanes
from rejoinder.exporting.llama import LLAMAS, streamline
from rejoinder.exporting.operators import cached_attention, make_exportable, side_by_side
from rejoinder.model.attention import attention
from rejoinder.model.keywords import KeywordBlock, Memory
from rejoinder.model.network import Network

# An example input, and its axes whose size varies. No example has 0 or 1 there, which tracing would fix.
Example = tuple[Tensor, Sequence[int]]
# Shapes and other small constants must be in the graph itself.
_INLINE_BYTES = 1024


class _Traced(nn.Module):
    def __init__(self, owner: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.owner, self.function = owner, function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def _trace(
    path: Path,
    owner: nn.Module,
    function: Callable[..., Any],
    inputs: Mapping[str, Example],
    outputs: list[str],
) -> onnx.ModelProto:
    """Writes the graph to `path` and its weights beside it, from where they load without a copy."""
    written = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _Traced(owner, function).eval(),
            tuple(example for example, _ in inputs.values()),
            written,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {a: f"{name}_{a}" for a in axes} for name, (_, axes) in inputs.items()},
            opset_version=20,
            dynamo=False,
        )
    model = onnx.load_from_string(written.getvalue())
    for node in model.graph.node:
        if node.domain == "rejoinder":
            # ONNX Runtime has this in the standard domain, where the exporter's checker refuses it.
            node.domain, node.op_type = "", "SimplifiedLayerNormalization"
    # The recorded shapes of results are the examples'.
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    for weights in model.graph.initializer:
        if len(weights.raw_data) > _INLINE_BYTES:
            set_external_data(weights, f"{path.stem}.weights")
    onnx.save(model, path)
    return model


@torch.no_grad()
def read_first(network: Network, folder: Path) -> None:
    """The keys, values and state of the token that begins every sequence, from the float weights.

    Most heads attend to it most of the time, so its rounding errors would reach every later token.
    """
    begin = network.backbone.vocabulary.begin
    halves: list[Tensor] = []

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        halves.extend((key, value))
        return attention(query, key, value, None, **options)

    states = network.backbone.extend([begin], [0], attend)
    tensors = {"ids": torch.tensor(begin), "cache": torch.stack(halves), "states": states}
    save_file(tensors, folder / "first.safetensors")


def trace_body(network: Network, folder: Path) -> None:
    backbone, config = network.backbone, network.backbone.lm.config
    heads, layers = config.num_attention_heads, config.num_hidden_layers
    width = backbone.head_width
    if config.model_type in LLAMAS:
        streamline(backbone.lm.base_model, backbone.capacity)
    make_exportable(backbone.lm)

    def read(
        ids: Tensor, positions: Tensor, last: Tensor, total: Tensor, mask: Tensor, *cache: Tensor
    ) -> Any:
        updated: list[Tensor] = []

        def attend_flat(layer: int, qkv: Sequence[Tensor], scale: float) -> Tensor:
            found, halves = cached_attention(qkv, cache[2 * layer :][:2], (last, total, mask), scale)
            updated.extend(halves)
            return found

        def attend(layer: int, *qkv: Tensor, scale: float | None, **_: Any) -> Tensor:
            found = attend_flat(layer, list(map(side_by_side, qkv)), scale or width**-0.5)
            return found.reshape(1, -1, heads, width).transpose(1, 2)

        states = backbone.lm.base_model(
            input_ids=ids, position_ids=positions, use_cache=False, attend=attend, attend_flat=attend_flat
        )
        return states[0][0], *updated

    shape = (1, getattr(config, "num_key_value_heads", heads), 9, width)
    inputs: dict[str, Example] = {
        "ids": (torch.ones(1, 3, dtype=torch.long), [1]),
        "positions": (torch.arange(2, 5)[None], [1]),
        "last": (torch.tensor([4], dtype=torch.int32), []),
        "total": (torch.tensor(5, dtype=torch.int32), []),
        "mask": (torch.zeros(1, 1, 3, 5), [2, 3]),
    } | {f"cache{i}": (torch.zeros(shape), [2]) for i in range(2 * layers)}
    outputs = ["states", *(f"updated{i}" for i in range(2 * layers))]
    body = _trace(folder / "body.onnx", backbone, read, inputs, outputs)
    onnx.save(with_lanes(body), folder / "lanes.onnx")


def trace_head(network: Network, folder: Path) -> None:
    """Post-adaptation and the output layer."""
    inputs: dict[str, Example] = {"states": (torch.zeros(3, network.backbone.width), [0])}
    if adaptation := network.adaptation:
        make_exportable(adaptation)
        factors = len(network.recipe.adapted_factors)
        inputs |= {
            "reply": (torch.tensor([0, 0, 1]), [0]),
            "signals": (torch.zeros(2, factors, network.recipe.graph.width), [0]),
            "kept": (torch.ones(2, factors), [0]),
        }

    def head(states: Tensor, *factors: Tensor) -> Tensor:
        return network.backbone.logits(adaptation.mix(states, *factors) if adaptation else states)

    _trace(folder / "head.onnx", network, head, inputs, ["logits"])


def trace_factors(network: Network, folder: Path) -> None:
    """The sentence encoder, for texts of one length, and the factor graph, for one reply."""
    if (graph := network.graph) is None:
        return
    # Not the process's shared encoder, which would be used up too.
    encoder = type(network.encoder)(network.encoder.name)
    tokenizer, model = encoder.loaded
    tokenizer.backend_tokenizer.no_padding()
    tokenizer.backend_tokenizer.enable_truncation(encoder.limit)
    tokenizer.backend_tokenizer.save(str(folder / "encoder-tokenizer.json"))
    make_exportable(model)
    ids: dict[str, Example] = {"ids": (torch.full((2, 5), 5), [0, 1])}
    _trace(folder / "encoder.onnx", model, lambda ids: model(input_ids=ids)[0].mean(1), ids, ["vectors"])

    make_exportable(graph)

    def perceive(turns: Tensor, facts: Tensor) -> Any:
        found = graph.perceive(turns[None], None, facts[None], None)
        return tuple(rows[0] for rows in (*found.signals.values(), *found.predictions.values()))

    signals = ["persona"] * (graph.persona is not None) + graph.names
    outputs = [*(f"signal {name}" for name in signals), *(f"labels {name}" for name in graph.names)]
    vectors: dict[str, Example] = {
        "turns": (torch.zeros(3, encoder.width), [0]),
        "facts": (torch.zeros(2, encoder.width), [0]),
    }
    _trace(folder / "graph.onnx", graph, perceive, vectors, outputs)
    save_file(
        {"turns": graph.no_history.detach(), "facts": graph.no_persona.detach()}, folder / "empty.safetensors"
    )


def trace_keywords(network: Network, folder: Path) -> None:
    context: Example = (torch.zeros(9, network.backbone.width), [0])
    places: Example = (torch.arange(1, 7), [0])
    if predictor := network.keyword_predictor:
        inputs = {"context": context, "positions": places, "turns": (torch.zeros(6, dtype=torch.long), [0])}
        _trace(folder / "keywords.onnx", predictor, predictor.score, inputs, ["logits"])
    if block := network.keyword_block:
        _trace_block(block, context, places, folder)


def _trace_block(block: KeywordBlock, context: Example, places: Example, folder: Path) -> None:
    def flat(memories: Sequence[Memory]) -> tuple[Tensor, ...]:
        return tuple(half for memory in memories for half in (memory.keys, memory.values))

    def opened(context: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
        return flat(block.open([context], [positions])[0])

    def read(states: Tensor, *halves: Tensor) -> tuple[Tensor, ...]:
        memories = list(map(Memory, halves[::2], halves[1::2]))
        return block(states, [states.shape[0]], [memories]), *flat(memories)

    make_exportable(block)
    with torch.no_grad():
        memory = {f"memory{i}": (half, [1]) for i, half in enumerate(opened(context[0], places[0]))}
    _trace(folder / "open.onnx", block, opened, {"context": context, "positions": places}, list(memory))
    inputs: dict[str, Example] = {"states": (context[0][:3], [0]), **memory}
    _trace(folder / "block.onnx", block, read, inputs, ["read", *(f"new {name}" for name in memory)])
