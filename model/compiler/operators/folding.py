"""The arithmetic on shapes and loop counters that Keras leaves in a model, done at compile time."""

from collections.abc import Callable

import numpy as np
import tflite

from model.compiler.graph import Array, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.rearrange import subscripts

FOLDS: dict[str, Callable[..., Array]] = {
    "ADD": lambda node, a, b: a + b,
    "SUB": lambda node, a, b: a - b,
    "MUL": lambda node, a, b: a * b,
    "FLOOR_DIV": lambda node, a, b: a // b,
    "FLOOR_MOD": lambda node, a, b: a % b,
    "CAST": lambda node, a: a,
    "MINIMUM": lambda node, a, b: np.minimum(a, b),
    "MAXIMUM": lambda node, a, b: np.maximum(a, b),
    "LESS": lambda node, a, b: a < b,
    "LOGICAL_AND": lambda node, a, b: a & b,
    "CONCATENATION": lambda node, *parts: np.concatenate(
        parts, node.options(tflite.ConcatenationOptions).Axis()
    ),
    "REDUCE_PROD": lambda node, a, axes: a.prod(
        tuple(axes.ravel()), keepdims=node.options(tflite.ReducerOptions).KeepDims()
    ),
    "STRIDED_SLICE": lambda node, a, *_: a[subscripts(node)],
}


def fold(node: Node) -> Tensor | None:
    """The operator's value, if it only computes with integer constants."""
    on_shapes = all(tensor.is_constant and not tensor.is_float and not tensor.scale for tensor in node.inputs)
    if not on_shapes or node.origin.operator not in FOLDS:
        return None
    value = FOLDS[node.origin.operator](node, *(tensor.values for tensor in node.inputs))
    return Tensor.constant(np.asarray(value, node.declared.dtype))


@reads("SHAPE")
def read_shape(node: Node) -> Tensor:
    return Tensor.constant(np.array(node.inputs[0].shape, node.declared.dtype))


@reads("FILL", "ZEROS_LIKE")
def read_fill(node: Node) -> Tensor:
    if node.origin.operator == "FILL":
        shape, value = node.constant(0, "shape").tolist(), node.constant(1, "value")
    else:
        shape, value = node.inputs[0].shape, np.array(0)
    output = node.output(shape)
    return Tensor.constant(np.full(output.shape, value, output.dtype), output.scale, output.zero_point)


@reads("FLOOR_DIV", "FLOOR_MOD", "REDUCE_PROD", "LOGICAL_AND")
def read_shape_arithmetic(node: Node) -> Tensor:
    node.refuse("the operator is supported only on shapes and loop counters")
