"""One label for a whole recording, from the decisions made along it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from host.link.messages import Decision
from model.bundle import SILENCE, UNKNOWN, Settings

_SHORTEST_EVENT_S = 0.01


@dataclass(frozen=True)
class Verdict:
    label: str
    """A class, `unknown` or `silence`."""
    confidence: float
    probabilities: dict[str, float]
    """Which class the sound is, if it is one of them; louder windows count more. With independent outputs,
    the highest that each class reached. All 0 for silence."""
    also: tuple[str, ...] = ()
    """With independent outputs, the other classes that raised an event, best first."""


def verdict(labels: Sequence[str], decisions: Iterable[Decision], model: Settings | None = None) -> Verdict:
    """The label with the greatest confidence × duration over its events wins, but an alert comes before
    what the `model` mutes as context, and an alarm whose rhythm was heard comes first of all.

    An average over time would lose a sneeze in the seconds around it. Memory use is constant.
    """
    independent = model is not None and model.independent
    context = model.detector.muted if model and independent else []
    alarms = [label for label, rule in model.rules.items() if rule != "loudness"] if model else []
    pooled, highest, sounding = np.zeros(len(labels)), np.zeros(len(labels)), 0.0
    scores: dict[str, float] = defaultdict(float)
    durations: dict[str, float] = defaultdict(float)
    certain: set[str] = set()
    for decision in decisions:
        if decision.label != SILENCE:
            amplitude = 10 ** (decision.level_db / 20)
            pooled += amplitude * decision.probabilities.astype(np.float64)
            np.maximum(highest, decision.probabilities, out=highest)
            sounding += amplitude
        for event in decision.events:
            if event.end is not None:
                duration = max(event.end - event.start, _SHORTEST_EVENT_S)
                scores[event.label] += event.confidence * duration
                durations[event.label] += duration
                if event.label in alarms and event.confidence >= 1:
                    certain.add(event.label)

    shares = highest if independent else pooled / (sounding or 1)
    classes = {label: float(share) for label, share in zip(labels, shares, strict=True) if label != UNKNOWN}
    total = 1 if independent else sum(classes.values()) or 1
    probabilities = {label: share / total for label, share in classes.items()}
    if scores:
        label, *others = sorted(
            scores, key=lambda label: (label not in certain, label in context, -scores[label])
        )
        return Verdict(
            label, scores[label] / durations[label], probabilities, tuple(others) if independent else ()
        )
    if sounding:
        nearest = max((share for label, share in classes.items() if label not in context), default=0.0)
        return Verdict(UNKNOWN, 1 - nearest, probabilities)
    return Verdict(SILENCE, 1.0, probabilities)
