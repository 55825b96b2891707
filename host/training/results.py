"""What an evaluation found, and the figures that follow from it."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from host.training.metrics import Rate, accuracy, false_alarms, recall
from host.training.scoring import Score
from model.bundle import SILENCE, UNKNOWN, Bundle

WORST = 15


@dataclass
class Round:
    """One model, on the sounds that it has not seen."""

    bundle: Bundle
    files: list[str]
    scores: list[Score]
    peaks: list[list[float]]
    """For each score, the highest smoothed probability of each class. Empty if nothing needs it."""
    degraded: dict[str, list[Score]]
    fold: int | None = None
    floating: list[Score] = field(default_factory=list)
    curve: list[dict[str, float]] = field(default_factory=list)
    """The pilot's checks, in a form that needs no TensorFlow to unpickle."""


@dataclass(frozen=True)
class Evaluation:
    subject: str
    method: str
    classes: list[str]
    rounds: list[Round]

    @property
    def scores(self) -> list[Score]:
        return [score for result in self.rounds for score in result.scores]

    def headlines(self) -> dict[str, Rate]:
        rounds = self.rounds
        rates = {
            "accuracy": accuracy(self.scores),
            "accuracy in float": accuracy(score for result in rounds for score in result.floating),
            **{
                f"accuracy, {name}": accuracy(score for result in rounds for score in result.degraded[name])
                for name in rounds[0].degraded
            },
            "recall of the verdict": recall(self.scores),
            "unrelated sounds given a class": false_alarms(self.scores),
        }
        # A lone class is always the likeliest, so its accuracy says nothing.
        hidden = "accuracy" if len(self.classes) == 1 else ()
        return {name: rate for name, rate in rates.items() if rate.total and not name.startswith(hidden)}

    def by_fold(self) -> list[tuple[int | None, Rate, Rate, Rate]]:
        """Each fold's number, its accuracy in int8 and in float, and the recall of the verdict."""
        return [
            (result.fold, accuracy(result.scores), accuracy(result.floating), recall(result.scores))
            for result in self.rounds
        ]

    def by_class(self) -> list[tuple[str, Rate, Rate, Rate]]:
        """Each class's accuracy, and the precision and recall of the verdict."""
        scores, rows = self.scores, []
        for label in self.classes:
            own = [score for score in scores if score.truth == label]
            precision = Rate.of(score.truth == label for score in scores if score.verdict.label == label)
            rows.append((label, accuracy(own), precision, recall(own)))
        return rows

    def confusion(self) -> tuple[list[str], NDArray[np.int64]]:
        """Truth by verdict, with silence counted as unknown."""
        labels, scores = [*self.classes, UNKNOWN], self.scores
        heard = [UNKNOWN if score.verdict.label == SILENCE else score.verdict.label for score in scores]
        counts = Counter(zip((score.truth for score in scores), heard, strict=True))
        return labels, np.array([[counts[truth, label] for label in labels] for truth in labels])

    def trade_off(self) -> list[tuple[float, float, float]]:
        """Threshold, false alarms and recall, if all classes had one threshold. Needs both kinds of clip."""
        classes = self.classes
        truth = np.array(
            [-1 if score.truth == UNKNOWN else classes.index(score.truth) for score in self.scores]
        )
        peaks = np.array([row for result in self.rounds for row in result.peaks])
        if not peaks.size:
            return []
        highest, right = peaks.max(axis=1), peaks.argmax(axis=1) == truth
        return [
            (
                float(level),
                float(np.mean(highest[truth < 0] >= level)),
                float(np.mean((right & (highest >= level))[truth >= 0])),
            )
            for level in np.arange(20, 100) / 100
        ]

    def worst(self) -> list[Score]:
        """The wrong verdicts, those most sure of a wrong class first."""
        wrong = [
            score
            for score in self.scores
            if score.verdict.label != score.truth and (score.truth, score.verdict.label) != (UNKNOWN, SILENCE)
        ]
        return sorted(
            wrong, key=lambda score: (score.verdict.label in (UNKNOWN, SILENCE), -score.verdict.confidence)
        )[:WORST]
