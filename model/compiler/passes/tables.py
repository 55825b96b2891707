"""Turns each group of layers that maps a byte to a byte into one table, or one for each channel.

A batch normalisation after a ReLU is such a group: Keras exports it as a MUL and an ADD by constants. So is
a swish, which is x · LOGISTIC(x), and a float function between a DEQUANTIZE and a QUANTIZE.
A table is filled with LiteRT's own arithmetic, so it is exact.
"""

from dataclasses import dataclass

import numpy as np

from model.compiler.graph import Array, Buffer, Graph, Layer, Pointwise, Tensor
from model.compiler.operators.activation import Lookup, byte_values

# For the tables of single channels. Early layers get it first, and they have the most positions for each.
MOST_FLASH_BYTES = 16 << 10
# With fewer, fetching a channel's table from flash takes most of what it saves.
FEWEST_POSITIONS = 32


@dataclass(frozen=True)
class _Mapped:
    """A tensor whose values follow from those of `source`, index by index."""

    source: Tensor
    values: Array
    """256 bytes of the source × channels, or × 1 if all channels are alike."""
    layers: tuple[Layer, ...] = ()


def tabulate(graph: Graph) -> Graph:
    """The layers that a table replaces stay in the graph, unread."""
    known: dict[Buffer, _Mapped] = {}
    changes: dict[Layer, Lookup] = {}
    by_channel: dict[Layer, int] = {}
    for layer in graph.layers:
        # Start from as far back as possible.
        for mapped in (_mapped(layer, earlier) for earlier in (known, {})):
            if not mapped:
                continue
            inner = [each for each in mapped.layers[:-1] if _serves_only(graph, each, mapped.layers)]
            if layer.output.dtype.itemsize == 1:
                tables = np.ascontiguousarray(mapped.values.T).astype(layer.output.dtype)
                if len(tables) > 1:
                    kept = {each: nbytes for each, nbytes in by_channel.items() if each not in inner}
                    if sum(kept.values()) + tables.nbytes > MOST_FLASH_BYTES:
                        continue
                    by_channel = kept | {layer: tables.nbytes}
                origin = (*inner, layer)[0].origin
                changes[layer] = Lookup(
                    origin=origin, inputs=(mapped.source,), output=layer.output, tables=tables
                )
            known[layer.output.buffer] = mapped
            break
    return graph.replacing({layer: [lookup] for layer, lookup in changes.items()})


def _serves_only(graph: Graph, layer: Layer, group: tuple[Layer, ...]) -> bool:
    buffer = layer.output.buffer
    return not graph.is_output(buffer) and all(reader in group for reader in graph.readers(buffer))


def _mapped(layer: Layer, known: dict[Buffer, _Mapped]) -> _Mapped | None:
    if not isinstance(layer, Pointwise):
        return None
    operands, paths = [], []
    for tensor in layer.inputs:
        path = known.get(tensor.buffer)
        if tensor.is_constant:
            has_positions = tensor.size == 1 or layer.output.size >= FEWEST_POSITIONS * tensor.size
            if tensor.size != tensor.shape[-1] or not has_positions:
                return None
            operands.append(tensor.values.reshape(1, -1))
            continue
        if not (path and tensor.is_whole and path.source.shape == tensor.shape):
            path = _Mapped(tensor, byte_values(tensor)[:, None]) if tensor.dtype.itemsize == 1 else None
        if not path or tensor.shape != layer.output.shape:
            return None
        operands.append(path.values)
        paths.append(path)
    if len({path.source for path in paths}) != 1:
        return None
    layers = dict.fromkeys([*(each for path in paths for each in path.layers), layer])
    with np.errstate(all="ignore"):
        return _Mapped(paths[0].source, layer.results(*operands), tuple(layers))
