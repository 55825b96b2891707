"""Where a head joins a network, and the .tflite with a head on it. No operator of the network changes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.bundle import Bundle
from model.errors import EarmarkError
from model.features.network import Network
from model.frontend import Floats

_LOGIT_SCALE = 0.07
"""Logits saturate at ±9, by when a probability has long been rounded to 0 or 1."""
_PROBABILITY = (1 / 256,), -128
_LEAST_WEIGHT = 0.01
_ONE = 64
"""The weight that passes a probability on unchanged."""


class Head(NamedTuple):
    weights: Floats
    """Outputs × features."""
    bias: Floats


def find_features(network: Network, bundle: Bundle) -> int:
    """The tensor that its probabilities are made from."""
    logistic = network.producer(network.outputs[bundle.settings.probabilities_output])
    if network.kind(logistic) == "LOGISTIC":
        layer = network.producer(logistic.inputs[0])
        if network.kind(layer) == "FULLY_CONNECTED":
            return int(layer.inputs[0])
    raise EarmarkError(f"Classes cannot be added to the model {bundle.name}.", "use --recipe finetune.")


def graft(bundle: Bundle, head: Head, sources: Sequence[tuple[int | None, int | None]]) -> bytes:
    """For each new output, `sources` gives the model's output and the head's whose sum it is.

    features ┬ the model's own layer ─ logistic ┬ concatenate ─ dense of zeros and ones ─ probabilities
             └ the head ────────────── logistic ┘
    """
    network, position = Network(bundle.tflite), bundle.settings.probabilities_output
    features = find_features(network, bundle)
    steps = np.maximum(np.abs(head.weights).max(axis=1), _LEAST_WEIGHT) / 127
    logits = _dense(network, features, head, steps, network.add_tensor([1, len(steps)], [_LOGIT_SCALE]))
    added = network.add_operator("LOGISTIC", [logits], network.add_tensor([1, len(steps)], *_PROBABILITY))

    own = network.outputs[position]
    count = network.shape(own)[1]
    choice = np.zeros((len(sources), count + len(steps)), np.float32)
    for row, (old, new) in zip(choice, sources, strict=True):
        row[[at for at in (old, None if new is None else count + new) if at is not None]] = 1
    outputs = list(network.outputs)
    outputs[position] = _dense(
        network,
        _concatenate(network, [own, added]),
        Head(choice, np.zeros(len(choice), np.float32)),
        np.full(len(choice), 1 / _ONE),
        network.add_tensor([1, len(choice)], *_PROBABILITY),
    )
    return network.pack(network.inputs, outputs)


def _concatenate(network: Network, parts: Sequence[int]) -> int:
    scale, zero_point = network.quantisation(parts[0])
    joined = network.add_tensor([1, sum(network.shape(part)[1] for part in parts)], [scale], zero_point)
    network.add_operator("CONCATENATION", parts, joined, "ConcatenationOptions")
    network.operators[-1].builtinOptions.axis = 1
    return joined


def _dense(network: Network, source: int, layer: Head, steps: Floats, output: int) -> int:
    """`steps` is what one unit of each row's weights stands for."""
    steps = steps.astype(np.float32)
    bias_steps = steps * np.float32(network.quantisation(source)[0])
    weights = network.add_tensor(np.round(layer.weights / steps[:, None]).astype(np.int8), steps.tolist())
    bias = network.add_tensor(np.round(layer.bias / bias_steps).astype(np.int32), bias_steps.tolist())
    return network.add_operator("FULLY_CONNECTED", [source, weights, bias], output, "FullyConnectedOptions")
