"""One label for a whole recording, from the decisions made along it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from host.link.messages import Decision
from model.bundle import SILENCE, UNKNOWN

_SHORTEST_EVENT_S = 0.01


@dataclass(frozen=True)
class Verdict:
    label: str
    """A class, `unknown` or `silence`."""
    confidence: float
    probabilities: dict[str, float]
    """Which class the sound is, if it is one of them. Louder windows count more. All 0 for silence."""


def verdict(labels: Sequence[str], decisions: Iterable[Decision]) -> Verdict:
    """The label with the greatest confidence × duration over its events wins.

    An average over time would lose a sneeze in the seconds around it. Memory use is constant.
    """
    pooled, sounding = np.zeros(len(labels)), 0.0
    scores: dict[str, float] = defaultdict(float)
    durations: dict[str, float] = defaultdict(float)
    for decision in decisions:
        if decision.label != SILENCE:
            amplitude = 10 ** (decision.level_db / 20)
            pooled += amplitude * decision.probabilities.astype(np.float64)
            sounding += amplitude
        for event in decision.events:
            if event.end is not None:
                duration = max(event.end - event.start, _SHORTEST_EVENT_S)
                scores[event.label] += event.confidence * duration
                durations[event.label] += duration

    classes = {label: float(share) for label, share in zip(labels, pooled, strict=True) if label != UNKNOWN}
    total = sum(classes.values())
    probabilities = {label: share / total if total else 0.0 for label, share in classes.items()}
    if scores:
        label = max(scores, key=scores.__getitem__)
        return Verdict(label, scores[label] / durations[label], probabilities)
    if sounding:
        return Verdict(UNKNOWN, 1 - max(classes.values(), default=0.0) / sounding, probabilities)
    return Verdict(SILENCE, 1.0, probabilities)
