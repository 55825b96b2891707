"""Convolutions, pools, resizing and matrix products."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from model.compiler.from_onnx.node import OnnxNode, translates
from model.compiler.from_onnx.values import Constant, Quantisation, Value, Writer, channels_last, plain
from model.compiler.graph import Array
from model.compiler.node import FLOAT_MAX
from model.compiler.writer import Ref

Edges = list[tuple[int, int]]


def _as_image(node: OnnxNode, source: Value) -> Value:
    """1 × rows × columns × channels, with a signal along the columns, as Keras has it."""
    if source.rank not in (3, 4):
        raise ValueError(f"it works on {source.rank - 2} axes, and only 1 or 2 are supported")
    source = node.writer.ordered(source, channels_last(source.rank))
    batch, *rest = source.ref.shape
    return source if source.rank == 4 else node.writer.viewed(source, (batch, 1, *rest), channels_last(4))


def _like_source(node: OnnxNode, image: Value) -> Value:
    batch, _, *rest = image.ref.shape
    return image if node.source.rank == 4 else node.writer.viewed(image, (batch, *rest), channels_last(3))


def _pair(node: OnnxNode, name: str, default: int = 1) -> list[int]:
    return [default, default, *node.setting(name, [])][-2:]


def _edges(node: OnnxNode, lengths: Sequence[int], extents: Sequence[int]) -> Edges:
    mode, pads = node.setting("auto_pad", "NOTSET"), node.setting("pads", [])
    if not mode.startswith("SAME"):
        return [(0, 0), (0, 0), *zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True)][-2:]
    same = _same_edges(lengths, extents, _pair(node, "strides"))
    return same if mode == "SAME_UPPER" else [(after, before) for before, after in same]


def _same_edges(lengths: Sequence[int], extents: Sequence[int], strides: Sequence[int]) -> Edges:
    totals = [
        max((-(-n // s) - 1) * s + extent - n, 0)
        for n, extent, s in zip(lengths, extents, strides, strict=True)
    ]
    return [(total // 2, total - total // 2) for total in totals]


def _slide(
    node: OnnxNode,
    image: Value,
    edges: Edges,
    extents: Sequence[int],
    filler: float = 0.0,
    pads_itself: bool = True,
) -> tuple[Value, list[int], dict[str, Any]]:
    """The input, padded here unless LiteRT's own padding will do, the output's lengths, and the options."""
    (batch, *lengths, channels), strides = image.ref.shape, _pair(node, "strides")
    padded = (np.sum(edges, axis=1) + lengths).tolist()
    is_same = pads_itself and np.any(edges) and edges == _same_edges(lengths, extents, strides)
    if np.any(edges) and not is_same:
        image = pad(node.writer, image, [(0, 0), *edges, (0, 0)], filler)
    outputs = [(n - extent) // stride + 1 for n, extent, stride in zip(padded, extents, strides, strict=True)]
    padding = schema.Padding.SAME if is_same else schema.Padding.VALID
    return (
        image,
        [batch, *outputs, channels],
        {"strideH": strides[0], "strideW": strides[1], "padding": padding},
    )


def pad(writer: Writer, source: Value, amounts: Edges, filler: float) -> Value:
    """`amounts` is for the stored axes."""
    extra, ref = [writer.constant(amounts)], source.ref
    if filler:
        stored = np.clip(round(filler / ref.scale) + ref.zero_point, -128, 127) if ref.scale else filler
        extra.append(writer.constant(stored, ref.dtype, ref.scale, ref.zero_point))
    return writer.moved("PADV2" if filler else "PAD", source, extra, np.sum(amounts, axis=1) + ref.shape)


def weighted(
    writer: Writer, source: Value, weights: Constant, bias: Array, target: Quantisation | None, axis: int = 0
) -> tuple[Value, list[Ref], Quantisation | None]:
    """The input, the weights and bias, and the output's quantisation. `axis` has the output channels."""
    channels, values = weights.shape[axis], weights.values
    if not target or not source.quantisation:
        return (
            writer.stored_as(source, None),
            [writer.constant(each, "float32") for each in (values, bias)],
            None,
        )
    others = tuple(other for other in range(values.ndim) if other != axis)
    shape = [channels if at == axis else 1 for at in range(values.ndim)]
    scales = np.abs(values).max(axis=others) / 127
    if weights.scales is not None and weights.scales.size in (1, channels):
        own = np.broadcast_to(weights.scales.ravel(), channels)
        steps = values / own.reshape(shape)
        scales = (
            own
            if np.allclose(steps, steps.round(), atol=1e-3) and steps.max() < 127.5 and steps.min() > -128.5
            else scales
        )
    # A dead channel's scale would make its bias overflow.
    scales = np.maximum(scales, np.maximum(np.abs(bias) / source.ref.scale / 2**30, 1e-12)).astype(np.float32)
    bias_scales = scales * source.ref.scale
    refs = [
        writer.constant((values / scales.reshape(shape)).round(), "int8", scales, axis=axis),
        writer.constant((bias / bias_scales).round(), "int32", bias_scales),
    ]
    return source, refs, target


def _filters(node: OnnxNode) -> Constant:
    weights = node.constant(1)
    return replace(weights, values=weights.values if len(weights.shape) == 4 else weights.values[:, :, None])


def _bias(node: OnnxNode, channels: int) -> Array:
    return np.broadcast_to(np.ravel(node.setting("", 0.0, 2)), channels)


@translates("Conv")
def convolution(node: OnnxNode) -> Value:
    writer, filters, dilations = node.writer, _filters(node), _pair(node, "dilations")
    channels, depth, *sizes = filters.shape
    is_depthwise = depth == 1 and node.setting("group", 1) > 1
    filters = replace(
        filters, values=filters.values.transpose((1, 2, 3, 0) if is_depthwise else (0, 2, 3, 1))
    )
    source, refs, target = weighted(
        writer, node.source, filters, _bias(node, channels), node.target, 3 * is_depthwise
    )
    image, extents = _as_image(node, source), [(k - 1) * d + 1 for k, d in zip(sizes, dilations, strict=True)]
    image, shape, options = _slide(node, image, _edges(node, image.ref.shape[1:3], extents), extents)
    options |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
    names = ("CONV_2D", "Conv2DOptions")
    if is_depthwise:
        names, options["depthMultiplier"] = (
            ("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions"),
            channels // shape[3],
        )
    output = writer.operator(
        names[0], [image.ref, *refs], writer.result((*shape[:3], channels), target), names[1], **options
    )
    return _like_source(node, Value(output, image.order, output.scale or source.grain))


@translates("ConvTranspose")
def transposed_convolution(node: OnnxNode) -> Value:
    """Without padding, and then cropped."""
    if node.setting("group", 1) > 1 or max(_pair(node, "dilations")) > 1 or node.setting("output_shape"):
        raise ValueError("it has groups, a dilation or an output shape")
    if node.setting("auto_pad", "NOTSET").startswith("SAME"):
        raise ValueError("its padding must be given in numbers")
    writer, filters, strides = node.writer, _filters(node), _pair(node, "strides")
    more = [(0, 0), *((0, amount) for amount in _pair(node, "output_padding", 0)), (0, 0)]
    filters = replace(filters, values=np.pad(filters.values.transpose(1, 2, 3, 0), more))
    channels, *sizes, _ = filters.shape
    source, (weights, bias), target = weighted(
        writer, node.source, filters, _bias(node, channels), node.target
    )
    image = _as_image(node, source)
    shape = [
        1,
        *((n - 1) * s + k for n, s, k in zip(image.ref.shape[1:3], strides, sizes, strict=True)),
        channels,
    ]
    options = {"strideH": strides[0], "strideW": strides[1], "padding": schema.Padding.VALID}
    inputs = [writer.constant(shape), weights, image.ref, bias]
    output = writer.operator(
        "TRANSPOSE_CONV", inputs, writer.result(shape, target), "TransposeConvOptions", **options
    )
    result = Value(output, image.order, output.scale or source.grain)
    for axis, (before, after) in enumerate(_edges(node, (), ()), start=2):
        result = writer.sliced(result, axis, slice(before, -after or None))
    return _like_source(node, result)


@translates("MaxPool", "AveragePool")
def pool(node: OnnxNode) -> Value:
    is_max, sizes, strides = node.kind == "MaxPool", _pair(node, "kernel_shape"), _pair(node, "strides")
    if max(_pair(node, "dilations")) > 1:
        raise ValueError("it has a dilation")
    image = _as_image(
        node, node.source if is_max or node.target else node.writer.stored_as(node.source, None)
    )
    lengths = image.ref.shape[1:3]
    edges = given = _edges(node, lengths, sizes)
    if node.setting("ceil_mode"):
        edges = [_rounded_up(*each) for each in zip(given, lengths, sizes, strides, strict=True)]
    counts_padding = not is_max and node.setting("count_include_pad") and np.any(given)
    is_native = not np.any(edges) or edges == _same_edges(lengths, sizes, strides)
    if not is_max and (edges != given if counts_padding else not is_native):
        raise ValueError("it leaves padding out of its count in a way that LiteRT cannot")
    filler = -FLOAT_MAX if is_max else 0.0
    image, shape, options = _slide(node, image, edges, sizes, filler, pads_itself=not counts_padding)
    options |= {"filterHeight": sizes[0], "filterWidth": sizes[1]}
    name = "MAX_POOL_2D" if is_max else "AVERAGE_POOL_2D"
    return _like_source(node, node.writer.moved(name, image, [], shape, "Pool2DOptions", **options))


def _rounded_up(edges: tuple[int, int], length: int, size: int, stride: int) -> tuple[int, int]:
    """With room for one more window, if that would start within the input."""
    (before, after), span = edges, length + sum(edges) - size
    return (before, after + -span % stride) if span + -span % stride < before + length else edges


@translates("Resize", "Upsample")
def resize(node: OnnxNode) -> Value:
    source, is_old = node.source, node.kind == "Upsample" or node.opset < 11
    scales = node.setting("scales", [], 1 if is_old else 2)
    shape = node.setting("", None, 3) or [
        math.floor(n * scale) for n, scale in zip(source.shape, scales, strict=True)
    ]
    mode = node.setting("mode", "nearest")
    placing = node.setting("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    is_even = not scales or np.allclose(np.multiply(source.shape, scales), shape)
    if (
        len(shape) != source.rank
        or tuple(shape[:2]) != source.shape[:2]
        or node.setting("antialias")
        or not is_even
    ):
        raise ValueError(
            "it must resize only the rows and columns, to whole lengths, and without antialiasing"
        )
    options = {"alignCorners": placing == "align_corners", "halfPixelCenters": placing.endswith("half_pixel")}
    if not any(options.values()) and placing != "asymmetric":
        raise ValueError(f"it places its outputs by {placing!a}")
    if mode == "nearest":
        rounding = node.setting("nearest_mode", "floor" if is_old else "round_prefer_floor")
        for axis in range(2, source.rank):
            source = node.writer.gathered(
                source, axis, _nearest(source.shape[axis], shape[axis], placing, rounding)
            )
        return source
    if mode != "linear" or (placing == "pytorch_half_pixel" and 1 in shape[2:]):
        raise ValueError(f"it interpolates by {mode!a} and {placing!a}")
    image, size = _as_image(node, source), [1, *shape[2:]][-2:]
    extra, stored = [node.writer.constant(size)], (1, *size, shape[1])
    return _like_source(
        node, node.writer.moved("RESIZE_BILINEAR", image, extra, stored, "ResizeBilinearOptions", **options)
    )


def _nearest(inputs: int, outputs: int, placing: str, rounding: str) -> Array:
    indices, half = np.arange(outputs), 0.5 * placing.endswith("half_pixel")
    places = (indices + half) * inputs / outputs - half
    if placing == "align_corners" or (placing == "pytorch_half_pixel" and outputs == 1):
        places = indices * (inputs - 1) / max(outputs - 1, 1)
    rounded = {
        "floor": np.floor(places),
        "ceil": np.ceil(places),
        "round_prefer_floor": np.ceil(places - 0.5),
        "round_prefer_ceil": np.floor(places + 0.5),
    }
    return np.asarray(rounded[rounding].clip(0, inputs - 1), int)


def dense(
    writer: Writer, source: Value, weights: Constant, bias: Array, target: Quantisation | None = None
) -> Value:
    """Over the last axis, for weights of outputs × inputs."""
    source = writer.ordered(
        source, (*(axis for axis in source.order if axis != source.rank - 1), source.rank - 1)
    )
    source, refs, target = weighted(writer, source, weights, bias, target)
    output = writer.result((*source.ref.shape[:-1], weights.shape[0]), target)
    writer.operator("FULLY_CONNECTED", [source.ref, *refs], output, "FullyConnectedOptions", keepNumDims=True)
    return Value(output, source.order, output.scale or source.grain)


@translates("Gemm")
def general_product(node: OnnxNode) -> Value:
    source, weights, gain = node.source, node.constant(1), node.setting("alpha", 1.0)
    if node.setting("transA"):
        source = replace(source, order=tuple(1 - axis for axis in source.order))
    values = gain * (weights.values if node.setting("transB") else weights.values.T)
    weights = Constant(values, None if weights.scales is None else weights.scales * abs(gain))
    return dense(
        node.writer, source, weights, node.setting("beta", 1.0) * _bias(node, len(values)), node.target
    )


@translates("MatMul")
def product(node: OnnxNode) -> Value:
    """A third input is the bias of an Add that was folded into it."""
    writer, first, second, target = node.writer, node.operand(0), node.operand(1), node.target
    if isinstance(second, Constant) and len(second.shape) == 2:
        return dense(
            writer, node.source, replace(second, values=second.values.T), _bias(node, second.shape[1]), target
        )
    if min(len(first.shape), len(second.shape)) < 2:
        raise ValueError("one of its inputs is a vector")
    shape = (*np.broadcast_shapes(first.shape[:-2], second.shape[:-2]), first.shape[-2], second.shape[-1])
    result = Value(writer.result(shape, target), plain(len(shape)))
    operands = [writer.operand(each, result, bool(target)) for each in (first, second)]
    writer.operator("BATCH_MATMUL", [each.ref for each in operands], result.ref, "BatchMatMulOptions")
    return replace(result, grain=result.ref.scale or max(each.grain for each in operands))
