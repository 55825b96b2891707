"""MEAN, SUM and REDUCE_MAX."""

import math
from dataclasses import dataclass

import numpy as np
import tflite

from model.compiler.calls import Call, call
from model.compiler.fixed_point import Multiplier
from model.compiler.graph import Axis, Layer, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.pool import Pool
from model.compiler.operators.rearrange import transposed


@dataclass(frozen=True, eq=False, kw_only=True)
class Mean(Layer):
    """From rows × count × channels to rows × 1 × channels."""

    divisor: int
    """The count, or 1 for a sum."""

    @property
    def multiplier(self) -> Multiplier:
        """LiteRT divides the mantissa by the count, after raising it as far as it safely can."""
        scale, count = Multiplier.of(self.input.scale / self.output.scale), self.divisor
        raised = min(count.bit_length() - 1, 31 + int(scale.exponent))
        return Multiplier((scale.mantissa << raised) // count, scale.exponent - raised)

    def portable(self) -> list[Call]:
        rows, count, channels = self.input.shape
        shape = {"rows": rows, "count": count, "channels": channels}
        if self.input.is_float:
            return [call("mean", "mean_f32", self.input, self.output, **shape, divisor=float(self.divisor))]
        zeros = {"input_zero": self.input.zero_point, "output_zero": self.output.zero_point}
        return [
            call(
                "mean",
                f"mean_{self.input.suffix}",
                self.input,
                self.output,
                **shape,
                **zeros,
                factor=self.multiplier.fields(),
            )
        ]


@reads("MEAN", "SUM", "REDUCE_MAX")
def read_reduction(node: Node) -> Tensor:
    source = node.inputs[0]
    node.require_one_type(source)
    shape = source.shape
    axes = sorted({axis % len(shape) for axis in node.constant(1, "axes").ravel().tolist()})
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    last = max((axis for axis in axes if shape[axis] > 1), default=len(shape))
    outer, inner = [axis for axis in kept if axis < last], [axis for axis in kept if axis > last]
    rows, count, channels = (math.prod(shape[axis] for axis in group) for group in (outer, axes, inner))
    source = transposed(node, source, outer + axes + inner).reshaped(rows, count, channels)
    output = node.output((rows, 1, channels))
    if node.origin.operator != "REDUCE_MAX":
        divisor = count if node.origin.operator == "MEAN" else 1
        if not source.is_float and count * (source.extremes[1] + 1 + abs(source.zero_point)) > 2**31:
            node.refuse("its sum can overflow 32 bits")
        node.add(Mean(origin=node.origin, inputs=(source,), output=output, divisor=divisor))
    else:
        if not np.isclose(source.scale, output.scale) or source.zero_point != output.zero_point:
            node.refuse("its input and output differ in quantisation")
        low, high = node.limits(tflite.ActivationFunctionType.NONE)
        window = {"rows": Axis(), "columns": Axis(count)}
        node.add(
            Pool(
                origin=node.origin,
                inputs=(source,),
                output=output,
                low=low,
                high=high,
                averages=False,
                **window,
            )
        )
    if node.options(tflite.ReducerOptions).KeepDims():
        return output.reshaped(*(1 if axis in axes else length for axis, length in enumerate(shape)))
    return output.reshaped(*(shape[axis] for axis in kept))
