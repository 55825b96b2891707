"""SPLIT, SPLIT_V and UNPACK: a slice for each output."""

from collections.abc import Sequence
from itertools import accumulate

import tflite

from model.compiler.graph import Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.rearrange import sliced
from model.compiler.operators.reshape import relabelled


def _pieces(node: Node, source: Tensor, axis: int, indices: Sequence[int | slice]) -> list[Tensor]:
    outer = (slice(None),) * (axis % len(source.shape))
    return [
        relabelled(node, sliced(node, source, (*outer, index)), result)
        for index, result in zip(indices, node.results, strict=True)
    ]


def _runs(node: Node, source: Tensor, axis: int, lengths: Sequence[int]) -> list[Tensor]:
    if sum(lengths) != source.shape[axis] or min(lengths) < 0:
        node.refuse(f"it cannot split {source.shape[axis]} into {list(lengths)}")
    stops = accumulate(lengths)
    return _pieces(
        node, source, axis, [slice(stop - n, stop) for n, stop in zip(lengths, stops, strict=True)]
    )


@reads("SPLIT")
def read_split(node: Node) -> list[Tensor]:
    axis, source, count = node.constant(0, "axis").item(), node.inputs[1], len(node.results)
    return _runs(node, source, axis, [source.shape[axis] // count] * count)


@reads("SPLIT_V")
def read_uneven_split(node: Node) -> list[Tensor]:
    source, lengths, axis = (
        node.inputs[0],
        node.constant(1, "lengths").tolist(),
        node.constant(2, "axis").item(),
    )
    rest = source.shape[axis] - sum(length for length in lengths if length != -1)
    return _runs(node, source, axis, [rest if length == -1 else length for length in lengths])


@reads("UNPACK")
def read_unpack(node: Node) -> list[Tensor]:
    source, axis = node.inputs[0], node.options(tflite.UnpackOptions).Axis()
    return _pieces(node, source, axis, range(source.shape[axis]))
