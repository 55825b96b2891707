"""Stores a dense layer's weights once where an unrolled loop uses them at many scales.

The fast kernels keep each channel's rescaling beside its weights, so every step would have its own copy.
"""

from collections import defaultdict

from model.compiler.graph import Axis, Graph, Layer
from model.compiler.operators.convolution import Convolution
from model.compiler.operators.dense import SharedDense

# Fewer bytes of copies than this are not worth a slower rescaling.
MANY_BYTES = 32 << 10
# About what a kernel keeps for each channel beside its weights.
RESCALING_BYTES = 12


def share_weights(graph: Graph) -> Graph:
    users = defaultdict[bytes, list[Convolution]](list)
    for layer in graph.layers:
        is_dense = isinstance(layer, Convolution) and layer.rounds_once and layer.rows == Axis()
        if isinstance(layer, Convolution) and is_dense and layer.input.is_int8:
            users[layer.weights.tobytes()].append(layer)
    changes: dict[Layer, list[Layer]] = {}
    for first, *others in users.values():
        copies = {layer.factors.tobytes() for layer in others} - {first.factors.tobytes()}
        if len(copies) * (first.weights.nbytes + RESCALING_BYTES * len(first.weights)) > MANY_BYTES:
            changes |= {layer: [SharedDense.of(layer) or layer] for layer in (first, *others)}
    return graph.replacing(changes)
