"""Drops the channels of an int8 graph that cannot affect an output, whatever the input.

Bounds on every channel are carried forward. A channel whose bounds meet is constant, and moves into
its reader's bias. A channel that its reader then weights by zero is not computed at all.
"""

from dataclasses import replace

import numpy as np

from model.compiler.graph import Array, Buffer, Graph, Layer, Tensor
from model.compiler.operators.convolution import Convolution, Weighted
from model.compiler.operators.depthwise import Depthwise
from model.compiler.operators.pool import Pool
from model.compiler.operators.reduce import Mean


def fold_constant_channels(graph: Graph) -> Graph:
    bounds: dict[Buffer, Array] = {}
    layers = []
    for layer in graph.layers:
        if isinstance(layer, Weighted | Pool | Mean) and layer.input.is_int8:
            layer, bounds[layer.output.buffer] = _bounded(layer, _channel_bounds(layer.input, bounds))
        layers.append(layer)
    return replace(graph, layers=tuple(layers))


def drop_unread_channels(graph: Graph) -> Graph:
    for index in reversed(range(len(graph.layers))):
        graph = _narrow_input(graph, graph.layers[index])
    return graph


def _channel_bounds(tensor: Tensor, bounds: dict[Buffer, Array]) -> Array:
    """The least and the greatest value of each channel. A flattened tensor repeats its source's."""
    channels, known = tensor.shape[-1], bounds.get(tensor.buffer)
    if known is None or channels % known.shape[1] or tensor.offset % known.shape[1]:
        return np.repeat([[-128], [127]], channels, axis=1)
    return np.tile(known, channels // known.shape[1])


def _bounded(layer: Weighted | Pool | Mean, inputs: Array) -> tuple[Layer, Array]:
    """The layer without its work on constants, and the bounds of its output."""
    if isinstance(layer, Pool):
        return layer, inputs.clip(int(layer.low), int(layer.high))
    zero = layer.input.zero_point
    if isinstance(layer, Mean):
        steps = layer.multiplier.apply((inputs - zero) * layer.input.shape[1])
        return layer, (steps + layer.output.zero_point).clip(-128, 127)
    if layer.pads:
        inputs = np.array([np.minimum(inputs[0], zero), np.maximum(inputs[1], zero)])
    if isinstance(layer, Depthwise):
        inputs = inputs.repeat(layer.depth_multiplier, axis=1)[:, :, None, None, None]
    lowest, highest = inputs
    outputs = np.array([layer.rescaled(sums) for sums in layer.sum_limits(lowest, highest)])
    folded = layer.weights * (lowest == highest)
    weights, bias = layer.weights - folded, layer.bias + (folded * (lowest - zero)).sum(axis=(1, 2, 3))

    return _with_plain_constants(replace(layer, weights=weights, bias=bias), outputs), outputs


def _with_plain_constants(layer: Weighted, outputs: Array) -> Weighted:
    """Training leaves a dead channel with a vanishing scale and a huge bias, too much for a fast path."""
    constant = outputs[0] == outputs[1]
    if not constant.any():
        return layer
    usual = min(float(layer.factors[~constant].max()) if not constant.all() else 1.0, 1.0)
    factors = np.where(constant, max(usual, 2.0**-16), layer.factors)
    # The sum lands within half a factor of the step; up to a factor of 1/4, both roundings stay on it.
    factors = np.where(constant & (factors > 0.25), 1.0, factors)
    steps = outputs[0] - layer.output.zero_point
    bias = np.where(constant, np.round(steps / np.where(constant, factors, 1)), layer.bias).astype(np.int64)
    return replace(layer, weights=layer.weights * ~constant[:, None, None, None], bias=bias, factors=factors)


def _narrow_input(graph: Graph, reader: Layer) -> Graph:
    """Follow a convolution's input back to its maker, through layers that keep channels apart."""
    if not isinstance(reader, Convolution) or not reader.input.is_int8:
        return graph
    chain = [graph.producer(reader.input)]
    while isinstance(chain[0], Pool | Mean) or (
        isinstance(chain[0], Depthwise) and chain[0].depth_multiplier == 1
    ):
        chain.insert(0, graph.producer(chain[0].input))
    if not isinstance(chain[0], Convolution):
        return graph
    channels, layers = chain[0].output.shape[2], [layer for layer in chain if layer]
    if reader.input.shape[2] % channels or any(layer.output.shape[2] != channels for layer in layers):
        return graph
    live = np.asarray(reader.weights.reshape(-1, channels).any(axis=0))
    live[0] |= not live.any()
    if live.all():
        return graph
    buffers = {
        layer.output.buffer: Buffer(layer.output.size // channels * int(live.sum())) for layer in layers
    }

    def narrowed(tensor: Tensor) -> Tensor:
        if tensor.buffer not in buffers:
            return tensor
        shape = (*tensor.shape[:2], tensor.shape[2] // channels * int(live.sum()))
        return replace(tensor, buffer=buffers[tensor.buffer], shape=shape)

    changes: dict[Layer, list[Layer]] = {}
    for old in layers:
        new = old.rewired(narrowed)
        if isinstance(new, Weighted):
            new = replace(new, weights=new.weights[live], bias=new.bias[live], factors=new.factors[live])
        changes[old] = [new]
    read = np.tile(live, reader.input.shape[2] // channels)
    changes[reader] = [replace(reader.rewired(narrowed), weights=reader.weights[..., read])]
    return graph.replacing(changes)
