"""L2_NORMALIZATION over the last axis."""

from dataclasses import dataclass

import tflite

from model.compiler.calls import Call, call
from model.compiler.graph import Layer, Tensor
from model.compiler.node import Node, reads

# The squares of this many int8 values sum to less than 2^29.
MOST_CHANNELS = 8192


@dataclass(frozen=True, eq=False, kw_only=True)
class Normalization(Layer):
    def portable(self) -> list[Call]:
        rows, channels = self.input.shape
        fields = {"rows": rows, "channels": channels, "zero": self.input.zero_point}
        return [call("normalize", f"normalize_{self.input.suffix}", self.input, self.output, **fields)]


@reads("L2_NORMALIZATION")
def read_normalization(node: Node) -> Tensor:
    (source,) = node.inputs
    node.require_one_type(source, among=("int8", "float32"))
    output, channels = node.output(source.shape), source.shape[-1]
    if node.options(tflite.L2NormOptions).FusedActivationFunction():
        node.refuse("it has a fused activation")
    if source.is_int8 and ((output.scale, output.zero_point) != (1 / 128, 0) or channels > MOST_CHANNELS):
        node.refuse(
            f"it needs at most {MOST_CHANNELS} channels, and an output of scale 1/128 and zero point 0"
        )
    views = source.reshaped(-1, channels), output.reshaped(-1, channels)
    node.add(Normalization(origin=node.origin, inputs=views[:1], output=views[1]))
    return output
