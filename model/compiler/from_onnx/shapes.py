"""The operators that only move values."""

import math
from dataclasses import replace
from itertools import accumulate

import numpy as np

from model.compiler.from_onnx.node import OnnxNode, translates
from model.compiler.from_onnx.values import Value
from model.compiler.from_onnx.windows import pad

FLOAT = 1


@translates("Identity", "Dropout", "Cast")
def identity(node: OnnxNode) -> Value:
    """PyTorch casts a quantised tensor to the type that it has."""
    if node.kind == "Cast" and (node.setting("to") == FLOAT) == (node.source.raw_type is not None):
        raise ValueError("it changes the type of a tensor that depends on the input")
    return node.source


@translates("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def reshape(node: OnnxNode) -> Value:
    old = node.source.shape
    blank = np.broadcast_to(0, old)
    if node.kind == "Reshape":
        shape = blank.reshape(
            [length or old[axis] for axis, length in enumerate(node.setting("shape", [], 1))]
        ).shape
    elif node.kind == "Flatten":
        shape = blank.reshape(math.prod(old[: node.setting("axis", 1)]), -1).shape
    else:
        axes = tuple(np.ravel(node.setting("axes", [], 1)).astype(int))
        shape = (blank.squeeze(axes or None) if node.kind == "Squeeze" else np.expand_dims(blank, axes)).shape
    return node.writer.reshaped(node.source, shape)


@translates("Transpose")
def transpose(node: OnnxNode) -> Value:
    order = node.setting("perm", range(node.source.rank)[::-1])
    return replace(node.source, order=tuple(order.index(axis) for axis in node.source.order))


@translates("Concat")
def concatenate(node: OnnxNode) -> Value:
    operands = [node.operand(index) for index in range(len(node.inputs))]
    like = next(each for each in operands if isinstance(each, Value))
    kinds = {each.quantisation if isinstance(each, Value) else None for each in operands}
    target = node.target or (kinds.pop() if len(kinds) == 1 else None)
    parts = [each if isinstance(each, Value) else node.writer.operand(each, like) for each in operands]
    return node.writer.joined([part for part in parts if math.prod(part.shape)], node.setting("axis"), target)


@translates("Slice")
def cut(node: OnnxNode) -> Value:
    result, starts, ends = node.source, node.setting("starts", None, 1), node.setting("ends", None, 2)
    axes, steps = node.setting("axes", range(len(starts)), 3), node.setting("steps", [1] * len(starts), 4)
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        result = node.writer.sliced(result, axis, slice(*bounds))
    return result


@translates("Split")
def split(node: OnnxNode) -> list[Value]:
    axis = node.setting("axis", 0)
    lengths = node.setting("split", [-(-node.source.shape[axis] // node.outputs)] * node.outputs, 1)
    ends = zip(lengths, accumulate(lengths), strict=True)
    return [node.writer.sliced(node.source, axis, slice(stop - length, stop)) for length, stop in ends]


@translates("Gather")
def gather(node: OnnxNode) -> Value:
    source, indices = node.source, node.constant(1).values
    axis = node.setting("axis", 0) % source.rank
    result = node.writer.gathered(source, axis, np.arange(source.shape[axis])[indices.ravel()])
    return node.writer.reshaped(result, (*source.shape[:axis], *indices.shape, *source.shape[axis + 1 :]))


@translates("Expand", "Tile")
def repeat(node: OnnxNode) -> Value:
    result, given = node.source, node.constant(1).values.tolist()
    shape = (
        np.multiply(result.shape, given) if node.kind == "Tile" else np.broadcast_shapes(result.shape, given)
    )
    result = node.writer.reshaped(result, (1,) * (len(shape) - result.rank) + result.shape)
    for axis, (old, new) in enumerate(zip(result.shape, shape, strict=True)):
        result = result if old == new else node.writer.gathered(result, axis, np.arange(new) % old)
    return result


@translates("Pad")
def padding(node: OnnxNode) -> Value:
    result, mode = node.source, node.setting("mode", "constant")
    axes = [axis % result.rank for axis in node.setting("", range(result.rank), 3)]
    edges = dict(zip(axes, np.reshape(node.setting("pads", None, 1), (2, -1)).T, strict=True))
    for axis, (before, after) in edges.items():
        result = node.writer.sliced(result, axis, slice(max(-before, 0), min(after, 0) or None))
        if mode != "constant" and max(before, after) > 0:
            indices = np.pad(np.arange(result.shape[axis]), edges[axis].clip(0), mode)
            result = node.writer.gathered(result, axis, indices)
    amounts = [tuple(np.clip(edges.get(axis, (0, 0)), 0, None)) for axis in result.order]
    if mode != "constant" or not np.any(amounts):
        return result
    return pad(node.writer, result, amounts, float(np.ravel(node.setting("value", 0.0, 2))[0]))
