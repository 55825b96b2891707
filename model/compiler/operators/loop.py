"""WHILE, which is how Keras exports a recurrent layer, and DYNAMIC_UPDATE_SLICE.

The loop is unrolled: its counter is a constant on each pass, so its condition and its indices are too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import tflite

from model.compiler.graph import Buffer, Layer, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.concatenation import Concatenation, concatenated
from model.compiler.operators.rearrange import sliced


@reads("WHILE")
def read_loop(node: Node) -> list[Tensor]:
    options, values = node.options(tflite.WhileOptions), node.inputs
    while True:
        (goes_on,) = node.file.run(options.CondSubgraphIndex(), values, node)
        if not goes_on.is_constant:
            node.refuse("how often it repeats depends on the input")
        if not goes_on.values.item():
            node.layers = list(_without_partial_lists(node.layers))
            return values
        values = node.file.run(options.BodySubgraphIndex(), values, node)


@reads("DYNAMIC_UPDATE_SLICE")
def read_update(node: Node) -> Tensor:
    whole, update, _ = node.inputs
    axes = [axis for axis, length in enumerate(whole.shape) if update.shape[axis] != length] or [0]
    if len(axes) > 1:
        node.refuse("it replaces part of more than one axis")
    (axis,), length = axes, update.shape[axes[0]]
    start = min(max(int(node.constant(2, "start")[axis]), 0), whole.shape[axis] - length)
    before, after = (
        sliced(node, whole, (*(slice(None),) * axis, part))
        for part in (slice(start), slice(start + length, None))
    )
    return concatenated(node, [before, update, after], axis)


def _without_partial_lists(layers: Sequence[Layer]) -> Iterator[Layer]:
    """Each pass copies its list of results to put one more in. Take the results from where they were made."""
    lists: dict[Buffer, Sequence[Tensor]] = {}
    for layer in layers:
        if isinstance(layer, Concatenation) and layer.output.shape[0] == 1:
            parts = tuple(piece for part in layer.inputs for piece in _pieces(part, lists.get(part.buffer)))
            layer, lists[layer.output.buffer] = replace(layer, inputs=parts), parts
        yield layer


def _pieces(view: Tensor, parts: Sequence[Tensor] | None) -> Iterator[Tensor]:
    """What a view of a concatenation of these parts covers."""
    if parts is None:
        yield view
        return
    start = view.offset // view.dtype.itemsize
    stop = start + view.size
    for part in parts:
        if start <= 0 and stop >= part.size:
            yield part
        elif start < part.size and stop > 0:
            yield part.reshaped(-1).rows(max(start, 0), min(stop, part.size)).reshaped(1, -1)
        start, stop = start - part.size, stop - part.size
