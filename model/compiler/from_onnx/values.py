"""ONNX tensors as .tflite tensors, and the operators that change only their layout or their type.

ONNX puts the channels first and LiteRT last. A value remembers the order that its axes are stored in,
so it is transposed only where an operator needs another.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from model.compiler.graph import Array, Shape
from model.compiler.writer import ModelWriter, Ref

Quantisation = tuple[float, int]
"""The scale and the zero point of an int8."""


@dataclass(frozen=True)
class Value:
    ref: Ref
    order: Shape
    """The ONNX axis that each stored axis is."""
    grain: float = 0.0
    """How far one step of the quantised layers before it can move it."""
    raw_type: np.dtype[Any] | None = None
    """Between QuantizeLinear and DequantizeLinear, ONNX's type for it. Here it is int8 either way."""

    @property
    def shape(self) -> Shape:
        return tuple(self.ref.shape[self.order.index(axis)] for axis in range(self.rank))

    @property
    def rank(self) -> int:
        return len(self.order)

    @property
    def quantisation(self) -> Quantisation | None:
        return (self.ref.scale, self.ref.zero_point) if self.ref.scale else None

    def place(self, axis: int) -> int:
        """Where an ONNX axis is stored."""
        return self.order.index(axis % self.rank)


@dataclass(frozen=True)
class Constant:
    values: Array
    scales: Array | None = None
    """If it was dequantised from symmetric int8: its scale, or one for each channel."""

    @property
    def shape(self) -> Shape:
        return self.values.shape


def plain(rank: int) -> Shape:
    return tuple(range(rank))


def channels_last(rank: int) -> Shape:
    return (0, *range(2, rank), 1)


class Writer(ModelWriter):
    def result(self, shape: Sequence[int], quantisation: Quantisation | None) -> Ref:
        return self.tensor(shape, "int8", *quantisation) if quantisation else self.tensor(shape, "float32")

    def moved(
        self,
        name: str,
        source: Value,
        extra: Sequence[Ref],
        shape: Sequence[int],
        *options: str,
        **fields: Any,
    ) -> Value:
        """An operator whose output has the type and the order of its input. `shape` is as stored."""
        output = self.result(shape, source.quantisation)
        return replace(source, ref=self.operator(name, [source.ref, *extra], output, *options, **fields))

    def ordered(self, source: Value, order: Shape) -> Value:
        if source.order == order:
            return source
        axes = self.constant([source.order.index(axis) for axis in order])
        return replace(
            self.moved("TRANSPOSE", source, [axes], [source.shape[axis] for axis in order]), order=order
        )

    def viewed(self, source: Value, shape: Sequence[int], order: Shape | None = None) -> Value:
        """The same bytes with another stored shape."""
        if math.prod(shape) != math.prod(source.shape):
            raise ValueError(f"it cannot reshape {source.shape} to {tuple(shape)}")
        return replace(
            self.moved("RESHAPE", source, [self.constant(shape)], shape), order=order or plain(len(shape))
        )

    def reshaped(self, source: Value, shape: Sequence[int]) -> Value:
        """Where only axes of length 1 come or go, nothing is transposed."""
        old, new = (
            [axis for axis, length in enumerate(each) if length != 1] for each in (source.shape, shape)
        )
        if [source.shape[axis] for axis in old] != [shape[axis] for axis in new]:
            return self.viewed(self.ordered(source, plain(source.rank)), shape)
        kept = [new[old.index(axis)] for axis in source.order if axis in old]
        order = (*(axis for axis in range(len(shape)) if axis not in new), *kept)
        return self.viewed(source, [shape[axis] for axis in order], order)

    def sliced(self, source: Value, axis: int, part: slice) -> Value:
        place, shape = source.place(axis), list(source.ref.shape)
        indices = np.arange(shape[place])[part]
        if len(indices) == shape[place] and (part.step or 1) > 0:
            return source
        return self.gathered(source, axis, indices)

    def gathered(self, source: Value, axis: int, indices: Array) -> Value:
        place, shape = source.place(axis), list(source.ref.shape)
        shape[place] = len(indices)
        return self.moved("GATHER", source, [self.constant(indices)], shape, "GatherOptions", axis=place)

    def joined(self, parts: Sequence[Value], axis: int, quantisation: Quantisation | None = None) -> Value:
        first = parts[0]
        refs = [self.stored_as(self.ordered(part, first.order), quantisation).ref for part in parts]
        place, shape = first.place(axis), list(first.ref.shape)
        shape[place] = sum(ref.shape[place] for ref in refs)
        output = self.operator(
            "CONCATENATION", refs, self.result(shape, quantisation), "ConcatenationOptions", axis=place
        )
        return Value(output, first.order, max(part.grain for part in parts))

    def stored_as(self, source: Value, quantisation: Quantisation | None) -> Value:
        """As int8 of this quantisation, or as float."""
        if source.quantisation == quantisation and source.ref.dtype != np.uint8:
            return source
        name, output = (
            "QUANTIZE" if quantisation else "DEQUANTIZE",
            self.result(source.ref.shape, quantisation),
        )
        return Value(self.operator(name, [source.ref], output), source.order, max(source.grain, output.scale))

    def operand(self, source: Value | Constant | float, like: Value, quantised: bool = False) -> Value:
        """With the rank and the order of `like`, to broadcast against it."""
        if isinstance(source, Value):
            if source.rank < like.rank:
                source = self.reshaped(source, (1,) * (like.rank - source.rank) + source.shape)
            return self.ordered(source if quantised else self.stored_as(source, None), like.order)
        values = np.asarray(source.values if isinstance(source, Constant) else source, np.float32)
        values = values.reshape((1,) * (like.rank - values.ndim) + values.shape).transpose(like.order)
        if not quantised:
            return Value(self.constant(values, "float32"), like.order)
        low, high = min(values.min(), 0), max(values.max(), 0)
        scale = float(high - low) / 255 or 1.0
        zero = round(-128 - low / scale)
        return Value(
            self.constant((values / scale + zero).round().clip(-128, 127), "int8", scale, zero), like.order
        )

    def unary(self, name: str, source: Value, *options: str, **fields: Any) -> Value:
        """In float. Between two int8 tensors, the compiler makes a table of it."""
        return self.moved(name, self.stored_as(source, None), [], source.ref.shape, *options, **fields)

    def binary(
        self,
        name: str,
        first: Value | Constant | float,
        second: Value | Constant | float,
        target: Quantisation | None = None,
    ) -> Value:
        """In int8 if there is a target."""
        values = [each for each in (first, second) if isinstance(each, Value)]
        like = max(values, key=lambda value: (value.rank, math.prod(value.shape)))
        rank = max(len(getattr(each, "shape", ())) for each in (first, second))
        if like.rank < rank:
            like = self.reshaped(like, (1,) * (rank - like.rank) + like.shape)
        refs = [self.operand(each, like, bool(target)).ref for each in (first, second)]
        output = self.result(np.broadcast_shapes(*(ref.shape for ref in refs)), target)
        if name.startswith(("GREATER", "LESS")):
            output = self.tensor(output.shape, "bool")
        options = f"{name.title()}Options" * (name in ("ADD", "SUB", "MUL", "DIV"))
        grain = max(output.scale, *(value.grain for value in values))
        return Value(self.operator(name, refs, output, options), like.order, grain)

    def reduced(
        self, name: str, source: Value, axes: Sequence[int], target: Quantisation | None = None
    ) -> Value:
        """The axes stay, with length 1."""
        source, places = (
            source if target else self.stored_as(source, None),
            [source.place(axis) for axis in axes],
        )
        output = self.result([1 if at in places else n for at, n in enumerate(source.ref.shape)], target)
        self.operator(name, [source.ref, self.constant(places)], output, "ReducerOptions", keepDims=True)
        return Value(output, source.order, output.scale or source.grain)

    def fuse(self, source: Value, activation: int) -> bool:
        """Put a ReLU into the operator that made the value, if it has a place for one."""
        maker = next(
            (each for each in reversed(self._graph.operators) if source.ref.index in each.outputs), None
        )
        if not maker or getattr(maker.builtinOptions, "fusedActivationFunction", True):
            return False
        if type(maker.builtinOptions).__name__.startswith("Concatenation"):
            return False
        maker.builtinOptions.fusedActivationFunction = activation
        return True
