"""A few seconds of synthetic household sound, for a first try of a model with independent outputs."""

import numpy as np

from model.audio import Samples

DESCRIPTION = "synthetic sound, not a recording: a knock, a doorbell, and a smoke alarm with a car's horn"
SECONDS = 19.0
ROOM_LEVEL = 2e-4
_SOUNDS = (
    # family, seed, start, peak
    ("door_knock", 0, 0.6, 0.4),
    ("door_chime", 7, 4.0, 0.3),
    ("smoke_piezo", 0, 9.5, 0.12),
    ("vehicle_horn", 0, 12.0, 0.4),
)


def synthesise(sample_rate: int) -> Samples:
    from model.training.distillation.household import synthesise as draw

    whole = np.random.default_rng(1).normal(0, ROOM_LEVEL, round(SECONDS * sample_rate))
    for family, seed, start_s, peak in _SOUNDS:
        sound = draw(family, sample_rate, np.random.default_rng(seed))
        whole[round(start_s * sample_rate) :][: len(sound)] += sound * peak / np.abs(sound).max()
    return whole.astype(np.float32)
