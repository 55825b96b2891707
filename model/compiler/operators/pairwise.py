"""MINIMUM, MAXIMUM, SQUARED_DIFFERENCE, PRELU and DIV, with broadcasting."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from model.compiler.calls import Call, call
from model.compiler.fixed_point import INT32_MAX, Multiplier, high_product, reciprocal
from model.compiler.graph import Array, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.arithmetic import Binary, add_binary

# In the order of the portable kernel's enum.
OPERATIONS = ("MINIMUM", "MAXIMUM", "SQUARED_DIFFERENCE", "PRELU", "DIV")
SELECTION_STEPS = ("GREATER", "WHERE", "WHERE_NOT")
DIFFERENCE_HEADROOM_BITS, COMPARISON_HEADROOM_BITS = 7, 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Pairwise(Binary):
    @property
    def headroom_bits(self) -> int:
        if self.operation == "GREATER":
            return COMPARISON_HEADROOM_BITS
        return DIFFERENCE_HEADROOM_BITS * self.output.is_int8

    def multipliers(self) -> tuple[Multiplier, Multiplier, Multiplier]:
        """A PRELU's first two are for positive inputs, and for negative ones times their slope."""
        first, second, result = (tensor.scale for tensor in (*self.inputs, self.output))
        unused = Multiplier.of(0)
        match self.operation:
            case "SQUARED_DIFFERENCE":
                common = 2 * max(first, second)
                square = Multiplier.of(common**2 / (4**self.headroom_bits * result))
                return Multiplier.of(first / common), Multiplier.of(second / common), square
            case "PRELU":
                return Multiplier.of(first / result), Multiplier.of(first * second / result), unused
            case "GREATER":
                return Multiplier.of(first), Multiplier.of(second), unused
            case "DIV":
                return unused, unused, Multiplier.of(first / (second * result))
        return unused, unused, unused

    def results(self, *values: Array) -> Array:
        if self.operation in ("MINIMUM", "MAXIMUM"):
            return np.asarray((np.minimum if self.operation == "MINIMUM" else np.maximum)(*values))
        if self.operation in ("WHERE", "WHERE_NOT"):
            is_chosen = (values[0] != 0) == (self.operation == "WHERE")
            return np.where(is_chosen, values[1], np.array(self.low, values[1].dtype))
        if self.output.is_float:
            a, b = values
            floats = {
                "SQUARED_DIFFERENCE": np.square(a - b),
                "PRELU": np.where(a < 0, a * b, a),
                "DIV": a / b,
                "GREATER": (a > b).astype(np.float32),
            }
            return np.asarray(floats[self.operation]).clip(self.low, self.high)
        (first, second, result), (a, b) = self.multipliers(), self.steps(*values)
        if self.operation == "GREATER":
            return np.asarray(
                first.apply(a << self.headroom_bits) > second.apply(b << self.headroom_bits), np.int64
            )
        if self.operation == "PRELU":
            steps = np.where(a >= 0, first.apply(a), second.apply(a * b))
        elif self.operation == "DIV":
            steps = _quotients(a, b, result)
        else:
            steps = result.apply(
                (first.apply(a << self.headroom_bits) - second.apply(b << self.headroom_bits)) ** 2
            )
        return (steps + self.output.zero_point).clip(int(self.low), int(self.high))

    def portable(self) -> list[Call]:
        fields: dict[str, Any] = {"loops": self.loop_fields(), "low": self.low, "high": self.high}
        fields["operation"] = (*OPERATIONS, *SELECTION_STEPS).index(self.operation)
        if not self.output.is_float:
            fields |= {"headroom": 1 << self.headroom_bits, **self.scaling_fields()}
        return [call("pairwise", f"pairwise_{self.output.suffix}", *self.inputs, self.output, **fields)]


def _quotients(a: Array, b: Array, factor: Multiplier) -> Array:
    """a times the reciprocal of b, both first raised to fill 32 bits. A divisor of 0 counts as 1."""
    a, b = np.where(b < 0, -a, a), np.maximum(np.abs(b), 1)
    a_bits, b_bits = (np.frexp(each)[1].astype(np.int64) for each in (np.where(a < 0, ~a, a), b))
    inverse = np.minimum(2 * reciprocal(b << (31 - b_bits)), INT32_MAX)
    exponent = (factor.exponent - (b_bits - 1) - (31 - a_bits)).clip(-40, 0)
    return Multiplier(factor.mantissa, exponent).apply(high_product(a << (31 - a_bits), inverse))


@reads(*OPERATIONS)
def read_pairwise(node: Node) -> Tensor:
    first, second = node.inputs
    if first.dtype == np.int16 and second.is_int8 and second.is_constant:
        steps = second.values.astype(np.int16) - second.zero_point
        node.slots = [first, Tensor.constant(steps, second.scale)]
    is_quotient = node.origin.operator == "DIV"
    activation = node.options(tflite.DivOptions).FusedActivationFunction() if is_quotient else 0
    layer, output = add_binary(node, Pairwise, activation)
    if not output.is_float and not is_quotient and max(each.exponent for each in layer.multipliers()) > 14:
        node.refuse("its output's scale is too small for its inputs")
    return output
