"""ELU, GELU, HARD_SWISH, EXP, LOG, SQRT, RSQRT, SQUARE and NEG.

On int8 each is a table of 256 bytes, and on int16 most are a curve through 513 knots.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tflite

from model.compiler.calls import Call, call
from model.compiler.fixed_point import Multiplier, high_product, inverse_square_root, round_away, shift_right
from model.compiler.graph import Array, Layer, Pointwise, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.activation import (
    add_elementwise,
    add_lookup,
    add_sampled,
    byte_values,
    in_float32,
    levels,
    real_levels,
)

SEGMENTS = 512
INT16_LIMITS = (-(2**15), 2**15 - 1)

_erfc, _tanh = in_float32(np.vectorize(math.erfc)), in_float32(np.tanh)
# On float32, step by step as LiteRT does them, and in the order of the portable kernel's enum.
FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "ELU": lambda x: np.where(x < 0, in_float32(np.expm1)(x), x),
    "GELU": lambda x: 0.5 * x * _erfc(x * -math.sqrt(0.5)),
    "GELU_BY_TANH": lambda x: 0.5 * x * (1 + _tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))),
    "HARD_SWISH": lambda x: x * (x + 3).clip(0, 6) / 6,
    "EXP": in_float32(np.exp),
    "LOG": in_float32(np.log),
    "SQRT": np.sqrt,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SQUARE": np.square,
    "NEG": np.negative,
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Function(Pointwise):
    """On floats."""

    name: str

    def results(self, *values: Array) -> Array:
        return FUNCTIONS[self.name](values[0])

    def portable(self) -> list[Call]:
        fields = {"count": self.input.size, "function": list(FUNCTIONS).index(self.name)}
        return [call("functions", "function_f32", self.input, self.output, **fields)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Curve(Layer):
    """On int16: straight lines between evenly spaced knots."""

    knots: Array

    def portable(self) -> list[Call]:
        return [
            call("functions", "curve_s16", self.input, self.output, count=self.input.size, knots=self.knots)
        ]


def knots(function: Callable[[Array], Array], first: float, last: float, output_span: float) -> Array:
    """Each is moved by half of what the line to the next would miss midway. `first` sets the precision."""
    step, gain = (last - first) / SEGMENTS, 2**16 / output_span
    places = first + np.arange(SEGMENTS + 1, dtype=np.result_type(step)) * step
    with np.errstate(all="ignore"):
        at, midway, end = (
            np.nan_to_num(function(x) * gain).clip(-(2**40), 2**40)
            for x in (places, places[:-1] + step / 2, np.array([last]))
        )
    rounded = round_away(at[:-1])
    error = round_away((at[1:] + rounded.astype(at.dtype)) / 2) - round_away(midway)
    return np.append(rounded - round_away(error / 2), round_away(end)).clip(*INT16_LIMITS).astype(np.int16)


def _hard_swish(source: Tensor, output: Tensor) -> Array:
    """LiteRT works in 16 bits: x times a ramp from 0 at −3 to 1 at 3, each from x with 7 more bits."""
    fine_scale, x = source.scale / 128, levels(source) << 7
    gain, slope = (
        Multiplier.of(np.float32(fine_scale) / np.float32(scale)) for scale in (output.scale, 3 / 32768)
    )
    if gain.exponent > 0:
        raise ValueError("its output's scale is too small for its input")
    ramp = (x << max(int(slope.exponent) - 1, 0)).clip(*INT16_LIMITS)
    ramp = high_product(ramp, slope.short_mantissa, 15)
    ramp = (2 * ramp).clip(*INT16_LIMITS) if slope.exponent > 0 else shift_right(ramp, -slope.exponent)
    product = ((ramp + 2**15) >> 1) * high_product(x, gain.short_mantissa, 15)
    return shift_right(np.trunc(product / 2**15), -gain.exponent)


def _inverse_square_roots(source: Tensor, output: Tensor) -> Array:
    """LiteRT takes the root of the integer, to 20 bits, and then rescales it."""
    gain = Multiplier.of(1 / float(np.sqrt(np.float32(source.scale)) * np.float32(output.scale)))
    roots = [inverse_square_root(int(level)) for level in levels(source)]
    wide = [Multiplier(root.mantissa, root.exponent + 20).apply(1) for root in roots]
    return np.where(levels(source) > 0, Multiplier(gain.mantissa, gain.exponent - 20).apply(wide), 255)


def _square_roots(source: Tensor, output: Tensor) -> Array:
    """LiteRT truncates them."""
    return (
        np.asarray(np.sqrt(real_levels(source).clip(0)) / np.float32(output.scale)).clip(max=255).astype(int)
    )


def _negatives(source: Tensor, output: Tensor) -> Array:
    """LiteRT negates the stored byte, whatever the zero points."""
    return np.asarray((-byte_values(source)).astype(np.int8).astype(int) - output.zero_point)


INT8_STEPS = {
    "HARD_SWISH": _hard_swish,
    "RSQRT": _inverse_square_roots,
    "SQRT": _square_roots,
    "NEG": _negatives,
}
INT16_CURVES = ("GELU", "GELU_BY_TANH", "EXP", "LOG", "RSQRT")


@reads(*(name for name in FUNCTIONS if name != "GELU_BY_TANH"))
def read_function(node: Node) -> Tensor:
    (source,), name, output = node.inputs, node.origin.operator, node.declared
    if name == "GELU" and node.options(tflite.GeluOptions).Approximate():
        name = "GELU_BY_TANH"
    node.require_one_type(source, among=("float32", "int8", *["int16"] * (name in INT16_CURVES)))
    if source.is_float:
        return add_elementwise(node, Function, name=name)
    if source.is_int8 and name in INT8_STEPS:
        return add_lookup(node, INT8_STEPS[name](source, output))
    lowest, highest = (np.float32(output.scale) * (end - output.zero_point) for end in output.extremes)

    def function(x: Array) -> Array:
        undefined = {"LOG": lowest, "RSQRT": highest}.get(name)
        return FUNCTIONS[name](x) if undefined is None else np.where(x > 0, FUNCTIONS[name](x), undefined)

    if source.is_int8:
        return add_sampled(node, function)
    first, last = (np.float32(source.scale) * end for end in source.extremes)
    return add_elementwise(node, Curve, knots=knots(function, first, last, highest - lowest))  # type: ignore[arg-type]
