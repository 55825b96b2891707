"""Franke's function with a patch of ripples, and noisy samples of it."""

import numpy as np

from model.hrbf.grid import Reals

NOISE = 0.05
SQUARE = [(0, 1), (0, 1)]
PATCH_CENTRE, PATCH_RADIUS = (0.7, 0.7), 0.15
RIPPLE_HEIGHT, RIPPLE_WAVELENGTH = 0.15, 0.05
FINE_LAYER = 8


def from_patch(points: Reals) -> Reals:
    """The distance from the patch's centre, in its radii."""
    return np.asarray(np.linalg.norm(points - PATCH_CENTRE, axis=1) / PATCH_RADIUS)


def surface(points: Reals) -> Reals:
    x, y = 9 * points.T
    franke = (
        0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
        + 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )
    fade = np.clip(4 * (1 - from_patch(points)), 0, 1)
    ripples = np.sin(2 * np.pi * (points @ (0.8, 0.6)) / RIPPLE_WAVELENGTH)
    return np.asarray(franke + RIPPLE_HEIGHT * fade * ripples)


def sample(count: int, seed: int) -> tuple[Reals, Reals]:
    random = np.random.default_rng(seed)
    points = random.random((count, 2))
    return points, surface(points) + random.normal(0, NOISE, count)


def errors(points: Reals, predicted: Reals) -> tuple[float, float]:
    """The RMS error against the clean surface, in units of the noise: everywhere, and in the patch."""
    squares = np.square((predicted - surface(points)) / NOISE)
    return float(np.sqrt(squares.mean())), float(np.sqrt(squares[from_patch(points) < 1].mean()))
