"""SOFTMAX and LOG_SOFTMAX, over the last axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from model.compiler.calls import Call, call
from model.compiler.fixed_point import INT32_MAX, Multiplier, exp_of_negative, high_product, round_away
from model.compiler.graph import Array, Layer, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.functions import knots

FRACTION_BITS = 26


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(Layer):
    beta: float

    def logits(self) -> Array:
        """−beta · scale · d in Q5.26 for each distance d below the maximum, up to the last that counts."""
        fraction, exponent = math.frexp(min(self.beta * self.input.scale * 2**FRACTION_BITS, INT32_MAX))
        distances = np.arange(min((31 << FRACTION_BITS) >> exponent, 255) + 1)
        return high_product(-distances << exponent, round_away(fraction * 2**31))

    def exponentials(self) -> Array:
        return exp_of_negative(self.logits(), FRACTION_BITS).astype(np.int32)

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"rows": self.input.shape[0], "classes": self.input.shape[1]}
        if self.input.is_float:
            return fields | {"beta": self.beta}
        if self.input.is_int8:
            table = self.exponentials()
            return fields | {"exponentials": table, "entries": len(table)}
        span = 2**16 - 1
        factor = Multiplier.of(float(np.float32(self.input.scale) * np.float32(self.beta)) / (10 / span))
        return fields | {
            "factor": factor.fields(),
            "exponentials": knots(np.exp, -10.0, 0.0, 2.0),
            "reciprocals": knots(lambda x: 1 / (1 + x), 0.0, 1.0, 2.0),
        }

    def portable(self) -> list[Call]:
        return [call("softmax", f"softmax_{self.input.suffix}", self.input, self.output, **self.fields())]


@dataclass(frozen=True, eq=False, kw_only=True)
class LogSoftmax(Layer):
    def portable(self) -> list[Call]:
        softmax = Softmax(origin=self.origin, inputs=self.inputs, output=self.output, beta=1.0)
        fields = softmax.fields()
        if self.input.is_int8:
            factor = Multiplier.of(min(self.input.scale * 2**FRACTION_BITS, INT32_MAX >> 1))
            fields = {"softmax": fields, "factor": factor.fields()}
        return [call("log_softmax", f"log_softmax_{self.input.suffix}", self.input, self.output, **fields)]


def _require_output(node: Node, scale: float, zero_point: int) -> None:
    output = node.declared
    if not output.is_float and (output.zero_point != zero_point or abs(output.scale / scale - 1) > 1e-3):
        node.refuse(f"its output must have the scale 1/{1 / scale:.0f} and the zero point {zero_point}")


def _add_rows(node: Node, kind: Callable[..., Layer], **fields: float) -> Tensor:
    (source,) = node.inputs
    if not fields.get("beta", 1) * (source.scale or 1) * 2**FRACTION_BITS > 1:
        node.refuse("its beta or its input's scale is too small")
    output, classes = node.output(source.shape), source.shape[-1]
    views = source.reshaped(-1, classes), output.reshaped(-1, classes)
    node.add(kind(origin=node.origin, inputs=views[:1], output=views[1], **fields))
    return output


@reads("SOFTMAX")
def read_softmax(node: Node) -> Tensor:
    node.require_one_type(*node.inputs)
    _require_output(node, *((1 / 256, -128) if node.declared.is_int8 else (1 / 32768, 0)))
    return _add_rows(node, Softmax, beta=node.options(tflite.SoftmaxOptions).Beta())


@reads("LOG_SOFTMAX")
def read_log_softmax(node: Node) -> Tensor:
    node.require_one_type(*node.inputs, among=("int8", "float32"))
    _require_output(node, 1 / 16, 127)
    if node.declared.is_int8 and node.inputs[0].shape[-1] >= 1 << 12:
        node.refuse("its sum can overflow 32 bits")
    return _add_rows(node, LogSoftmax)
