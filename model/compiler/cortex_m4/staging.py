"""Writes a layer's padding out, a band at a time, so that no kernel has edges to handle."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from model.compiler.calls import Call
from model.compiler.cortex_m4.assembler import tile_starts
from model.compiler.cortex_m4.movement import pad
from model.compiler.graph import Tensor
from model.compiler.operators.window import Windowed

AnyWindowed = TypeVar("AnyWindowed", bound=Windowed)


def padded_shape(layer: Windowed, output_rows: int) -> tuple[int, int, int]:
    """The shape of the input, with its padding, that this many rows of the output read."""
    _, width, channels = layer.input.shape
    columns = layer.columns.before + width + layer.columns.after(width, layer.output.shape[1])
    return len(layer.rows.reads(0, output_rows)), columns, channels


def staged_bytes(layer: Windowed, output_rows: int) -> int:
    return math.prod(padded_shape(layer, output_rows)) * layer.input.dtype.itemsize * layer.pads


def tallest_band(layer: Windowed, scratch_bytes: int) -> int:
    """The most rows of the output, in even bands, whose staged input fits. At least one."""
    rows = layer.output.shape[0]
    if not layer.pads:
        return rows
    input_rows = scratch_bytes * layer.rows.extent // staged_bytes(layer, 1)
    fitting = max((input_rows - layer.rows.extent) // layer.rows.stride + 1, 1)
    return -(-rows // -(-rows // fitting))


def staged(band: AnyWindowed, value: float, space: Tensor | None = None) -> tuple[list[Call], AnyWindowed]:
    """The calls that pad the input with `value`, in any `space` given, and the layer that is left."""
    if not band.pads:
        return [], band
    padding, rest = band.with_explicit_padding(value)
    if space:
        image = padding.output.moved(space.buffer, -space.offset)
        padding, rest = replace(padding, output=image), replace(rest, inputs=(image,))
    return pad(padding), rest


def in_bands(
    layer: AnyWindowed, rows: int, value: float, kernel: Callable[[AnyWindowed], Call]
) -> list[Call]:
    """Stage each band of this many rows, and call the kernel on it."""
    calls = []
    for start in tile_starts(layer.output.shape[0], rows):
        padding, band = staged(layer.band(start, start + rows), value)
        calls += [*padding, kernel(band)]
    return calls
