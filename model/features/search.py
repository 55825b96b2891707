"""Ranking the moments of a recording by their likeness to a few examples."""

from typing import NamedTuple

import numpy as np

from model.audio import Samples
from model.datasets.spans import Span, standing_out
from model.features.embedder import Embedder, Embeddings, unit
from model.frontend import Floats

# As shares of the network's window: a sound fills the embedding from the first after its start until the
# second after its end.
_ONSET, _LINGER = 0.3, 0.4
_LONGEST_AVERAGE_S = 2.5
_PRIOR_S = 480.0
"""A recording of this length has half a say in which directions count for less."""
_MOST_SAY = 0.9
_EXTENT = 0.8
"""A place lasts while its score stays above this share of its best."""
_APART_S = 1.5
_SHORTEST_S = 0.3


class Likeness(NamedTuple):
    start: float
    end: float
    score: float


class Query:
    def __init__(self, embedder: Embedder) -> None:
        self.bundle, self._embedder = embedder.bundle, embedder
        settings = embedder.bundle.settings
        self._window_s = settings.window_frames / settings.front_end.frames_per_second
        self._examples: list[Floats] = []

    def add(self, samples: Samples, marked: Span | None = None) -> None:
        """The sound is what is `marked`, or what stands out, or else all of it."""
        rate, step_s = self.bundle.settings.front_end.sample_rate, self._embedder.step_s
        spans = [marked] if marked else standing_out(samples, rate) or [(0.0, len(samples) / rate)]
        times, vectors, _ = self._embedder.embed(samples, rate)
        during = np.zeros(len(times), bool)
        for start, end in spans:
            first = min(start + _ONSET * self._window_s, times[-1])
            during |= (times >= first) & (times <= max(first + step_s, end + _LINGER * self._window_s))
        self._examples.append(vectors[during])

    def search(self, recording: Embeddings, seconds: float, top: int) -> list[Likeness]:
        """The best places, none of which overlap, best first."""
        scores, found = self._scores(recording.vectors), list[Likeness]()
        apart = round(_APART_S / self._embedder.step_s)
        taken = np.zeros(len(scores), bool)
        peaks = np.flatnonzero((scores >= np.r_[scores[1:], 0]) & (scores > np.r_[0, scores[:-1]].clip(0)))
        for peak in peaks[np.argsort(-scores[peaks], kind="stable")].tolist():
            if taken[peak]:
                continue
            first = last = peak
            while first > 0 and not taken[first - 1] and scores[first - 1] >= _EXTENT * scores[peak]:
                first -= 1
            while (
                last + 1 < len(scores) and not taken[last + 1] and scores[last + 1] >= _EXTENT * scores[peak]
            ):
                last += 1
            taken[max(0, first - apart) : last + apart + 1] = True
            start = max(0.0, min(recording.times[first] - _ONSET * self._window_s, seconds - _SHORTEST_S))
            end = min(seconds, max(recording.times[last] - _LINGER * self._window_s, start + _SHORTEST_S))
            if end > start:
                found.append(Likeness(float(start), float(end), float(scores[peak])))
            if len(found) == top:
                break
        return found

    def _scores(self, vectors: Floats) -> Floats:
        """Each step's cosine with the nearest example, or with their mean."""
        axes = self._whitening(vectors)
        means = unit(np.array([unit(example @ axes).mean(axis=0) for example in self._examples]))
        length = np.median([len(example) for example in self._examples]) // 2
        steps = int(np.clip(length, 1, max(1, _LONGEST_AVERAGE_S / self._embedder.step_s)))
        padded = np.pad(unit(vectors @ axes), ((steps // 2, (steps - 1) // 2), (0, 0)))
        averaged = padded[: len(vectors)].copy()
        for shift in range(1, steps):
            averaged += padded[shift:][: len(vectors)]
        scores: Floats = (unit(averaged) @ np.vstack([means, unit(means.mean(axis=0))]).T).max(axis=1)
        return scores

    def _whitening(self, vectors: Floats) -> Floats:
        """What varies all through a recording is its background, and says little about a rare sound."""
        centred = vectors - vectors.mean(axis=0)
        powers, axes = np.linalg.eigh(centred.T @ centred / len(vectors))
        seconds = len(vectors) * self._embedder.step_s
        say = min(_MOST_SAY, seconds / (seconds + _PRIOR_S))
        scaled: Floats = axes / np.sqrt(1 - say + say * powers.clip(0) / max(powers.mean(), 1e-12))
        return scaled.astype(np.float32)
