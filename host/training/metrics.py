"""Shares of clips that were right or wrong, with their intervals."""

from collections.abc import Iterable
from typing import NamedTuple

from scipy import stats

from host.training.scoring import Score
from model.bundle import SILENCE, UNKNOWN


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
        low, high = stats.binomtest(self.hits, self.total).proportion_ci(method="wilson")
        return float(low), float(high)

    def __str__(self) -> str:
        if not self.total:
            return "no clips"
        low, high = self.interval
        return f"{self.hits / self.total:.1%} ({low:.1%} to {high:.1%}; {self.hits} of {self.total})"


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
