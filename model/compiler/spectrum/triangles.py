"""Mel filters with two additions for each bin, and no weight read for any.

Between two neighbouring peaks lies a segment of bins, over which one filter falls in a straight line and
the next rises by as much. With `sum` the running sum of the segment's powers, and `moment` the running
sum of that, the falling filter takes `last × sum + slope × moment`, and the rising one the rest of `sum`.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from model.compiler.cortex_m4.assembler import Assembler, Unsuited
from model.compiler.spectrum.fft import (
    COUNT,
    FLOAT_BYTES,
    LINE,
    SOURCE,
    TABLE,
    TARGET,
    float_word,
    point_to,
    repeat,
)
from model.frontend import DC_BINS, Floats

LAST, SLOPE, POWER, SUM, MOMENT, RISING, FALLING, BAND, TOTAL, ZERO = (f"s{number}" for number in range(10))


@dataclass(frozen=True)
class Segment:
    bins: range
    last: float
    """The falling filter's weight in the last bin."""
    slope: float


def find_segments(filters: Floats) -> list[Segment]:
    """One more than there are filters. Raises Unsuited unless they are such triangles, of height 1."""
    used = np.flatnonzero(filters.any(axis=0))
    if not len(used) or used[0] < DC_BINS:
        raise Unsuited
    touched = filters[:, used] > 0
    highest = len(filters) - 1 - touched[::-1].argmax(axis=0)
    # A bin that one filter has to itself is on that filter's falling side, unless the filter is the first.
    segment_of_bin = highest + ((touched.sum(axis=0) == 1) & (highest > 0))
    edges = used[0] + np.searchsorted(np.sort(segment_of_bin), np.arange(len(filters) + 2))

    falling = np.vstack([1 - filters[0], filters])
    segments, rebuilt = [], np.zeros((len(filters) + 2, filters.shape[1]))
    for index, (start, stop) in enumerate(pairwise(edges.tolist())):
        first, last = falling[index, [start, stop - 1]].tolist() if stop > start else (0.0, 0.0)
        segments.append(Segment(range(start, stop), last, (first - last) / max(stop - start - 1, 1)))
        rebuilt[index, start:stop] = np.linspace(first, last, stop - start)
        rebuilt[index + 1, start:stop] = 1 - rebuilt[index, start:stop]
    if not np.allclose(rebuilt[1:-1], filters, rtol=0, atol=1e-6):
        raise Unsuited
    return segments


def write_filterbank(asm: Assembler, table: list[int | str], powers: str, filters: Floats) -> None:
    """Fill the earmark_spectrum at TARGET. Each segment jumps to its place in one run of additions."""
    segments = find_segments(filters)
    longest = max(len(segment.bins) for segment in segments)
    for segment in segments:
        table += [f".Lbins{len(segment.bins)} + 1", float_word(segment.last), float_word(segment.slope)]

    point_to(asm, SOURCE, powers)
    asm.add(SOURCE, DC_BINS * FLOAT_BYTES)
    asm.set(LINE, 0)
    for register in (RISING, TOTAL, ZERO):
        asm.emit("vmov", register, LINE)
    _add_to_total(asm, segments[0].bins.start - DC_BINS)
    with repeat(asm, COUNT, len(segments)):
        asm.emit("ldr", LINE, f"[{TABLE}]", FLOAT_BYTES)
        asm.emit("vldmia", f"{TABLE}!", f"{{{LAST}, {SLOPE}}}")
        asm.emit("vmov.f32", SUM, ZERO)
        asm.emit("vmov.f32", MOMENT, ZERO)
        asm.emit("bx", LINE)
        for left in range(longest, 0, -1):
            asm.lines.append(f".Lbins{left}:")
            asm.emit("vldmia", f"{SOURCE}!", f"{{{POWER}}}")
            asm.emit("vadd.f32", MOMENT, MOMENT, SUM)
            asm.emit("vadd.f32", SUM, SUM, POWER)
        asm.lines.append(".Lbins0:")
        asm.emit("vmul.f32", FALLING, LAST, SUM)
        asm.emit("vmul.f32", MOMENT, SLOPE, MOMENT)
        asm.emit("vadd.f32", FALLING, FALLING, MOMENT)
        asm.emit("vadd.f32", BAND, RISING, FALLING)
        asm.emit("vsub.f32", RISING, SUM, FALLING)
        asm.emit("vabs.f32", RISING, RISING)  # Rounding can take a true zero below it.
        asm.emit("vadd.f32", TOTAL, TOTAL, SUM)
        asm.emit("vstmia", f"{TARGET}!", f"{{{BAND}}}")
    _add_to_total(asm, filters.shape[1] - segments[-1].bins.stop)
    # The first segment ends no band. What it stored is where the total belongs.
    asm.add(TARGET, -FLOAT_BYTES * len(segments))
    asm.emit("vstr", TOTAL, f"[{TARGET}]")


def _add_to_total(asm: Assembler, bins: int) -> None:
    if bins:
        with repeat(asm, COUNT, bins):
            asm.emit("vldmia", f"{SOURCE}!", f"{{{POWER}}}")
            asm.emit("vadd.f32", TOTAL, TOTAL, POWER)
