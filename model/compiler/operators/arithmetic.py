"""ADD, SUB and MUL, with broadcasting."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from model.compiler.calls import Call, Fields, call
from model.compiler.fixed_point import INT32_MAX, Multiplier
from model.compiler.graph import Array, Pointwise, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.rearrange import merge_loops, strides_of
from model.compiler.operators.reshape import leading_ones

MAX_LOOPS = 4
HEADROOM_BITS, WIDE_HEADROOM_BITS = 20, 15
OPTIONS = {"ADD": tflite.AddOptions, "SUB": tflite.SubOptions, "MUL": tflite.MulOptions}


@dataclass(frozen=True, eq=False, kw_only=True)
class Binary(Pointwise):
    """Both inputs have the output's rank."""

    operation: str
    low: float
    high: float

    @property
    def constant(self) -> Tensor | None:
        """An operand that is one constant, or one for each channel, if the other has the output's shape."""
        source, constant = sorted(self.inputs, key=lambda tensor: tensor.is_constant)
        by_channel = constant.is_constant and constant.size == constant.shape[-1]
        return (
            constant if by_channel and not source.is_constant and source.shape == self.output.shape else None
        )

    def slides_over(self, tensor: Tensor) -> bool:
        return tensor.shape[0] == self.output.shape[0]

    def loops(self) -> list[tuple[int, ...]]:
        """(count, first input's stride, second input's stride), in elements, outermost first."""
        strides = [
            [
                stride // tensor.dtype.itemsize * (length > 1)
                for length, stride in zip(tensor.shape, strides_of(tensor), strict=True)
            ]
            for tensor in self.inputs
        ]
        return merge_loops(self.output.shape, *strides) or [(1, 1, 1)]

    def loop_fields(self) -> Fields:
        loops = self.loops()
        count, first, second = zip(*[(1, 0, 0)] * (MAX_LOOPS - len(loops)), *loops, strict=True)
        return {"count": count, "first_stride": first, "second_stride": second}

    def multipliers(self) -> tuple[Multiplier, Multiplier, Multiplier]:
        """For each input and for the result."""
        raise NotImplementedError

    def scaling_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, tensor, factor in zip(
            ("first", "second", "result"), (*self.inputs, self.output), self.multipliers(), strict=True
        ):
            fields |= {f"{name}_zero": tensor.zero_point, f"{name}_factor": factor.fields()}
        return fields

    def steps(self, *values: Array) -> list[Array]:
        """Stored inputs, counted from their zero points."""
        return [
            each.astype(np.int64) - tensor.zero_point
            for each, tensor in zip(values, self.inputs, strict=True)
        ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Arithmetic(Binary):
    only_shifts: bool = False
    """An int16 sum whose scales are powers of two."""

    @property
    def keeps_order(self) -> bool:
        if not (constant := self.constant):
            return False
        if self.operation == "MUL":
            return bool((constant.values >= constant.zero_point).all())
        return self.operation == "ADD" or constant is self.inputs[1]

    @property
    def headroom_bits(self) -> int:
        return 0 if self.only_shifts else HEADROOM_BITS if self.output.is_int8 else WIDE_HEADROOM_BITS

    def multipliers(self) -> tuple[Multiplier, Multiplier, Multiplier]:
        """For each input and for the result. A sum is taken at a common scale, with more bits."""
        first, second, result = (tensor.scale for tensor in (*self.inputs, self.output))
        if self.operation == "MUL":
            return Multiplier.of(0), Multiplier.of(0), Multiplier.of(first * second / result)
        common = 2 * max(first, second)
        factors = [first / common, second / common, common / (2**self.headroom_bits * result)]
        if self.only_shifts:
            # A mantissa just under 1 leaves the rounding to the shift.
            factors = [
                2.0 ** round(math.log2(scale / result)) * INT32_MAX / 2**31
                for scale in (first, second, result)
            ]
        return Multiplier.of(factors[0]), Multiplier.of(factors[1]), Multiplier.of(factors[2])

    @property
    def sign(self) -> int:
        return -1 if self.operation == "SUB" else 1

    def results(self, *values: Array) -> Array:
        if self.output.is_float:
            a, b = values
            return np.asarray(a * b if self.operation == "MUL" else a + self.sign * b).clip(
                self.low, self.high
            )
        (*factors, result_factor), (a, b) = self.multipliers(), self.steps(*values)
        if self.operation == "MUL":
            steps = result_factor.apply(a * b)
        else:
            a, b = factors[0].apply(a << self.headroom_bits), factors[1].apply(b << self.headroom_bits)
            steps = result_factor.apply(a + self.sign * b)
        return np.asarray(steps + self.output.zero_point).clip(int(self.low), int(self.high))

    def portable(self) -> list[Call]:
        fields: dict[str, Any] = {"loops": self.loop_fields(), "low": self.low, "high": self.high}
        fields["operation"] = list(OPTIONS).index(self.operation)
        if not self.output.is_float:
            fields |= {"headroom": 1 << self.headroom_bits, **self.scaling_fields()}
        return [call("arithmetic", f"arithmetic_{self.output.suffix}", *self.inputs, self.output, **fields)]


def add_binary(node: Node, kind: type[Binary], activation: int = 0, **fields: Any) -> tuple[Binary, Tensor]:
    """The layer, and its output as the next operator sees it."""
    node.require_one_type(*node.inputs)
    output = node.output(np.broadcast_shapes(*(tensor.shape for tensor in node.inputs)))
    rank = max(len(output.shape), 1)
    tensors = [t.reshaped(*(1,) * (rank - len(t.shape)), *t.shape) for t in (*node.inputs, output)]
    first, second, result = (t.reshaped(*t.shape[leading_ones(*tensors) :]) for t in tensors)
    low, high = node.limits(activation)
    fields.setdefault("operation", node.origin.operator)
    layer = kind(origin=node.origin, inputs=(first, second), output=result, low=low, high=high, **fields)
    if len(layer.loops()) > MAX_LOOPS:
        node.refuse(f"it broadcasts over more than {MAX_LOOPS} axes")
    node.add(layer)
    return layer, output


@reads(*OPTIONS)
def read_arithmetic(node: Node) -> Tensor:
    operation, options = node.origin.operator, node.options(OPTIONS[node.origin.operator])
    is_wide = node.declared.dtype == np.int16
    scales = np.array([tensor.scale or 1 for tensor in (*node.inputs, node.declared)])
    only_shifts = bool(
        is_wide
        and operation != "MUL"
        and node.raw_options
        and options.PotScaleInt16()
        and (abs(np.log2(scales) - np.log2(scales).round()) < 1e-3).all()
    )
    layer, output = add_binary(node, Arithmetic, options.FusedActivationFunction(), only_shifts=only_shifts)
    most_exponent = 14 if operation == "MUL" else 0
    if not output.is_float and max(each.exponent for each in layer.multipliers()) > most_exponent:
        node.refuse("its output's scale is too small for its inputs")
    return output
