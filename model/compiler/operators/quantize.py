"""QUANTIZE and DEQUANTIZE."""

from dataclasses import dataclass, replace

import numpy as np

from model.compiler.calls import Call, call
from model.compiler.fixed_point import Multiplier, round_away
from model.compiler.graph import Array, Pointwise, Tensor
from model.compiler.node import QUANTISE_HINT, Node, reads
from model.compiler.operators.activation import add_elementwise, add_rescaling

INTEGER_TYPES = ("int8", "uint8", "int16")


@dataclass(frozen=True, eq=False, kw_only=True)
class Conversion(Pointwise):
    """Between float32 and integers, in either direction."""

    def results(self, *values: Array) -> Array:
        if not self.input.is_float:
            return np.asarray(
                np.float32(self.input.scale) * (values[0] - self.input.zero_point).astype(np.float32)
            )
        steps = round_away(np.nan_to_num(values[0] / np.float32(self.output.scale), nan=-np.inf))
        return (steps + self.output.zero_point).clip(*self.output.extremes)

    def portable(self) -> list[Call]:
        name, stored = ("quantize", self.output) if self.input.is_float else ("dequantize", self.input)
        fields = {"count": stored.size, "scale": stored.scale, "zero": stored.zero_point}
        if stored.dtype == np.int16:
            return [call("quantize", f"{name}_s16", self.input, self.output, **fields)]
        tensors = (
            t if t.is_float else replace(t, dtype=np.dtype(np.uint8)) for t in (self.input, self.output)
        )
        return [call("quantize", name, *tensors, lowest=stored.extremes[0], **fields)]


@reads("QUANTIZE", "DEQUANTIZE")
def read_conversion(node: Node) -> Tensor:
    (source,), declared = node.inputs, node.declared
    if source.is_constant and source.dtype == np.float16:
        return Tensor.constant(source.values.astype(np.float32))
    stored = [tensor for tensor in (source, declared) if tensor.dtype != np.float32]
    names = {tensor.dtype.name for tensor in stored}
    if (
        not names
        or names - set(INTEGER_TYPES)
        or names == {"uint8", "int16"}
        or not all(t.scale for t in stored)
    ):
        node.refuse(f"it turns {source.dtype} into {declared.dtype}", QUANTISE_HINT)
    if node.scales[0].size > 1:
        if not source.is_constant or source.zero_point or not declared.is_float:
            node.refuse("its input has a scale for each channel")
        return Tensor.constant((source.values * node.scales[0]).astype(np.float32))
    if len(stored) == 2:
        factor = Multiplier.of(source.scale / declared.scale)
        return add_rescaling(node, factor, factor, declared.extremes)
    return add_elementwise(node, Conversion)


@reads("CAST")
def read_cast(node: Node) -> Tensor:
    (source,) = node.inputs
    if source.dtype == node.declared.dtype:
        return source
    if source.dtype.name not in INTEGER_TYPES or node.declared.dtype != np.float32:
        node.refuse(f"it turns {source.dtype} into {node.declared.dtype}", QUANTISE_HINT)
    node.slots = [replace(source, scale=1.0, zero_point=0)]
    return add_elementwise(node, Conversion)
