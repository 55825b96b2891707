"""A few seconds of synthetic sound, for a first try with no microphone and no recording."""

import numpy as np
from numpy.typing import NDArray

from model.audio import Samples

Wave = NDArray[np.float64]

DESCRIPTION = "synthetic sound, not a recording: rain, a clock and a helicopter"
SOUND_S = 4.5
PAUSE_S = 2.2
ROOM_LEVEL = 2e-5


def synthesise(sample_rate: int) -> Samples:
    random = np.random.default_rng(1)
    time = np.arange(round(SOUND_S * sample_rate)) / sample_rate
    fade = np.minimum(1, np.minimum(time, SOUND_S - time) / 0.05)
    pause = np.zeros(round(PAUSE_S * sample_rate))
    parts = []
    for make in (_rain, _clock, _helicopter):
        sound = make(time, sample_rate, random) * fade
        parts += [0.5 * sound / np.abs(sound).max(), pause]
    whole = np.concatenate(parts)
    return (whole + random.normal(0, ROOM_LEVEL, len(whole))).astype(np.float32)


def band(wave: Wave, sample_rate: int, lowest_hz: float, highest_hz: float) -> Wave:
    """A gentle band-pass filter. The result has unit power."""
    hz = np.fft.rfftfreq(len(wave), 1 / sample_rate)
    response = hz / np.hypot(hz, lowest_hz) * highest_hz / np.hypot(hz, highest_hz)
    filtered = np.fft.irfft(np.fft.rfft(wave) * response, len(wave))
    return filtered / float(filtered.std())


def _rain(time: Wave, sample_rate: int, random: np.random.Generator) -> Wave:
    """Hundreds of drops a second, over the hiss of those too far away to tell apart."""
    drops = (random.random(len(time)) < 600 / sample_rate) * random.laplace(size=len(time))
    hiss = random.normal(size=len(time))
    return band(hiss, sample_rate, 300, 3000) + 0.5 * band(drops, sample_rate, 1000, 6000)


def _clock(time: Wave, sample_rate: int, random: np.random.Generator) -> Wave:
    """Two ticks and two tocks a second. The escapement strikes, and each of the case's modes rings."""
    modes, beat_s = 60, 0.25
    since = time[: round(beat_s * sample_rate)]
    hz = np.geomspace(300, 7000, modes) * random.uniform(0.9, 1.1, modes)
    ringing = np.sin(2 * np.pi * np.outer(hz, since)) * np.exp(
        -np.outer(random.uniform(40, 160, modes), since)
    )
    tick_tock = (random.choice([-1, 1], modes) * random.random((2, modes)) ** 2 @ ringing).reshape(-1)
    strike = band(random.normal(size=len(time)), sample_rate, 300, 6000) * np.exp(-(time % beat_s) / 0.004)
    room = band(random.normal(size=len(time)), sample_rate, 50, 800)
    wave: Wave = np.resize(tick_tock / np.abs(tick_tock).max(), len(time)) + 0.3 * strike + 0.01 * room
    return wave


def _helicopter(time: Wave, sample_rate: int, random: np.random.Generator) -> Wave:
    """Blades that chop the air thirteen times a second, and a turbine's whine."""
    chop = np.exp(-(time * 13 % 1) / 0.25)
    rumble = band(random.normal(size=len(time)), sample_rate, 40, 150)
    wave: Wave = (
        rumble * (0.25 + chop)
        + 0.6 * band(chop, sample_rate, 30, 200)
        + 0.01 * np.sin(2 * np.pi * 4100 * time)
    )
    return wave
