"""PAD and PADV2."""

from dataclasses import dataclass, replace

import numpy as np

from model.compiler.graph import Array, Axis, Shape, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.rearrange import FILL_RUN, Movement, Transfer, strides_of
from model.compiler.operators.reshape import leading_ones, relabelled


@dataclass(frozen=True, eq=False, kw_only=True)
class Pad(Movement):
    before: Shape
    value: float

    def along_rows(self) -> Axis | None:
        return None if self.output.shape[0] > self.input.shape[0] else Axis()

    def transfers(self) -> list[Transfer]:
        """Fill the output from a short constant, then copy the input into its middle."""
        output, strides = self.output, strides_of(self.output)
        run = int(np.gcd(output.size, FILL_RUN))
        filler = Tensor.constant(np.full(run, self.value, output.dtype))
        middle = replace(output, offset=output.offset + int(np.dot(self.before, strides)))
        return [
            Transfer(filler, output, [(output.size // run, 0, filler.nbytes)], filler.nbytes),
            Transfer.of(self.input, middle, self.input.shape, strides_of(self.input), strides),
        ]


def padded(node: Node, source: Tensor, amounts: Array, value: float) -> Tensor:
    """`amounts` holds (before, after) for each axis."""
    if amounts.shape != (len(source.shape), 2) or amounts.min() < 0:
        node.refuse(f"it cannot pad the shape {source.shape} by {amounts.tolist()}")
    if not amounts.any():
        return source
    output = source.like((amounts.sum(axis=1) + source.shape).tolist())
    batch = leading_ones(output)
    layer = Pad(
        origin=node.origin,
        inputs=(source.reshaped(*source.shape[batch:]),),
        output=output.reshaped(*output.shape[batch:]),
        before=tuple(amounts[batch:, 0].tolist()),
        value=value,
    )
    node.add(layer)
    return output


@reads("PAD", "PADV2")
def read_pad(node: Node) -> Tensor:
    value = node.constant(2, "value").item() if len(node.inputs) > 2 else node.declared.zero_point
    return relabelled(node, padded(node, node.inputs[0], node.constant(1, "amounts"), value))
