"""Putting a sound at a known level."""

import numpy as np

from model.audio import Samples

BACKGROUND_DB = -45
BLOCK_S = 0.02
ACTIVE_RANGE_DB = 20
"""A sound's level and its onset are those of the blocks this close to its loudest."""


def at_level(samples: Samples, rate: int, level_db: float) -> tuple[Samples, float]:
    """The sound with its active blocks at this level, and the time of the first of them."""
    size = round(BLOCK_S * rate)
    power = samples[: len(samples) // size * size].reshape(-1, size).var(axis=1)
    active = power >= power.max() * 10 ** (-ACTIVE_RANGE_DB / 10)
    return samples * (10 ** (level_db / 20) / np.sqrt(power[active].mean())), int(active.argmax()) * BLOCK_S
