"""Gives a model's state a lasting place in RAM.

Until now the old state was an input and the new one an output, so the other passes need not know of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from model.compiler.graph import Buffer, Graph, Layer, Origin, Tensor
from model.compiler.operators.concatenation import Concatenation
from model.compiler.operators.rearrange import copy

STATE = Origin(-1, "STATE")


@dataclass(frozen=True)
class Stateful:
    graph: Graph
    """With the model's own inputs and outputs."""
    reset: list[Layer]
    buffers: list[Buffer]


def keep_state(graph: Graph, initial: Sequence[Tensor]) -> Stateful:
    count = len(initial)
    inputs, ports = graph.inputs[: len(graph.inputs) - count], len(graph.outputs) - count
    homes: dict[Buffer, Tensor] = {}
    for old, new in zip(graph.inputs[len(inputs) :], graph.outputs[ports:], strict=True):
        is_free = all(home.buffer is not new.buffer for home in homes.values())
        homes[old.buffer] = new if is_free and _is_delay_line(graph, old, new) else old

    def moved(tensor: Tensor) -> Tensor:
        home = homes.get(tensor.buffer)
        return tensor.moved(home.buffer, -home.offset) if home else tensor

    layers, outputs = [layer.rewired(moved) for layer in graph.layers], list(graph.outputs)
    # An old value that is handed on must be saved before any new one is stored.
    for index, tensor in enumerate(outputs):
        if tensor.buffer in homes:
            outputs[index] = tensor.like(tensor.shape)
            layers.append(copy(STATE, tensor, outputs[index]))
    places = list(homes.values())
    layers += [
        copy(STATE, new, home) for new, home in zip(outputs[ports:], places, strict=True) if new != home
    ]
    reset: list[Layer] = [copy(STATE, *pair) for pair in zip(initial, places, strict=True)]
    return Stateful(
        Graph(inputs, tuple(outputs[:ports]), tuple(layers)), reset, [each.buffer for each in places]
    )


def _is_delay_line(graph: Graph, old: Tensor, new: Tensor) -> bool:
    """Whether the new value is part of a concatenation that starts with the old one, and is its last use.

    The state can then stay where it is made, and the concatenation only moves it towards the front.
    """
    joint = graph.writer(new.buffer)
    if not isinstance(joint, Concatenation) or joint.output.shape[0] > 1 or graph.is_output(old.buffer):
        return False
    starts_with_old = [part.buffer is old.buffer for part in joint.inputs]
    return starts_with_old[0] and not any(starts_with_old[1:]) and graph.readers(old.buffer)[-1] is joint
