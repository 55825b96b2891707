"""The ReLUs, LEAKY_RELU, ABS, LOGISTIC and TANH. On int8, each is a table of 256 bytes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tflite

from model.compiler.calls import Call, call
from model.compiler.fixed_point import Multiplier, round_away
from model.compiler.graph import Array, Layer, Pointwise, Tensor
from model.compiler.node import FLOAT_MAX, Node, reads
from model.compiler.operators.reshape import without_batch

RECTIFIERS = {
    "RELU": (0.0, FLOAT_MAX),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
    "LEAKY_RELU": (-FLOAT_MAX, FLOAT_MAX),
    "ABS": (-FLOAT_MAX, FLOAT_MAX),
}
# The int16 logistic is interpolated between this many knots for each unit of its input.
KNOTS_PER_UNIT = 24


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(Pointwise):
    tables: Array
    """One, or one for each index of the last axis. Each is indexed by the input's byte, read as unsigned."""

    @property
    def channels(self) -> int:
        return len(self.tables)

    @property
    def keeps_order(self) -> bool:
        in_order = self.tables[:, byte_values(self.input).argsort()].astype(np.int64)
        return self.input.dtype == self.output.dtype and bool((np.diff(in_order) >= 0).all())

    def results(self, *values: Array) -> Array:
        return np.asarray(self.tables[np.arange(self.channels), values[0] & 0xFF], np.int64)

    def portable(self) -> list[Call]:
        source, target = self.input.span(0, self.input.size), self.output.span(0, self.output.size)
        shape = {"count": source.size, "channels": self.channels}
        return [call("activation", "lookup", source, target, **shape, tables=self.tables.view(np.int8))]


@dataclass(frozen=True, eq=False, kw_only=True)
class Rectifier(Pointwise):
    """On floats: negative values times `slope`, then a clamp."""

    slope: float
    low: float
    high: float

    @property
    def keeps_order(self) -> bool:
        return self.slope >= 0

    def results(self, *values: Array) -> Array:
        return np.where(values[0] < 0, values[0] * np.float32(self.slope), values[0]).clip(
            self.low, self.high
        )

    def portable(self) -> list[Call]:
        fields = {"count": self.input.size, "slope": self.slope, "low": self.low, "high": self.high}
        return [call("activation", "rectifier", self.input, self.output, **fields)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Sigmoid(Pointwise):
    """On floats: gain / (1 + exp(−gain · x)) + 1 − gain, which is logistic for a gain of 1 and tanh for 2."""

    gain: float

    @property
    def keeps_order(self) -> bool:
        return True

    def results(self, *values: Array) -> Array:
        return (logistic if self.gain == 1 else in_float32(np.tanh))(values[0])

    def portable(self) -> list[Call]:
        return [call("activation", "sigmoid", self.input, self.output, count=self.input.size, gain=self.gain)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Rescaling(Pointwise):
    """Between integers: one factor at and above the zero point and one below it, then a clamp."""

    above: Multiplier
    below: Multiplier
    low: float
    high: float

    @property
    def keeps_order(self) -> bool:
        return self.input.dtype == self.output.dtype and bool(self.below.mantissa >= 0)

    def results(self, *values: Array) -> Array:
        steps = values[0].astype(np.int64) - self.input.zero_point
        scaled = np.where(steps >= 0, self.above.apply(steps), self.below.apply(steps))
        return (scaled + self.output.zero_point).clip(int(self.low), int(self.high))

    def portable(self) -> list[Call]:
        sides = {
            name: {"bytes": end.dtype.itemsize, "zero": end.zero_point}
            for name, end in (("from", self.input), ("to", self.output))
        }
        factors = {"above": self.above.fields(), "below": self.below.fields()}
        fields = {"count": self.input.size, "low": self.low, "high": self.high}
        return [call("activation", "requantize", self.input, self.output, **fields, **sides, **factors)]


@dataclass(frozen=True, eq=False, kw_only=True)
class WideSigmoid(Layer):
    """On int16: a table of the logistic function, interpolated. Tanh reads it at twice the input."""

    is_tanh: bool

    def portable(self) -> list[Call]:
        # An input's step, in 512ths of the distance between knots, is factor / 2^shift.
        factor, shift = self.input.scale * 512 * KNOTS_PER_UNIT, 0
        while factor <= 32767 / 2 and shift < 30:
            factor, shift = 2 * factor, shift + 1
        fields = {
            "count": self.input.size,
            "factor": int(factor),
            "shift": shift,
            "is_tanh": int(self.is_tanh),
        }
        return [call("activation", "sigmoid_s16", self.input, self.output, **fields, knots=_logistic_knots())]


def _logistic_knots() -> Array:
    """In 65,536ths. Each is raised by half of what a straight line would miss midway to its neighbours."""
    before, at, after = (
        2**16 / (1 + np.exp(-(np.arange(256) + side) / KNOTS_PER_UNIT)) for side in (-0.5, 0, 0.5)
    )
    knots = np.round(at + (at - (before + after) / 2) / 2)
    return np.append(knots[:-1], 2**16 - 1).astype(np.uint16)


def in_float32(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """LiteRT computes in float32. Rounding a float64 function to that gives the same on every PC."""
    return lambda values: function(values.astype(np.float64)).astype(np.float32)


def logistic(values: Array) -> Array:
    return np.asarray(1 / (1 + in_float32(np.exp)(-values)))


def byte_values(tensor: Tensor) -> Array:
    """The stored value that each of the 256 bytes is."""
    return np.arange(256, dtype=np.uint8).view(tensor.dtype).astype(np.int64)


def levels(tensor: Tensor) -> Array:
    """What each of the 256 bytes stands for, in steps from the zero point."""
    return byte_values(tensor) - tensor.zero_point


def real_levels(tensor: Tensor) -> Array:
    return np.asarray(np.float32(tensor.scale) * levels(tensor).astype(np.float32))


def add_elementwise(node: Node, kind: Callable[..., Layer], **fields: object) -> Tensor:
    """A layer that makes each output from the input at the same index."""
    source, output = node.inputs[0], node.output(node.inputs[0].shape)
    layer = kind(origin=node.origin, inputs=(without_batch(source),), output=without_batch(output), **fields)
    if source.is_constant and isinstance(layer, Pointwise):
        with np.errstate(all="ignore"):
            values = layer.results(source.values if source.is_float else source.values.astype(np.int64))
        return Tensor.constant(np.nan_to_num(values).astype(output.dtype), output.scale, output.zero_point)
    node.add(layer)
    return output


def add_lookup(node: Node, steps: Array) -> Tensor:
    """`steps` is the result for each of `levels`, in steps from the output's zero point."""
    output = node.declared
    table = (steps + output.zero_point).clip(*output.extremes).astype(output.dtype)
    return add_elementwise(node, Lookup, tables=table[None])


def add_sampled(node: Node, function: Callable[[Array], Array]) -> Tensor:
    """A table of a float32 function."""
    with np.errstate(all="ignore"):
        steps = function(real_levels(node.inputs[0])) * (1 / np.float32(node.declared.scale))
    return add_lookup(node, round_away(np.nan_to_num(steps)))


def add_rescaling(node: Node, above: Multiplier, below: Multiplier, limits: tuple[float, float]) -> Tensor:
    return add_elementwise(node, Rescaling, above=above, below=below, low=limits[0], high=limits[1])


@reads(*RECTIFIERS)
def read_rectifier(node: Node) -> Tensor:
    (source,), operator = node.inputs, node.origin.operator
    node.require_one_type(source)
    slope = -1.0 if operator == "ABS" else 1.0
    if operator == "LEAKY_RELU":
        slope = node.options(tflite.LeakyReluOptions).Alpha()
    low, high = node.stored_limits(RECTIFIERS[operator])
    if source.is_float:
        return add_elementwise(node, Rectifier, slope=slope, low=low, high=high)
    above, below = (Multiplier.of(source.scale * gain / node.declared.scale) for gain in (1, slope))
    return add_rescaling(node, above, below, (low, high))


@reads("LOGISTIC", "TANH")
def read_sigmoid(node: Node) -> Tensor:
    (source,), is_tanh = node.inputs, node.origin.operator == "TANH"
    node.require_one_type(source)
    if source.is_float:
        return add_elementwise(node, Sigmoid, gain=2.0 if is_tanh else 1.0)
    if source.is_int8:
        return add_sampled(node, in_float32(np.tanh) if is_tanh else logistic)
    if source.scale > 1:
        node.refuse("its input's scale is too large")
    return add_elementwise(node, WideSigmoid, is_tanh=is_tanh)
