"""CONCATENATION and PACK."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import tflite

from model.compiler.graph import Axis, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.rearrange import Movement, Transfer, strides_of


@dataclass(frozen=True, eq=False, kw_only=True)
class Concatenation(Movement):
    """Each row of the output is the same row of every input, end to end."""

    def along_rows(self) -> Axis | None:
        return Axis() if self.output.shape[0] > 1 else None

    def transfers(self) -> list[Transfer]:
        transfers, target = [], self.output
        for part in self.inputs:
            transfers.append(Transfer.of(part, target, part.shape, strides_of(part), strides_of(self.output)))
            target = replace(target, offset=target.offset + part.row_bytes)
        return transfers


def concatenated(node: Node, parts: Sequence[Tensor], axis: int) -> Tensor:
    first, declared = parts[0], node.declared
    axis %= len(first.shape)
    for part in parts:
        if (part.dtype, part.scale, part.zero_point) != (declared.dtype, declared.scale, declared.zero_point):
            node.refuse("its inputs and output differ in type or quantisation")
        if part.shape[:axis] + part.shape[axis + 1 :] != first.shape[:axis] + first.shape[axis + 1 :]:
            node.refuse(f"the shapes {first.shape} and {part.shape} do not match")
    length = sum(part.shape[axis] for part in parts)
    output = node.output((*first.shape[:axis], length, *first.shape[axis + 1 :]))
    if all(part.is_constant for part in parts):
        return Tensor.constant(
            np.concatenate([part.values for part in parts], axis), first.scale, first.zero_point
        )
    rows = math.prod(first.shape[:axis])
    views = tuple(part.reshaped(rows, -1) for part in parts if part.size)
    if len(views) == 1:
        return views[0].reshaped(*output.shape)
    node.add(Concatenation(origin=node.origin, inputs=views, output=output.reshaped(rows, -1)))
    return output


@reads("CONCATENATION")
def read_concatenation(node: Node) -> Tensor:
    options = node.options(tflite.ConcatenationOptions)
    if options.FusedActivationFunction():
        node.refuse("it has a fused activation")
    return concatenated(node, node.inputs, options.Axis())


@reads("PACK")
def read_pack(node: Node) -> Tensor:
    axis = node.options(tflite.PackOptions).Axis() % (len(node.inputs[0].shape) + 1)
    parts = [part.reshaped(*part.shape[:axis], 1, *part.shape[axis:]) for part in node.inputs]
    return concatenated(node, parts, axis)
