"""GATHER, TILE, BROADCAST_TO, REVERSE_V2, MIRROR_PAD, DEPTH_TO_SPACE and SPACE_TO_DEPTH.

All their indices are known in advance, so each becomes a few strided copies.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import tflite

from model.compiler.graph import Axis, Shape, Tensor
from model.compiler.node import Node, reads, within_limit
from model.compiler.operators.rearrange import Movement, Transfer, gathered, sliced, strides_of, transposed
from model.compiler.operators.reshape import relabelled

# With more, two axes are cheaper taken one after the other.
FEW_TRANSFERS = 32
MOST_TRANSFERS = 1024


@dataclass(frozen=True)
class Pattern:
    """Indices that lie on a grid: `first + run · jump + i · step`, for `runs` runs of `length`."""

    position: int
    first: int
    length: int
    step: int
    runs: int = 1
    jump: int = 0


def patterns(indices: Sequence[int]) -> list[Pattern]:
    found: list[Pattern] = []
    start = 0
    while start < len(indices):
        stop = min(start + 2, len(indices))
        step = indices[stop - 1] - indices[start]
        while stop < len(indices) and indices[stop] - indices[stop - 1] == step:
            stop += 1
        run, last = Pattern(start, indices[start], stop - start, step), found[-1] if found else None
        if last and (last.length, last.step) == (run.length, run.step):
            jump = last.jump if last.runs > 1 else run.first - last.first
            if run.first == last.first + last.runs * jump:
                run = replace(found.pop(), runs=last.runs + 1, jump=jump)
        found.append(run)
        start = stop
    return found


@dataclass(frozen=True, eq=False, kw_only=True)
class Take(Movement):
    """Chosen rows and columns of rows × columns × channels."""

    rows: Sequence[Pattern]
    columns: Sequence[Pattern]

    def along_rows(self) -> Axis | None:
        return None

    def transfers(self) -> list[Transfer]:
        (row, column, item), (to_row, to_column, _) = strides_of(self.input), strides_of(self.output)
        return [
            Transfer.of(
                replace(self.input, offset=self.input.offset + y.first * row + x.first * column),
                replace(
                    self.output, offset=self.output.offset + y.position * to_row + x.position * to_column
                ),
                (y.runs, y.length, x.runs, x.length, self.input.shape[2]),
                (y.jump * row, y.step * row, x.jump * column, x.step * column, item),
                (y.length * to_row, to_row, x.length * to_column, to_column, item),
            )
            for y, x in product(self.rows, self.columns)
        ]


def taken(node: Node, image: Tensor, rows: Sequence[int], columns: Sequence[int]) -> Tensor:
    for indices, length in zip((rows, columns), image.shape, strict=False):
        if not 0 <= min(indices) <= max(indices) < length:
            node.refuse(f"it takes an index outside 0 to {length - 1}")
    output = within_limit(image.like((len(rows), len(columns), image.shape[2])))
    if image.is_constant:
        return Tensor.constant(image.values[np.ix_(rows, columns)], image.scale, image.zero_point)
    ys, xs = patterns(rows), patterns(columns)
    if min(len(ys), len(xs)) > 1 and len(ys) * len(xs) > FEW_TRANSFERS:
        return taken(node, taken(node, image, rows, range(image.shape[1])), range(len(rows)), columns)
    if len(ys) * len(xs) > MOST_TRANSFERS:
        node.refuse("it takes too many scattered indices")
    return node.add(Take(origin=node.origin, inputs=(image,), output=output, rows=ys, columns=xs))


def taken_along(node: Node, source: Tensor, axis: int, indices: Sequence[int]) -> Tensor:
    outer, inner = source.shape[:axis], source.shape[axis + 1 :]
    if list(indices) == list(range(max(indices[0], 0), min(indices[-1] + 1, source.shape[axis]))):
        return sliced(node, source, (*(slice(None),) * axis, slice(indices[0], indices[-1] + 1)))
    image = source.reshaped(math.prod(outer), source.shape[axis], -1)
    return taken(node, image, range(image.shape[0]), indices).reshaped(*outer, len(indices), *inner)


@reads("GATHER")
def read_gather(node: Node) -> Tensor:
    source, indices, options = node.inputs[0], node.constant(1, "indices"), node.options(tflite.GatherOptions)
    if options.BatchDims() or not indices.size:
        node.refuse("it has batch axes, or no index")
    axis = options.Axis() % len(source.shape)
    result = taken_along(node, source, axis, indices.ravel().tolist())
    return relabelled(node, result.reshaped(*source.shape[:axis], *indices.shape, *source.shape[axis + 1 :]))


@reads("MIRROR_PAD")
def read_mirror_pad(node: Node) -> Tensor:
    result, reflects = (
        node.inputs[0],
        node.options(tflite.MirrorPadOptions).Mode() == tflite.MirrorPadMode.REFLECT,
    )
    for axis, amounts in enumerate(node.constant(1, "amounts").tolist()):
        if max(amounts) > result.shape[axis]:
            node.refuse("it pads by more than its input's length")
        indices = np.pad(np.arange(result.shape[axis]), amounts, "reflect" if reflects else "symmetric")
        result = taken_along(node, result, axis, indices.tolist())
    return relabelled(node, result)


def _tiled(node: Node, source: Tensor, repeats: Sequence[int]) -> Tensor:
    """An axis at a time, from the last."""
    for axis, count in reversed(list(enumerate(repeats))):
        shape = node.output(
            [*source.shape[:axis], count * source.shape[axis], *source.shape[axis + 1 :]]
        ).shape
        rows = source.reshaped(math.prod(shape[:axis]), -1)
        loops = (rows.shape[0], count, rows.shape[1]), (rows.row_bytes, 0, rows.dtype.itemsize)
        source = gathered(node, rows, 0, *loops).reshaped(*shape)
    return relabelled(node, source)


@reads("TILE")
def read_tile(node: Node) -> Tensor:
    return _tiled(node, node.inputs[0], node.constant(1, "repeats").tolist())


@reads("BROADCAST_TO")
def read_broadcast(node: Node) -> Tensor:
    shape: Shape = np.broadcast_shapes(node.inputs[0].shape, tuple(node.constant(1, "shape").tolist()))
    source = node.inputs[0].reshaped(*(*(1,) * len(shape), *node.inputs[0].shape)[-len(shape) :])
    return _tiled(
        node, source, [wanted // length for wanted, length in zip(shape, source.shape, strict=True)]
    )


@reads("REVERSE_V2")
def read_reverse(node: Node) -> Tensor:
    source = node.inputs[0]
    axes = {axis % len(source.shape) for axis in node.constant(1, "axes").ravel().tolist()}
    index = tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(len(source.shape)))
    return relabelled(node, sliced(node, source, index))


def spread(node: Node, image: Tensor, block: Shape) -> Tensor:
    """Deal each position's channels into a block of rows × columns."""
    *outer, columns, channels = image.shape
    dealt = transposed(node, image.reshaped(math.prod(outer), columns, block[0], -1), (0, 2, 1, 3))
    return dealt.reshaped(*outer[:-1], outer[-1] * block[0], columns * block[1], channels // math.prod(block))


@reads("DEPTH_TO_SPACE")
def read_depth_to_space(node: Node) -> Tensor:
    return relabelled(
        node, spread(node, node.inputs[0], (node.options(tflite.DepthToSpaceOptions).BlockSize(),) * 2)
    )


@reads("SPACE_TO_DEPTH")
def read_space_to_depth(node: Node) -> Tensor:
    (batch, rows, columns, _), size = (
        node.inputs[0].shape,
        node.options(tflite.SpaceToDepthOptions).BlockSize(),
    )
    blocks = node.inputs[0].reshaped(batch * rows // size, size, columns // size, -1)
    return relabelled(
        node, transposed(node, blocks, (0, 2, 1, 3)).reshaped(batch, rows // size, columns // size, -1)
    )
