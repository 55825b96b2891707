"""TRANSPOSE_CONV, as a plain convolution.

With a stride of s, output s·i + p takes only the taps p, p + s, ... from the inputs i, i − 1, ... So one
convolution makes all s phases as channels, and these are then dealt out along the axis.
"""

import math

import numpy as np
import tflite

from model.compiler.graph import Axis, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.convolution import Convolution, add_weighted, coefficients
from model.compiler.operators.gather import spread
from model.compiler.operators.rearrange import sliced


@reads("TRANSPOSE_CONV")
def read_transposed_convolution(node: Node) -> Tensor:
    options, weights = node.options(tflite.TransposeConvOptions), node.constant(1, "weights")
    _, *lengths, _ = node.constant(0, "output shape").tolist()
    source, strides = node.inputs[2], (options.StrideH(), options.StrideW())
    channels, *sizes, depth = weights.shape
    if source.shape[0] != 1 or source.shape[3] != depth:
        node.refuse(f"it works on the shape {source.shape}", "export the model with a batch of one.")
    axes, counts, crops = [], [], []
    for length, size, stride, inputs in zip(lengths, sizes, strides, source.shape[1:3], strict=True):
        forward, expected = node.slide(length, size, stride, 1, options.Padding())
        if expected != inputs:
            node.refuse(f"an output of {length} does not come from an input of {inputs}")
        taps, (skipped, start) = -(-size // stride), divmod(forward.before, stride)
        axes.append(Axis(taps, before=taps - 1 - skipped))
        counts.append(-(-(start + length) // stride))
        crops.append(slice(start, start + length))
    phases = math.prod(strides)
    image = node.output((*counts, phases * channels))

    # The other operators with weights have their input first.
    node.slots = [source, *node.inputs[1:2], *node.inputs[3:]]
    fields = coefficients(node, weights)
    ends = [(0, -size % stride) for size, stride in zip(sizes, strides, strict=True)]
    dealt = np.pad(weights, [(0, 0), *ends, (0, 0)]).reshape(
        channels, -1, strides[0], axes[1].size, strides[1], depth
    )
    fields["weights"] = (
        dealt[:, ::-1, :, ::-1].transpose(2, 4, 0, 1, 3, 5).reshape(-1, axes[0].size, axes[1].size, depth)
    )
    fields |= {name: np.tile(fields[name], phases) for name in ("bias", "factors")}
    low, high = node.limits(options.FusedActivationFunction())
    layer = Convolution(
        origin=node.origin,
        inputs=(source.reshaped(*source.shape[1:]),),
        output=image,
        rows=axes[0],
        columns=axes[1],
        low=low,
        high=high,
        **fields,
    )
    whole = spread(node, add_weighted(node, layer), strides)
    return sliced(node, whole, tuple(crops)).reshaped(1, *lengths, channels)
