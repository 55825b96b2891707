"""Logistic regressions on features, many at once, each telling one class from everything else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from model.bundle import UNKNOWN
from model.datasets.sounds import Sound
from model.frontend import Floats
from model.training.head.features import Steps
from model.training.head.graft import Head
from model.training.head.recipe import Learning

# What each kind of step weighs in all, where a class's own weigh 1.
_OTHER_CLASSES, _EVERYDAY, _MOST_BACKGROUND = 1.0, 30.0, 30.0
_BACKGROUND_STEP = 0.01
_STEPS_DURING, _STEPS_APART, _MOST_STEPS = 24, 6, 60_000
_WEAK_SHARE = 0.4
"""So many of a clip's steps may be pauses, and are left out once it is known which."""
_MISLABELLED_QUANTILE = 0.8
"""Everyday sound that outscores this share of a class's steps is taken to be that sound."""
_ITERATIONS = 25, 12
_SPREAD_FLOOR, _WHITENING, _CURVATURE, _BIAS_UNIT = 0.3, 0.3, 0.03, 3.0
_NEVER = -100.0


class Output(NamedTuple):
    label: str
    learns_from: NDArray[np.bool_]
    """A mark for each sound."""


def fit_head(
    sounds: Sequence[Sound],
    steps: Sequence[Steps],
    outputs: Sequence[Output],
    everyday: Floats,
    learning: Learning,
    seed: int,
) -> Head:
    """An output depends on no sound that it does not learn from. With none of its class, it never fires."""
    features, owners, during = _draw(sounds, steps, np.random.default_rng(seed))
    columns = [_weigh(sounds, owners, during, output) for output in outputs]
    weights = np.column_stack(
        [np.r_[own, np.full(len(everyday), _EVERYDAY / len(everyday))] for own, _ in columns]
    )
    truth = np.column_stack([np.r_[own, np.zeros(len(everyday), bool)] for _, own in columns])
    problem = _Problem(np.vstack([features, everyday]), everyday, truth, learning.stiffness)
    logits = problem.solve(weights, _ITERATIONS[0])
    for own_weights, own_truth, own_logits in zip(weights.T, truth.T, logits.T, strict=True):
        _reconsider(own_weights, np.flatnonzero(own_truth), own_logits, owners)
    problem.solve(weights, _ITERATIONS[1])
    head, learnt = problem.head(), np.asarray(truth.any(axis=0))
    return Head(head.weights * learnt[:, None], np.where(learnt, head.bias + learning.eagerness, _NEVER))


def _draw(
    sounds: Sequence[Sound], steps: Sequence[Steps], random: np.random.Generator
) -> tuple[Floats, NDArray[np.int64], NDArray[np.bool_]]:
    """Some steps of each sound: their features, their sounds' numbers, and whether the sound is on."""
    per_sound = max(2, min(_STEPS_DURING, _MOST_STEPS // len(sounds)))
    rows, owners, during = [], [], []
    for number, (sound, own) in enumerate(zip(sounds, steps, strict=True)):
        apart = max(2, _MOST_STEPS // len(sounds)) if sound.label == UNKNOWN else _STEPS_APART
        for features, most, is_on in ((own.during, per_sound, True), (own.apart, apart, False)):
            rows.append(random.permutation(features)[:most])
            owners += [number] * len(rows[-1])
            during += [is_on] * len(rows[-1])
    return np.concatenate(rows), np.array(owners), np.array(during)


def _weigh(
    sounds: Sequence[Sound], owners: NDArray[np.int64], during: NDArray[np.bool_], output: Output
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each step's weight for one output, and whether it should fire. A short sound counts as a long one."""
    used = output.learns_from & [output.label not in sound.also for sound in sounds]
    same = np.array([sound.label == output.label for sound in sounds])
    own, other, background = (
        used[owners] & kind for kind in (during & same[owners], during & ~same[owners], ~during)
    )
    share = 1 / np.maximum(1, np.bincount(owners[during], minlength=len(sounds)))[owners]
    weights = np.zeros(len(owners))
    weights[own] = share[own] / share[own].sum()
    weights[other] = _OTHER_CLASSES * share[other] / share[other].sum()
    weights[background] = min(_BACKGROUND_STEP, _MOST_BACKGROUND / max(1, background.sum()))
    return weights, own


def _reconsider(
    weights: NDArray[np.float64], own: NDArray[np.intp], logits: Floats, owners: NDArray[np.int64]
) -> None:
    """Leaves out the steps whose labels the first fit gives reason to doubt."""
    if not len(own):
        return
    everyday = slice(len(owners), None)
    weights[everyday] *= logits[everyday] < np.quantile(logits[own], _MISLABELLED_QUANTILE)
    for rows in np.split(own, np.flatnonzero(np.diff(owners[own])) + 1):
        weights[rows[np.argsort(logits[rows])[: int(_WEAK_SHARE * len(rows))]]] = 0
    weights[own] /= weights[own].sum()


class _Problem:
    """The weights are sought along the axes of everyday sound, scaled so that L-BFGS needs few steps."""

    def __init__(
        self, features: Floats, everyday: Floats, truth: NDArray[np.bool_], stiffness: float
    ) -> None:
        variance = everyday.var(axis=0)
        self._mean, self._spread = everyday.mean(axis=0), np.sqrt(variance + _SPREAD_FLOOR * variance.mean())
        self._features, self._truth = (features - self._mean) / self._spread, truth.astype(np.float32)
        standard = self._features[-len(everyday) :]
        powers, axes = np.linalg.eigh(standard.T @ standard / len(standard))
        penalty = stiffness * (powers.clip(0) + 0.1) ** _WHITENING
        curvature = _CURVATURE * powers.clip(0) + penalty
        self._axes, self._penalty = axes / np.sqrt(curvature), (penalty / curvature)[:, None]
        self._solution = np.zeros((1 + len(axes), truth.shape[1]), np.float32)
        """The biases, then the weights."""
        self._solution[0] = -2

    def solve(self, weights: NDArray[np.float64], iterations: int) -> Floats:
        """Goes on from the last solution, and gives every step's logits."""
        step_weights = weights.astype(np.float32)

        def loss_and_gradient(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            solution = flat.reshape(self._solution.shape).astype(np.float32)
            logits = self._logits(solution)
            chances = expit(logits)
            losses = np.maximum(logits, 0) - np.log(np.maximum(chances, 1 - chances)) - self._truth * logits
            errors, pull = step_weights * (chances - self._truth), self._penalty * solution[1:]
            gradient = np.vstack(
                [_BIAS_UNIT * errors.sum(axis=0), self._axes.T @ (self._features.T @ errors) + pull]
            )
            loss = (step_weights * losses).sum(dtype=float) + (pull * solution[1:]).sum(dtype=float) / 2
            return float(loss), gradient.ravel().astype(float)

        start = self._solution.ravel().astype(float)
        found = minimize(
            loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": iterations}
        )
        self._solution = found.x.reshape(self._solution.shape).astype(np.float32)
        return self._logits(self._solution)

    def head(self) -> Head:
        weights = (self._axes @ self._solution[1:]).T / self._spread
        return Head(weights, _BIAS_UNIT * self._solution[0] - weights @ self._mean)

    def _logits(self, solution: Floats) -> Floats:
        logits: Floats = self._features @ (self._axes @ solution[1:]) + _BIAS_UNIT * solution[0]
        return logits
