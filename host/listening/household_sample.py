"""A few seconds of synthetic household sound, for a first try of a model with independent outputs."""

import numpy as np

from host.listening.sample import Wave, band
from model.audio import Samples

DESCRIPTION = "synthetic sound, not a recording: a knock, a doorbell, and a smoke alarm with a car's horn"
SECONDS = 19.0
ROOM_LEVEL = 2e-4


def synthesise(sample_rate: int) -> Samples:
    random = np.random.default_rng(1)
    time = np.arange(round(SECONDS * sample_rate)) / sample_rate
    wood = band(random.normal(size=len(time)), sample_rate, 200, 400)
    sounds = (
        (0.4, _knock(time - 0.6, wood)),
        (0.3, _chime(time - 4)),
        (0.25, _alarm(time - 9.5)),
        (0.4, _horn(time - 12)),
    )
    whole = random.normal(0, ROOM_LEVEL, len(time))
    for peak, sound in sounds:
        whole += peak * sound / np.abs(sound).max()
    return whole.astype(np.float32)


def _tone(time: Wave, hz: float) -> Wave:
    return np.sin(2 * np.pi * hz * time, dtype=np.float64)


def _fading(time: Wave, decay_s: float) -> Wave:
    return np.where(time >= 0, np.exp(-np.abs(time) / decay_s), 0)


def _between(time: Wave, start_s: float, end_s: float) -> Wave:
    return np.clip(np.minimum(time - start_s, end_s - time) / 0.005, 0, 1)


def _knock(time: Wave, wood: Wave) -> Wave:
    panel = wood + _tone(time, 130) + _tone(time, 290) + _tone(time, 520)
    return np.asarray(panel * sum(_fading(time - 0.22 * blow, 0.02) for blow in range(5)))


def _chime(time: Wave) -> Wave:
    """Two bars, a major third apart. A bar's second mode is 2.756 times its first."""
    bars = [
        (_tone(time, hz) + 0.4 * _tone(time, 2.756 * hz)) * _fading(time - start_s, 0.8)
        for hz, start_s in ((740, 0), (587, 0.6))
    ]
    return np.asarray(sum(bars) * _between(time, 0, 4))


def _alarm(time: Wave) -> Wave:
    """The quick beeps of an older alarm, which the network knows sooner than T3's rhythm."""
    return np.asarray(_tone(time, 3200) * _between(time, 0, 6) * _between(time % 0.25, 0, 0.18))


def _horn(time: Wave) -> Wave:
    chord = sum(_tone(time, order * hz) / order**0.3 for hz in (410, 505) for order in range(1, 6))
    return np.asarray(chord * sum(_between(time, at, at + 0.55) for at in (0, 0.75, 1.5)))
