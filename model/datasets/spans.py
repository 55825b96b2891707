"""Where in a recording a sound stands out from the rest of it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from model.audio import Samples

Span = tuple[float, float]
"""A start and an end, in seconds."""


class Place(NamedTuple):
    path: Path
    start_s: float
    end_s: float


BLOCK_S = 0.05
_BAND_EDGES_HZ = (40, 300, 600, 1200, 2400, 4800)
_FLOOR_PERCENTILE = 25
_DEEPEST_FLOOR_DB = 50
_STANDS_OUT_DB = 12
_RANGE_DB = 20
_JOINED_S = 0.5
_BLOCKS_AT_ONCE = 4096


def standing_out(samples: Samples, sample_rate: int) -> list[Span]:
    """The stretches that rise well above the recording's floor in some octave. A steady sound has none."""
    size = round(BLOCK_S * sample_rate)
    blocks = samples[: len(samples) // size * size].reshape(-1, size)
    if not len(blocks):
        return []
    edges = [round(hz * BLOCK_S) for hz in _BAND_EDGES_HZ if hz < sample_rate / 2]
    power = np.concatenate(
        [
            np.add.reduceat(np.abs(np.fft.rfft(blocks[at : at + _BLOCKS_AT_ONCE])) ** 2, edges, axis=1)
            for at in range(0, len(blocks), _BLOCKS_AT_ONCE)
        ]
    )
    level_db = 10 * np.log10(power + 1e-20)
    floor_db = np.maximum(
        np.percentile(level_db, _FLOOR_PERCENTILE, axis=0), level_db.max() - _DEEPEST_FLOOR_DB
    )
    rise_db = (level_db - floor_db).max(axis=1)
    raised = rise_db >= max(_STANDS_OUT_DB, min(rise_db.max() - _RANGE_DB, 2 * _STANDS_OUT_DB))
    spans: list[Span] = []
    for first, after in np.flatnonzero(np.diff(raised, prepend=False, append=False)).reshape(-1, 2).tolist():
        start_s = spans.pop()[0] if spans and first * BLOCK_S - spans[-1][1] < _JOINED_S else first * BLOCK_S
        spans.append((round(start_s, 2), round(after * BLOCK_S, 2)))
    return spans
