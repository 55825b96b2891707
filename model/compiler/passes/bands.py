"""Saves RAM by running several layers together, a band of rows at a time.

The tensors between them then hold only one band, and the rows that the next band shares with it.
Nothing is computed twice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from model.compiler.graph import Buffer, Graph, Layer, Tensor
from model.compiler.operators.rearrange import drop_front
from model.compiler.passes.memory import lifetimes, live_bytes

MAX_LAYERS = 8


@dataclass(frozen=True)
class Segment:
    """Consecutive layers, of which only the last has readers further on."""

    layers: tuple[Layer, ...]
    bands: int

    @cached_property
    def schedule(self) -> list[tuple[dict[Layer, range], dict[Buffer, range]]]:
        """For each band: the rows that each layer makes, and those that each inner buffer holds."""
        last, inner = (
            self.layers[-1],
            {layer.output.buffer: layer.output.shape[0] for layer in self.layers[:-1]},
        )
        rows = last.output.shape[0]
        height, made, schedule = -(-rows // self.bands), dict.fromkeys(self.layers, 0), []
        for stop in range(height, rows + height, height):
            starts, stops, makes = (
                dict(inner),
                dict.fromkeys(inner, 0) | {last.output.buffer: min(stop, rows)},
                {},
            )
            for layer in reversed(self.layers):
                axis, buffer = layer.along_rows(), layer.output.buffer
                assert axis
                makes[layer] = range(made[layer], max(stops[buffer], made[layer]))
                made[layer] = stops[buffer] = makes[layer].stop
                starts[buffer] = min(starts.get(buffer, 0), makes[layer].start)
                reads = axis.reads(makes[layer].start, makes[layer].stop)
                for tensor in (tensor for tensor in layer.inputs if tensor.buffer in inner):
                    first = tensor.offset // tensor.row_bytes
                    starts[tensor.buffer] = min(starts[tensor.buffer], first + max(reads.start, 0))
                    if makes[layer]:
                        stops[tensor.buffer] = max(
                            stops[tensor.buffer], first + min(reads.stop, tensor.shape[0])
                        )
            schedule.append((makes, {buffer: range(starts[buffer], stops[buffer]) for buffer in inner}))
        return schedule

    def inner_bytes(self) -> dict[Buffer, int]:
        return {
            layer.output.buffer: layer.output.row_bytes
            * max(len(held[layer.output.buffer]) for _, held in self.schedule)
            for layer in self.layers[:-1]
        }

    def unrolled(self) -> Iterator[Layer]:
        buffers = {buffer: Buffer(nbytes) for buffer, nbytes in self.inner_bytes().items()}
        before = dict.fromkeys(buffers, range(0))
        for makes, held in self.schedule:
            firsts = {}
            for layer in self.layers[:-1]:
                buffer, row = layer.output.buffer, layer.output.row_bytes
                old, new = before[buffer], held[buffer]
                firsts[buffer] = new.start * row
                if old.start < new.start < old.stop:
                    yield drop_front(
                        layer.origin, buffers[buffer], (new.start - old.start) * row, len(old) * row
                    )

            def moved(tensor: Tensor, firsts: dict[Buffer, int] = firsts) -> Tensor:
                return (
                    tensor.moved(buffers[tensor.buffer], firsts[tensor.buffer])
                    if tensor.buffer in buffers
                    else tensor
                )

            yield from (
                layer.band(makes[layer].start, makes[layer].stop).rewired(moved)
                for layer in self.layers
                if makes[layer]
            )
            before = held


def split_into_bands(graph: Graph, enough_bytes: int, band_counts: Sequence[int], slack: float) -> Graph:
    """With the fewest bands that bring the tensors down to `enough_bytes`, or to `slack` times the least."""
    alive = lifetimes(
        [graph.inputs, *((*layer.inputs, layer.output) for layer in graph.layers), graph.outputs]
    )
    whole = live_bytes(alive, len(graph.layers) + 2)[1:-1]
    if max(whole, default=0) <= enough_bytes:
        return graph

    # For each layer, the segments that end with it, and the bytes that are alive during each.
    choices = [[(Segment((layer,), 1), nbytes)] for layer, nbytes in zip(graph.layers, whole, strict=True)]
    for stop in range(2, len(graph.layers) + 1):
        for start in range(max(stop - MAX_LAYERS, 0), stop - 1):
            layers = graph.layers[start:stop]
            if max(whole[start:stop]) > enough_bytes and _can_band(graph, layers):
                for segment in (Segment(layers, bands) for bands in band_counts):
                    inner = segment.inner_bytes()
                    during = (
                        buffer
                        for buffer, life in alive.items()
                        if life.start <= stop and life.stop > start + 1
                    )
                    choices[stop - 1].append(
                        (segment, sum(inner.get(buffer, buffer.nbytes) for buffer in during))
                    )

    lowest = [0]
    for options in choices:
        lowest.append(min(max(lowest[-len(segment.layers)], nbytes) for segment, nbytes in options))
    limit = max(enough_bytes, lowest[-1] * slack)
    best: list[tuple[float, list[Segment]]] = [(0, [])]
    for options in choices:
        extended = (
            (
                cost + (segment.bands * len(segment.layers) if nbytes <= limit else float("inf")),
                [*earlier, segment],
            )
            for segment, nbytes in options
            for cost, earlier in [best[-len(segment.layers)]]
        )
        best.append(min(extended, key=lambda option: option[0]))
    parts = (segment.unrolled() if segment.bands > 1 else segment.layers for segment in best[-1][1])
    return replace(graph, layers=tuple(layer for part in parts for layer in part))


def _can_band(graph: Graph, layers: Sequence[Layer]) -> bool:
    def reads_by_rows(reader: Layer, source: Tensor) -> bool:
        views = (tensor for tensor in reader.inputs if tensor.buffer is source.buffer)
        return reader in layers and all(
            reader.slides_over(view)
            and view.row_bytes == source.row_bytes
            and not view.offset % view.row_bytes
            for view in views
        )

    return all(layer.along_rows() for layer in layers) and all(
        not graph.is_output(layer.output.buffer)
        and all(reads_by_rows(reader, layer.output) for reader in graph.readers(layer.output.buffer))
        for layer in layers[:-1]
    )
