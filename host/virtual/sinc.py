"""The DFSDM's sinc filter, as a filter of sound that is sampled at a multiple of the microphone's rate."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

ORDER, OVERSAMPLING = 3, 128
REACH = 32
"""How many of the microphone's samples the taps span on each side of their middle."""
_GRID = 2048


@cache
def taps(factor: int, order: int = ORDER) -> NDArray[np.float64]:
    """For `factor` samples to each of the microphone's. They are symmetric, so they delay nothing.

    One stage averages OVERSAMPLING bits of the microphone's stream, which last for one of its samples.
    """
    cycles_per_sample = np.fft.rfftfreq(_GRID * factor, 1 / factor)
    response = (np.sinc(cycles_per_sample) / np.sinc(cycles_per_sample / OVERSAMPLING)) ** order
    return np.roll(np.fft.irfft(response), REACH * factor)[: 2 * REACH * factor + 1]


def decimate(padded: NDArray[np.float32], factor: int, order: int = ORDER) -> NDArray[np.float32]:
    """`padded` has REACH * factor samples more at each end. What lies above 8 kHz folds back."""
    return np.convolve(padded, taps(factor, order), "valid")[::factor].astype(np.float32)


def through_dfsdm(samples: NDArray[np.float32], factor: int = 1) -> NDArray[np.float32]:
    """A whole sound as the Discovery's filter passes it, at 16 kHz. Its own rate is `factor` times that."""
    return decimate(np.pad(samples, REACH * factor), factor)
