"""CONV_2D, and what it shares with the other operators that have weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import tflite

from model.compiler.calls import Call, Fields, call
from model.compiler.fixed_point import INT32_MAX, Multiplier, round_away
from model.compiler.graph import Array, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.tiles import RAISED, TILE, in_tiles
from model.compiler.operators.window import Placement, Windowed


@dataclass(frozen=True, eq=False, kw_only=True)
class Weighted(Windowed):
    """Each output is clamp(zero point + factor · (bias + Σ weight · (input − its zero point)))."""

    weights: Array
    """Output channels × rows × columns × the input channels that each output reads."""
    bias: Array
    factors: Array
    rounds_once: bool = False
    follows_relu: bool = False

    @property
    def macs(self) -> int:
        return self.output.size * int(self.weights[0].size)

    @cached_property
    def multiplier(self) -> Multiplier:
        return Multiplier.of(self.factors)

    def sum_limits(self, lowest: Array | int = -128, highest: Array | int = 127) -> tuple[Array, Array]:
        """The least and the greatest sum, bias included, that each channel can reach from such inputs."""
        weights = self.weights.astype(np.int64)
        ends = weights * (lowest - self.input.zero_point), weights * (highest - self.input.zero_point)
        least, greatest = (pick(*ends).sum(axis=(1, 2, 3)) for pick in (np.minimum, np.maximum))
        return self.bias + least, self.bias + greatest

    def raw_bias(self, input_offset: int = 0) -> Array:
        """The bias for a sum of weight · (stored input + `input_offset`)."""
        weight_sums = self.weights.sum(axis=(1, 2, 3), dtype=np.int64)
        return np.asarray(self.bias - (self.input.zero_point + input_offset) * weight_sums)

    def rescaled(self, sums: Array) -> Array:
        """The outputs for one sum in each channel."""
        steps = round_away(sums * self.factors) if self.rounds_once else self.multiplier.apply(sums)
        return np.asarray(steps + self.output.zero_point).clip(int(self.low), int(self.high))

    def portable_int8(self) -> Call:
        fields: dict[str, Any] = {"window": self.window_fields(), "input_zero": self.input.zero_point}
        fields |= {"rescale": self.rescale_fields()}
        if self.weights.shape[3] < self.input.shape[2]:
            sums = Tensor.empty(self.bias.shape, np.int32)
            fields |= {"weights": self.weights.transpose(1, 2, 3, 0), "bias": self.bias.astype(np.int32)}
            return call("convolution", "depthwise_s8", self.input, sums, self.output, **fields)
        tiles = in_tiles(self.weights)
        sums, patch = Tensor.empty([len(tiles), TILE], np.uint32), Tensor.empty(tiles.shape[1:3], np.uint8)
        fields |= {"weights": tiles, "bias": self.raw_bias(RAISED).astype(np.uint32)}
        return call("convolution", "convolution_s8", self.input, sums, patch, self.output, **fields)

    def portable(self) -> list[Call]:
        if self.input.dtype == self.output.dtype == np.int8:
            return [self.portable_int8()]
        fields: dict[str, Any] = {"window": self.window_fields()}
        fields |= {"depth": self.weights.shape[3], "weights": self.weights}
        if self.input.is_float:
            fields |= {"bias": self.bias, "low": self.low, "high": self.high}
        else:
            fields |= {"bias": self.bias.astype(np.int32), "input_zero": self.input.zero_point}
            fields |= {"rescale": self.rescale_fields()}
        suffix = "f32" if self.input.is_float else "s8"
        return [call("convolution", f"convolution_{suffix}", self.input, self.output, **fields)]

    def rescale_fields(self) -> Fields:
        limits = {"zero": self.output.zero_point, "low": self.low, "high": self.high}
        if self.rounds_once:
            return {"factor": self.factors, **limits}
        mantissa, exponent = self.multiplier.mantissa, self.multiplier.exponent
        return {"mantissa": mantissa.astype(np.int32), "exponent": exponent.astype(np.int8), **limits}


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Weighted):
    """Every output channel reads all the input channels."""


def coefficients(node: Node, weights: Array) -> dict[str, Any]:
    """The fields of a `Weighted` layer, from weights with the output channel first."""
    source, channels = node.inputs[0], len(weights)
    node.require_one_type(source, node.inputs[1])
    bias = node.constant(2, "bias").reshape(channels) if len(node.inputs) > 2 else np.zeros(channels)
    if source.is_float:
        return {"weights": weights, "bias": bias.astype(np.float32), "factors": np.ones(channels)}
    if node.inputs[1].zero_point:
        node.refuse(
            "its weights have a zero point", "quantise weights symmetrically, as LiteRT's converter does."
        )
    factors = source.scale * np.broadcast_to(node.weight_scales, channels) / node.declared.scale
    return {"weights": weights, "bias": bias.astype(np.int64), "factors": factors}


def add_weighted(node: Node, layer: Weighted) -> Tensor:
    if not layer.input.is_float:
        reach = np.abs(layer.sum_limits()).max(axis=0) * 2.0 ** np.maximum(layer.multiplier.exponent, 0)
        if reach.max() > INT32_MAX:
            node.refuse(
                f"the sum of channel {reach.argmax()} can overflow 32 bits", "check its scales and bias."
            )
    return node.add(layer)


@reads("CONV_2D")
def read_convolution(node: Node) -> Tensor:
    options, weights = node.options(tflite.Conv2DOptions), node.constant(1, "weights")
    channels, height, width, depth = weights.shape
    if depth != node.inputs[0].shape[-1]:
        node.refuse("grouped convolutions are not supported")
    dilation = options.DilationHFactor(), options.DilationWFactor()
    place = Placement.of(node, options, (height, width), dilation, channels)
    weights = weights.swapaxes(1, 2) if place.turned else weights
    layer = Convolution(
        **place.arguments(node, options.FusedActivationFunction()), **coefficients(node, weights)
    )
    add_weighted(node, layer)
    return place.result
