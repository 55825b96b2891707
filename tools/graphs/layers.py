"""Layers of given shapes with seeded weights and quantisation, ordinary or extreme."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from model.compiler.writer import Ref
from tools.graphs.builder import ModelBuilder

Pair = tuple[int, int]
# The spread, in steps, that scales are chosen to give a tensor: wide, but seldom saturated.
SPREAD = 45


def slid(lengths: Sequence[int], size: Pair, stride: Pair, dilation: Pair, padding: str) -> list[int]:
    extents = [1 if padding == "SAME" else (k - 1) * d + 1 for k, d in zip(size, dilation, strict=True)]
    return [(n - extent) // s + 1 for n, extent, s in zip(lengths, extents, stride, strict=True)]


class Layers(ModelBuilder):
    """`wildness` is the chance that any one choice of weights, scale or zero point is an extreme one."""

    def __init__(
        self, seed: int = 0, dtype: str = "int8", wildness: float = 0.0, tensor_name: str = ""
    ) -> None:
        super().__init__(tensor_name)
        self.random = np.random.default_rng(seed)
        self.is_float, self.dtype, self.wildness = dtype == "float32", dtype, wildness
        # How many steps of this type make one of int8.
        self.fineness = 256 if dtype == "int16" else 1

    def pick(self, *options: Any) -> Any:
        return options[self.random.integers(len(options))]

    def is_wild(self) -> bool:
        return bool(self.random.random() < self.wildness)

    def start(self, *shape: int) -> Ref:
        return self.input(
            shape, self.dtype, 2 ** self.random.uniform(-6, -3) / self.fineness, self._zero_point("NONE")
        )

    def like(self, source: Ref, shape: Sequence[int]) -> Ref:
        return self.tensor(shape, source.dtype, source.scale, source.zero_point)

    def result(self, shape: Sequence[int], scale: float, activation: str = "NONE") -> Ref:
        """An output of about this scale."""
        if self.is_wild():
            scale = self.pick(2.0 ** round(math.log2(scale)), scale * 2 ** self.random.uniform(-7, 4))
        return self.tensor(shape, self.dtype, scale, self._zero_point(activation))

    def convolution(
        self,
        source: Ref,
        channels: int,
        size: Pair,
        stride: Pair = (1, 1),
        dilation: Pair = (1, 1),
        padding: str = "VALID",
        activation: str = "RELU",
        groups: int = 1,
    ) -> Ref:
        shape = (1, *slid(source.shape[1:3], size, stride, dilation, padding), channels)
        *inputs, output = self._weighted(
            source, (channels, *size, source.shape[3] // groups), 0, shape, activation
        )
        window = _window(stride, padding, activation) | _dilation(dilation)
        return self.operator("CONV_2D", inputs, output, "Conv2DOptions", **window)

    def depthwise(
        self,
        source: Ref,
        multiplier: int,
        size: Pair,
        stride: Pair = (1, 1),
        dilation: Pair = (1, 1),
        padding: str = "VALID",
        activation: str = "RELU",
    ) -> Ref:
        shape = (1, *slid(source.shape[1:3], size, stride, dilation, padding), source.shape[3] * multiplier)
        *inputs, output = self._weighted(source, (1, *size, shape[3]), 3, shape, activation)
        window = _window(stride, padding, activation) | _dilation(dilation)
        return self.operator(
            "DEPTHWISE_CONV_2D",
            inputs,
            output,
            "DepthwiseConv2DOptions",
            depthMultiplier=multiplier,
            **window,
        )

    def dilated(
        self, source: Ref, size: Pair, block: Pair, paddings: Sequence[Pair], crops: Sequence[Pair]
    ) -> Ref:
        """A convolution between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND, as Keras writes a dilated one."""
        lengths, channels = (np.sum(paddings, axis=1) + source.shape[1:3]) // block, source.shape[3]
        inputs = [source, self.constant(block), self.constant(paddings)]
        dealt = self.operator(
            "SPACE_TO_BATCH_ND", inputs, self.like(source, (math.prod(block), *lengths, channels))
        )
        inner = self.convolution(dealt, channels, size)
        shape = (1, *np.multiply(inner.shape[1:3], block) - np.sum(crops, axis=1), channels)
        inputs = [inner, self.constant(block), self.constant(crops)]
        return self.operator("BATCH_TO_SPACE_ND", inputs, self.like(inner, shape))

    def dense(self, source: Ref, channels: int, activation: str = "NONE") -> Ref:
        shape = (*source.shape[:-1], channels)
        *inputs, output = self._weighted(source, (channels, source.shape[-1]), 0, shape, activation)
        return self.operator(
            "FULLY_CONNECTED", inputs, output, "FullyConnectedOptions", keepNumDims=True, **fused(activation)
        )

    def pool(
        self,
        name: str,
        source: Ref,
        size: Pair,
        stride: Pair,
        padding: str = "VALID",
        activation: str = "NONE",
    ) -> Ref:
        output = self.like(
            source, (1, *slid(source.shape[1:3], size, stride, (1, 1), padding), source.shape[3])
        )
        window = _window(stride, padding, activation)
        return self.operator(
            name, [source], output, "Pool2DOptions", filterHeight=size[0], filterWidth=size[1], **window
        )

    def reduce(self, name: str, source: Ref, axes: Sequence[int], keeps: bool = False) -> Ref:
        shape = np.empty(source.shape).max(tuple(axes), keepdims=keeps).shape
        output = (
            self.result(
                shape,
                source.scale
                * (0.7 if name == "MEAN" else math.sqrt(math.prod(source.shape) / math.prod(shape))),
            )
            if name != "REDUCE_MAX" and not self.is_wild()
            else self.like(source, shape)
        )
        return self.operator(name, [source, self.constant(axes)], output, "ReducerOptions", keepDims=keeps)

    def arithmetic(self, name: str, first: Ref, second: Ref, activation: str = "NONE") -> Ref:
        scale = (
            first.scale * second.scale * SPREAD * self.fineness
            if name == "MUL"
            else math.hypot(first.scale, second.scale)
        )
        output = self.result(np.broadcast_shapes(first.shape, second.shape), scale, activation)
        return self.operator(name, [first, second], output, f"{name.title()}Options", **fused(activation))

    def operand(self, shape: Sequence[int], scale: float, symmetric: bool = False) -> Ref:
        """A constant for `arithmetic`."""
        values = self.random.normal(0, SPREAD, shape).clip(-128, 127)
        return self.constant(
            values / SPREAD if self.is_float else values * self.fineness,
            self.dtype,
            scale,
            0 if symmetric else self._zero_point("NONE"),
        )

    def normalisation(self, source: Ref, positive: bool = True) -> Ref:
        """A batch normalisation as Keras exports one that follows a ReLU: a MUL and an ADD by constants."""
        gains = self.random.uniform(0.3 if positive else -1, 1, source.shape[-1])
        gain = self.constant(gains if self.is_float else gains * 127, self.dtype, 1 / 64)
        scaled = self.arithmetic("MUL", source, gain)
        return self.arithmetic("ADD", scaled, self.operand(source.shape[-1:], scaled.scale * 0.8))

    def activation(self, name: str, source: Ref) -> Ref:
        if self.fineness > 1 and name in ("LOGISTIC", "SOFTMAX", "TANH"):
            output = self.tensor(source.shape, self.dtype, 2**-15)
        elif name in ("LOGISTIC", "SOFTMAX"):
            output = self.tensor(source.shape, self.dtype, 1 / 256, -128)
        elif name == "TANH":
            output = self.tensor(source.shape, self.dtype, 1 / 128, 0)
        else:
            output = self.result(source.shape, source.scale * 0.7, name)
        if name == "SOFTMAX":
            return self.operator(name, [source], output, "SoftmaxOptions", beta=self.pick(1.0, 1.0, 0.4))
        if name == "LEAKY_RELU":
            return self.operator(
                name, [source], output, "LeakyReluOptions", alpha=self.pick(0.01, 0.2, 0.5, 1.5)
            )
        return self.operator(name, [source], output)

    def convert(self, source: Ref, dtype: str) -> Ref:
        zero = (self._zero_point("NONE") + 128 * (dtype == "uint8")) * (dtype != "int16")
        scale = source.scale * self.pick(1, 0.5, 1.7) * 256**source.dtype.itemsize or 0.05 * 256
        output = self.tensor(source.shape, dtype, scale / 256 ** np.dtype(dtype).itemsize, zero)
        return self.operator("DEQUANTIZE" if dtype == "float32" else "QUANTIZE", [source], output)

    def pad(self, source: Ref, amounts: Sequence[Pair]) -> Ref:
        shape = np.sum(amounts, axis=1) + source.shape
        return self.operator("PAD", [source, self.constant(amounts)], self.like(source, shape))

    def concatenate(self, parts: Sequence[Ref], axis: int) -> Ref:
        shape = np.concatenate([np.empty(part.shape) for part in parts], axis).shape
        return self.operator(
            "CONCATENATION", parts, self.like(parts[0], shape), "ConcatenationOptions", axis=axis
        )

    def reshape(self, source: Ref, *shape: int) -> Ref:
        output = self.like(source, np.empty(source.shape).reshape(shape).shape)
        return self.operator("RESHAPE", [source, self.constant(shape)], output)

    def transpose(self, source: Ref, order: Sequence[int]) -> Ref:
        return self.operator(
            "TRANSPOSE",
            [source, self.constant(order)],
            self.like(source, [source.shape[axis] for axis in order]),
        )

    def slice(self, source: Ref, *slices: slice) -> Ref:
        index = (*slices, *[slice(None)] * (len(source.shape) - len(slices)))
        bounds = [
            [part.start or 0 for part in index],
            [part.stop or 0 for part in index],
            [part.step or 1 for part in index],
        ]
        masks = {
            "beginMask": sum((part.start is None) << axis for axis, part in enumerate(index)),
            "endMask": sum((part.stop is None) << axis for axis, part in enumerate(index)),
        }
        output = self.like(source, np.empty(source.shape)[index].shape)
        return self.operator(
            "STRIDED_SLICE", [source, *map(self.constant, bounds)], output, "StridedSliceOptions", **masks
        )

    def _zero_point(self, activation: str) -> int:
        if self.fineness > 1:
            return 0
        if self.is_wild():
            return int(self.pick(-128, 127, 0, self.random.integers(-128, 128)))
        return -128 if activation in ("RELU", "RELU6") else int(self.random.integers(-20, 20))

    def _weighted(
        self, source: Ref, shape: Sequence[int], axis: int, output_shape: Sequence[int], activation: str
    ) -> list[Ref]:
        """The input, weights, bias and output. The output channels lie along `axis` of the weights."""
        random, channels = self.random, shape[axis]
        taps = math.prod(shape) // channels
        if self.is_float:
            weights = self.constant(random.normal(0, taps**-0.5, shape), "float32")
            return [
                source,
                weights,
                self.constant(random.normal(0, 0.3, channels), "float32"),
                self.result(output_shape, 1),
            ]
        values = random.normal(0, SPREAD, shape).round().clip(-127, 127)
        if self.is_wild():
            signs = random.choice([-127, 127], shape)
            values = self.pick(
                signs, signs * 0 + 127, signs * 0 - 128, random.integers(-128, 128, shape), values // 40
            )
        if self.is_wild():
            values = values * (random.random(shape[-1]) < 0.6)
        scales = 2 ** random.uniform(-1, 1, 1 if self.is_wild() else channels) / SPREAD / math.sqrt(taps)
        if self.is_wild():
            scales = self.pick(
                2 ** np.log2(scales).round(), scales * 2 ** random.uniform(-self.pick(6, 24), 2, len(scales))
            )
        # The bias cancels the input's mean, as training would.
        sums = np.moveaxis(values, axis, 0).reshape(channels, -1).sum(axis=1)
        offset = 25 if source.zero_point == -128 else -source.zero_point
        bias = (
            random.normal(0, SPREAD**2 * math.sqrt(taps) * (30 if self.is_wild() else 0.3), channels)
            - sums * offset
        )
        weights = self.constant(values, "int8", scales, axis=axis)
        scale = source.scale * (0.5 if activation.startswith("RELU") else 1.1)
        return [
            source,
            weights,
            self.constant(
                bias * self.fineness, "int32" if self.fineness == 1 else "int64", scales * source.scale
            ),
            self.result(output_shape, scale, activation),
        ]


def fused(activation: str) -> dict[str, int]:
    return {"fusedActivationFunction": getattr(schema.ActivationFunctionType, activation)}


def _dilation(dilation: Pair) -> dict[str, int]:
    return {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}


def _window(stride: Pair, padding: str, activation: str) -> dict[str, int]:
    return {
        "strideH": stride[0],
        "strideW": stride[1],
        "padding": getattr(schema.Padding, padding),
        **fused(activation),
    }
