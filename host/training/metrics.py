"""Shares and counts, with their intervals."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from scipy.special import gammaincinv

from host.training.scoring import Score
from model.bundle import SILENCE, UNKNOWN

_Z = 1.959964
"""95% of a normal distribution lies within this many deviations of its mean."""


def wilson_interval(share: float, total: int) -> tuple[float, float]:
    centre = share + _Z**2 / (2 * total)
    spread = _Z * math.sqrt(share * (1 - share) / total + (_Z / (2 * total)) ** 2)
    scale = 1 + _Z**2 / total
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def poisson_interval(count: int) -> tuple[float, float]:
    """The exact 95% interval of a count's mean."""
    return float(gammaincinv(count, 0.025)) if count else 0.0, float(gammaincinv(count + 1, 0.975))


class Rate(NamedTuple):
    hits: int
    total: int

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> "Rate":
        listed = list(outcomes)
        return cls(sum(listed), len(listed))

    @property
    def share(self) -> float | None:
        return self.hits / self.total if self.total else None

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        return wilson_interval(self.hits / self.total, self.total)

    def __str__(self) -> str:
        if not self.total:
            return "no clips"
        low, high = self.interval
        return f"{self.hits / self.total:.1%} ({low:.1%} to {high:.1%}; {self.hits} of {self.total})"


class Hourly(NamedTuple):
    events: int
    seconds: float

    @property
    def value(self) -> float | None:
        return 3600 * self.events / self.seconds if self.seconds else None

    @property
    def interval(self) -> tuple[float, float]:
        low, high = poisson_interval(self.events)
        return 3600 * low / self.seconds, 3600 * high / self.seconds

    def __str__(self) -> str:
        if not self.seconds:
            return "not known"
        low, high = self.interval
        return f"{self.value:.1f} ({low:.1f} to {high:.1f}; {self.events} in {self.seconds / 60:.1f} min)"


def accuracy(scores: Iterable[Score]) -> Rate:
    """How often the likeliest class is right, among clips that have a class."""
    return Rate.of(score.top_class == score.truth for score in scores if score.truth != UNKNOWN)


def recall(scores: Iterable[Score]) -> Rate:
    """How often the verdict is right, where `unknown` counts as wrong."""
    return Rate.of(score.verdict.label == score.truth for score in scores if score.truth != UNKNOWN)


def false_alarms(scores: Iterable[Score]) -> Rate:
    """How often an unrelated sound is given a class."""
    return Rate.of(
        score.verdict.label not in (UNKNOWN, SILENCE) for score in scores if score.truth == UNKNOWN
    )
