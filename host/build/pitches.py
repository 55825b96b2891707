"""The mel bands in which the listener looks for the rhythm of a standard alarm."""

from typing import NamedTuple

import numpy as np

from model.bundle import Bundle

PIEZO_HZ = (2_800, 3_600)
SQUARE_HZ = (468, 572)
"""520 Hz, within 10%."""
SQUARE_HARMONICS = (1, 3, 5)
_STEP_HZ = 4
_LOBE_BINS = 2
"""How far a tone spreads to either side in the FFT."""


class Pitch(NamedTuple):
    bands: tuple[int, ...]
    """That of each partial."""
    reaches: tuple[int, ...]
    """How many bands away, on both sides, each partial no longer shows."""


def alarm_pitches(bundle: Bundle) -> list[Pitch]:
    """One for each band that a piezo can sound in, and one for each that a square wave's top partial can."""
    if not {"t3", "t4"} & set(bundle.settings.rules.values()):
        return []
    front_end, filters = bundle.settings.front_end, bundle.filters
    bin_hz = front_end.sample_rate / front_end.fft_size
    centres_hz = filters @ np.arange(filters.shape[1]) / filters.sum(axis=1).clip(1e-30) * bin_hz
    spacings_hz = np.gradient(centres_hz).clip(1)

    def band_of(hz: float) -> int:
        return int(np.abs(centres_hz - hz).argmin())

    def pitch(*partials_hz: float) -> Pitch:
        bands = tuple(map(band_of, partials_hz))
        # A tone lies up to half a band from its centre, and a band begins one band from its own.
        clear = (round(1.75 + _LOBE_BINS * bin_hz / spacings_hz[band]) for band in bands)
        reaches = (
            min(reach, band, len(filters) - 1 - band) for reach, band in zip(clear, bands, strict=True)
        )
        return Pitch(bands, tuple(reaches))

    def span(limits: tuple[int, int]) -> range:
        return range(limits[0], limits[1] + 1, _STEP_HZ)

    squares: dict[int, list[int]] = {}
    for hz in span(SQUARE_HZ):
        squares.setdefault(band_of(SQUARE_HARMONICS[-1] * hz), []).append(hz)
    return [
        *dict.fromkeys(map(pitch, span(PIEZO_HZ))),
        *(pitch(*np.multiply(SQUARE_HARMONICS, np.mean(group))) for group in squares.values()),
    ]
