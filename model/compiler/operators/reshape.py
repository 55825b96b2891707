"""RESHAPE, SQUEEZE and EXPAND_DIMS: new views of the same bytes."""

from dataclasses import replace

import tflite

from model.compiler.graph import Tensor
from model.compiler.node import Node, reads


def relabelled(node: Node, tensor: Tensor, declared: Tensor | None = None) -> Tensor:
    """LiteRT moves bytes without rescaling them, even where the output declares another scale."""
    declared = declared or node.declared
    if tensor.dtype != declared.dtype:
        node.refuse(f"it turns {tensor.dtype} into {declared.dtype}")
    return replace(tensor, scale=declared.scale, zero_point=declared.zero_point)


def leading_ones(*tensors: Tensor) -> int:
    """How many axes of length one, such as the batch, all these tensors start with. One axis always stays."""
    rank = len(tensors[0].shape)
    return next((axis for axis in range(rank) if any(t.shape[axis] != 1 for t in tensors)), max(rank - 1, 0))


def without_batch(tensor: Tensor) -> Tensor:
    return tensor.reshaped(*tensor.shape[leading_ones(tensor) :] or (1,))


@reads("RESHAPE")
def read_reshape(node: Node) -> Tensor:
    if len(node.inputs) > 1:
        shape = node.constant(1, "shape").ravel().tolist()
    else:
        shape = node.options(tflite.ReshapeOptions).NewShapeAsNumpy().tolist()
    return relabelled(node, node.inputs[0].reshaped(*shape))


@reads("SQUEEZE")
def read_squeeze(node: Node) -> Tensor:
    (source,) = node.inputs
    options = node.options(tflite.SqueezeOptions)
    axes = {options.SqueezeDims(index) % len(source.shape) for index in range(options.SqueezeDimsLength())}
    kept = [length for axis, length in enumerate(source.shape) if (axis not in axes if axes else length > 1)]
    return relabelled(node, source.reshaped(*kept))


@reads("EXPAND_DIMS")
def read_expand_dims(node: Node) -> Tensor:
    shape = list(node.inputs[0].shape)
    shape.insert(node.constant(1, "axis").item() % (len(shape) + 1), 1)
    return relabelled(node, node.inputs[0].reshaped(*shape))
