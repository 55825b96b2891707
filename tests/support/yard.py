"""Recordings of a quiet place, with a few sounds at known times."""

import numpy as np

RATE = 16_000


def whistle(seed):
    """1.2 s long."""
    time, pitch = np.arange(round(1.2 * RATE)) / RATE, np.random.default_rng(seed).uniform(1750, 1850)
    return 0.1 * np.sin(2 * np.pi * pitch * time + 40 * np.sin(30 * time)) * np.hanning(len(time)) ** 0.2


def knock(seed):
    """Three blows in 0.8 s."""
    random, time = np.random.default_rng(seed), np.arange(RATE // 4) / RATE
    modes = random.uniform(0.95, 1.05) * np.array([[130], [290], [610], [1100]])
    blow = np.sin(2 * np.pi * modes * time).sum(axis=0) + random.normal(size=len(time)) * np.exp(-150 * time)
    return np.tile(0.08 * blow * np.exp(-45 * time), 3)


def yard(seconds, sounds, seed):
    samples = np.random.default_rng([seed, 1]).normal(0, 0.002, round(seconds * RATE))
    for start_s, sound in sounds:
        samples[round(start_s * RATE) :][: len(sound)] += sound
    return samples.astype(np.float32)
