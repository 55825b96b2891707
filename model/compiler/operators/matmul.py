"""BATCH_MATMUL. By one constant matrix, it is a dense layer that rounds twice."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from model.compiler.calls import Call, call
from model.compiler.fixed_point import INT32_MAX, Multiplier
from model.compiler.graph import Axis, Layer, Shape, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.convolution import add_weighted
from model.compiler.operators.dense import dense_layer
from model.compiler.operators.rearrange import gathered, strides_of


@dataclass(frozen=True, eq=False, kw_only=True)
class Product(Layer):
    """Batch × rows × depth and batch × columns × depth make batch × rows × columns."""

    @property
    def macs(self) -> int:
        return self.output.size * self.input.shape[2]

    @property
    def multiplier(self) -> Multiplier:
        return Multiplier.of(_factor(self.inputs[0], self.inputs[1], self.output))

    def along_rows(self) -> Axis | None:
        return None

    def portable(self) -> list[Call]:
        fields: dict[str, Any] = dict(zip(("batch", "rows", "columns"), self.output.shape, strict=True))
        fields["depth"] = self.input.shape[2]
        if not self.output.is_float:
            zeros = (tensor.zero_point for tensor in (*self.inputs, self.output))
            fields |= dict(zip(("first_zero", "second_zero", "result_zero"), zeros, strict=True))
            fields["factor"] = self.multiplier.fields()
        return [call("product", f"product_{self.output.suffix}", *self.inputs, self.output, **fields)]


def _factor(first: Tensor, second: Tensor, output: Tensor) -> float:
    return first.scale * second.scale / output.scale if output.scale else 1.0


def _matrices(node: Node, source: Tensor, batch: Shape, turns: bool) -> Tensor:
    """One for each index of the batch, with the axis that is summed over last."""
    source = source.reshaped(*(1,) * (len(batch) + 2 - len(source.shape)), *source.shape)
    strides = [stride * (length > 1) for length, stride in zip(source.shape, strides_of(source), strict=True)]
    order = slice(None, -3, -1) if turns else slice(-2, None)
    shape = source.shape[order]
    return gathered(node, source, 0, (*batch, *shape), (*strides[:-2], *strides[order])).reshaped(-1, *shape)


@reads("BATCH_MATMUL")
def read_matmul(node: Node) -> Tensor:
    (first, second), options = node.inputs, node.options(tflite.BatchMatMulOptions)
    node.require_one_type(first, second)
    if node.scales[1].size > 1:
        node.refuse("its second input has a scale for each channel")
    batch = np.broadcast_shapes(first.shape[:-2], second.shape[:-2])
    is_dense = second.is_constant and math.prod(second.shape[:-2]) == 1 and not second.zero_point
    is_dense &= second.dtype != np.int16
    first = _matrices(node, first, batch, options.AdjX())
    second = _matrices(node, second, second.shape[:-2] if is_dense else batch, not options.AdjY())
    (count, rows, depth), columns = first.shape, second.shape[1]
    if second.shape[2] != depth:
        node.refuse(f"it multiplies rows of {depth} by columns of {second.shape[2]}")
    output = node.output((count, rows, columns))
    if is_dense:
        low, high = node.limits(tflite.ActivationFunctionType.NONE)
        bias = np.zeros(columns, np.float32 if output.is_float else np.int64)
        fields = {
            "bias": bias,
            "factors": np.full(columns, _factor(first, second, output)),
            "low": low,
            "high": high,
        }
        add_weighted(node, dense_layer(node.origin, first, output, second.values[0], **fields))
    else:
        layer = Product(origin=node.origin, inputs=(first, second), output=output)
        exponent = max(int(layer.multiplier.exponent), 0)
        if (depth * 255**2 << exponent > INT32_MAX) if output.is_int8 else exponent > 7:
            node.refuse("its sums can overflow")
        node.add(layer)
    return output.reshaped(*batch, rows, columns)
