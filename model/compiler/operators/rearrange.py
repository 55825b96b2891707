"""TRANSPOSE, STRIDED_SLICE and SLICE, and the strided copy that every operator that moves data uses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import EllipsisType

import numpy as np
import tflite

from model.compiler.calls import Call, call
from model.compiler.graph import Axis, Buffer, Layer, Origin, Shape, Tensor
from model.compiler.node import Node, reads, within_limit
from model.compiler.operators.reshape import leading_ones, relabelled

MAX_LOOPS = 5
FILL_RUN = 16


def strides_of(tensor: Tensor) -> Shape:
    """In bytes."""
    return tuple(
        math.prod(tensor.shape[axis + 1 :]) * tensor.dtype.itemsize for axis in range(len(tensor.shape))
    )


def merge_loops(shape: Sequence[int], *strides: Sequence[int]) -> list[tuple[int, ...]]:
    """The fewest nested loops, each as (count, *strides), that visit the same addresses in the same order."""
    loops: list[tuple[int, ...]] = []
    for count, *steps in zip(shape, *strides, strict=True):
        if loops and list(loops[-1][1:]) == [count * step for step in steps]:
            loops[-1] = (loops[-1][0] * count, *steps)
        elif count > 1:
            loops.append((count, *steps))
    return loops


@dataclass(frozen=True)
class Transfer:
    """Nested loops of (count, source stride, target stride) around a forward copy of `run` bytes."""

    source: Tensor
    target: Tensor
    loops: list[tuple[int, ...]]
    run: int

    @classmethod
    def of(
        cls, source: Tensor, target: Tensor, shape: Shape, from_strides: Shape, to_strides: Shape
    ) -> "Transfer":
        loops = merge_loops((*shape, source.dtype.itemsize), (*from_strides, 1), (*to_strides, 1))
        run = loops.pop()[0] if loops and loops[-1][1:] == (1, 1) else 1
        return cls(source, target, loops, run)

    def portable(self) -> Call:
        counts, from_strides, to_strides = zip(
            *[(1, 0, 0)] * (MAX_LOOPS - len(self.loops)), *self.loops, strict=True
        )
        return call(
            "transfer", "transfer", self.source, self.target,
            count=counts, from_stride=from_strides, to_stride=to_strides, run=self.run,
        )  # fmt: skip


@dataclass(frozen=True, eq=False, kw_only=True)
class Movement(Layer):
    """A layer that only moves bytes."""

    def __post_init__(self) -> None:
        if len(self.output.shape) > MAX_LOOPS:
            raise ValueError(f"it has more than {MAX_LOOPS} axes")

    def transfers(self) -> list[Transfer]:
        raise NotImplementedError

    def portable(self) -> list[Call]:
        return [transfer.portable() for transfer in self.transfers()]


@dataclass(frozen=True, eq=False, kw_only=True)
class Rearrange(Movement):
    """output[index] is at byte `start + index · strides` of the input."""

    start: int
    strides: Shape

    def along_rows(self) -> Axis | None:
        reaches = [
            (count - 1) * stride for count, stride in zip(self.output.shape, self.strides, strict=True)
        ][1:]
        lowest = self.start + sum(reach for reach in reaches if reach < 0)
        highest = self.start + sum(reach for reach in reaches if reach > 0)
        step, remainder = divmod(self.strides[0], self.input.row_bytes)
        within_a_row = lowest >= 0 and highest < self.input.row_bytes
        return Axis(stride=step) if step > 0 and not remainder and within_a_row else None

    def transfers(self) -> list[Transfer]:
        source = replace(self.input, offset=self.input.offset + self.start)
        return [Transfer.of(source, self.output, self.output.shape, self.strides, strides_of(self.output))]


def drop_front(origin: Origin, buffer: Buffer, start: int, stop: int) -> Rearrange:
    """Move some of a buffer's bytes to its front."""
    whole = Tensor(buffer, (buffer.nbytes,), np.dtype(np.int8))
    source, target = whole.rows(start, stop), whole.rows(0, stop - start)
    return Rearrange(origin=origin, inputs=(source,), output=target, start=0, strides=(1,))


def copy(origin: Origin, source: Tensor, target: Tensor) -> Rearrange:
    """A constant of one value throughout is kept short, and repeated."""
    source, target, run = source.reshaped(-1), target.reshaped(-1), math.gcd(source.size, FILL_RUN)
    if source.is_constant and (source.values == source.values[0]).all():
        source, target = Tensor.constant(source.values[:run]), target.reshaped(-1, run)
    strides = (0, source.dtype.itemsize)[-len(target.shape) :]
    return Rearrange(origin=origin, inputs=(source,), output=target, start=0, strides=strides)


def gathered(node: Node, source: Tensor, start: int, shape: Shape, strides: Shape) -> Tensor:
    """The elements at `start + index · strides`: a view where they are contiguous, else a copy."""
    target = within_limit(source.like(shape))
    if not target.size:
        return Tensor.constant(np.zeros(shape, source.dtype), source.scale, source.zero_point)
    if merge_loops(shape, strides) == merge_loops(shape, strides_of(target)):
        return replace(source, shape=shape, offset=source.offset + start)
    if source.is_constant:
        first = source.values.ravel()[start // source.dtype.itemsize :]
        values = np.lib.stride_tricks.as_strided(first, shape, strides).copy()
        return Tensor.constant(values, source.scale, source.zero_point)
    rows = source.reshaped(*source.shape[leading_ones(source) :])
    skipped = start // rows.row_bytes if min(strides) >= 0 else 0
    batch = leading_ones(target)
    kept_shape, kept_strides = shape[batch:], strides[batch:]
    if len(kept_shape) > MAX_LOOPS:
        kept_shape, kept_strides = zip(*merge_loops(shape, strides), strict=True)
    layer = Rearrange(
        origin=node.origin,
        inputs=(rows.rows(skipped, rows.shape[0]),),
        output=target.reshaped(*kept_shape),
        start=start - skipped * rows.row_bytes,
        strides=kept_strides,
    )
    return node.add(layer).reshaped(*shape)


def transposed(node: Node, source: Tensor, order: Sequence[int]) -> Tensor:
    if sorted(axis % len(source.shape) for axis in order) != list(range(len(source.shape))):
        node.refuse(f"{list(order)} is not an order of its axes")
    shape, strides = zip(*((source.shape[axis], strides_of(source)[axis]) for axis in order), strict=True)
    return gathered(node, source, 0, shape, strides)


Subscript = int | slice | EllipsisType | None


def sliced(node: Node, source: Tensor, index: tuple[Subscript, ...]) -> Tensor:
    """numpy works out the shape, strides and start, on an array that is never filled."""
    whole = np.empty(source.shape, source.dtype)
    part = whole[index if ... in index else (*index, ...)]
    return gathered(node, source, part.ctypes.data - whole.ctypes.data, part.shape, part.strides)


def subscripts(node: Node) -> tuple[Subscript, ...]:
    """A STRIDED_SLICE as numpy would spell it."""
    options = node.options(tflite.StridedSliceOptions)
    begins, ends, steps = (node.constant(index, "bounds").tolist() for index in (1, 2, 3))

    def subscript(axis: int) -> Subscript:
        bit, begin = 1 << axis, begins[axis]
        if options.EllipsisMask() & bit:
            return ...
        if options.NewAxisMask() & bit:
            return None
        if options.ShrinkAxisMask() & bit:
            return 0 if options.BeginMask() & bit else int(begin)
        end = ends[axis] + begin * options.Offset()
        return slice(
            None if options.BeginMask() & bit else begin,
            None if options.EndMask() & bit else end,
            steps[axis],
        )

    return tuple(subscript(axis) for axis in range(len(begins)))


@reads("TRANSPOSE")
def read_transpose(node: Node) -> Tensor:
    return relabelled(node, transposed(node, node.inputs[0], node.constant(1, "order").tolist()))


@reads("STRIDED_SLICE")
def read_strided_slice(node: Node) -> Tensor:
    return relabelled(node, sliced(node, node.inputs[0], subscripts(node)))


@reads("SLICE")
def read_slice(node: Node) -> Tensor:
    bounds = zip(node.constant(1, "start").tolist(), node.constant(2, "size").tolist(), strict=True)
    index = tuple(slice(start, None if size < 0 else start + size) for start, size in bounds)
    return relabelled(node, sliced(node, node.inputs[0], index))
