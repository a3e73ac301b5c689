"""A second graph for the backbone, in which several conversations share a pass but each has its own cache."""

import onnx
from onnx import TensorProto
from onnx.helper import make_node, make_tensor_value_info

from rejoinder.info import LANES

_OWN = ("last", "total", "mask", "cache", "updated")


def with_lanes(body: onnx.ModelProto) -> onnx.ModelProto:
    """`body`, changed in place so that each attention runs once a lane, on that lane's tokens.

    A lane's inputs and outputs are named as in `body`, with `/` and its number after. The input `order`
    lists the tokens lane by lane, `sizes` counts them, and `back` finds each token in that list. A lane that
    is not needed repeats any token.
    """
    graph, nodes = body.graph, []

    def of_lane(name: str, lane: int) -> str:
        return f"{name}/{lane}" if name.startswith(_OWN) else name

    for node in graph.node:
        if node.op_type != "GroupQueryAttention":
            nodes.append(node)
            continue
        result, *updated = node.output
        packed, ordered, joined = (f"{result}/{part}" for part in ("packed", "ordered", "joined"))
        given, found = ([f"{result}/{part}{lane}" for lane in range(LANES)] for part in ("given", "found"))
        nodes += [
            make_node("Concat", node.input[:3], [packed], axis=2),
            make_node("Gather", [packed, "order"], [ordered], axis=1),
            make_node("Split", [ordered, "sizes"], given, axis=1),
        ]
        for lane in range(LANES):
            inputs = [given[lane], "", "", *(of_lane(name, lane) for name in node.input[3:])]
            outputs = [found[lane], *(of_lane(name, lane) for name in updated)]
            nodes.append(make_node(node.op_type, inputs, outputs, domain=node.domain))
            nodes[-1].attribute.extend(node.attribute)
        nodes.append(make_node("Concat", found, [joined], axis=1))
        nodes.append(make_node("Gather", [joined, "back"], [result], axis=1))
    del graph.node[:]
    graph.node.extend(nodes)

    for ports in (graph.input, graph.output):
        for port in [port for port in ports if port.name.startswith(_OWN)]:
            kind = port.type.tensor_type.elem_type
            ports.extend(make_tensor_value_info(of_lane(port.name, n), kind, None) for n in range(LANES))
            ports.remove(port)
    graph.input.extend(make_tensor_value_info(n, TensorProto.INT64, [n]) for n in ("order", "sizes", "back"))
    return body
