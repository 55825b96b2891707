"""DEPTHWISE_CONV_2D."""

import tflite

from model.compiler.graph import Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.convolution import Convolution, Depthwise, add_weighted, coefficients
from model.compiler.operators.window import Placement

__all__ = ["Depthwise"]


@reads("DEPTHWISE_CONV_2D")
def read_depthwise(node: Node) -> Tensor:
    options, weights = node.options(tflite.DepthwiseConv2DOptions), node.constant(1, "weights")
    _, height, width, channels = weights.shape
    if channels % node.inputs[0].shape[-1]:
        node.refuse(f"its {channels} filters do not divide among {node.inputs[0].shape[-1]} channels")
    dilation = options.DilationHFactor(), options.DilationWFactor()
    place = Placement.of(node, options, (height, width), dilation, channels)
    weights = weights.transpose((3, 2, 1, 0) if place.turned else (3, 1, 2, 0))
    # With one input channel it is a plain convolution, which has more kernels to choose from.
    layer = (Depthwise if place.input.shape[2] > 1 else Convolution)(
        **place.arguments(node, options.FusedActivationFunction()), **coefficients(node, weights)
    )
    add_weighted(node, layer)
    return place.result
