"""What the real listener makes of labelled sounds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from host.device.listener import Listener
from host.device.verdict import Verdict, verdict
from model.audio import Samples
from model.bundle import UNKNOWN, Bundle
from model.datasets.sounds import Sound
from model.datasets.spans import Place
from model.training import acoustics
from model.training.negatives import SYNTHETIC
from model.training.recipe import Detector
from model.training.thresholds import choose_thresholds

Condition = Callable[[Samples, int, np.random.Generator], Samples]
"""Alters samples, given their rate."""

QUIETER, ROOM, NOISE = "30 dB quieter", "in a simulated room", "white noise at 15 dB SNR"
CONDITIONS: dict[str, Condition] = {
    QUIETER: lambda samples, rate, random: samples * np.float32(10 ** (-30 / 20)),
    ROOM: lambda samples, rate, random: acoustics.reverberate(samples, acoustics.random_room(rate, random)),
    NOISE: lambda samples, rate, random: acoustics.add_noise(
        samples, random.standard_normal(len(samples), np.float32), 15
    ),
}
_LOWEST_THRESHOLD = 0.02
_MOST_FOR_CALIBRATION = 300


@dataclass(frozen=True)
class Score:
    name: str
    truth: str
    verdict: Verdict
    place: Place | None = None
    events: tuple[str, ...] = ()
    """The label of each."""

    @property
    def top_class(self) -> str:
        """The likeliest class, whatever the thresholds. Silence has none."""
        probabilities = self.verdict.probabilities
        return max(probabilities, key=probabilities.__getitem__) if any(probabilities.values()) else UNKNOWN


def place_of(sound: Sound, bundle: Bundle) -> Place:
    start_s = sound.start_s or 0.0
    return Place(
        Path(sound.name), start_s, start_s + len(sound.samples) / bundle.settings.front_end.sample_rate
    )


class Scorer:
    def __init__(self, bundle: Bundle, wanted: Sequence[str] = ()) -> None:
        """A label that the bundle mutes is no class here, unless it is `wanted`."""
        settings = bundle.settings
        muted = [label for label in settings.detector.muted if label not in wanted]
        self._bundle, self._wanted = bundle, wanted
        self._detector = settings.detector.model_copy(update={"muted": muted})
        self._listener = Listener(bundle)
        self.classes = [label for label in settings.labels if label not in (UNKNOWN, *muted)]

    def score(self, sound: Sound) -> Score:
        settings = self._bundle.settings
        decisions = self._listener.hear(self._bundle.front_end().feed(sound.samples), self._detector)
        found = verdict(settings.labels, decisions, settings)
        # Sounds that overlap do not compete, so the likeliest is chosen among those that the data can tell.
        rivals = self._wanted if settings.independent and len(self._wanted) > 1 else self.classes
        shares = {label: share for label, share in found.probabilities.items() if label in rivals}
        return Score(
            sound.title,
            sound.label,
            replace(found, probabilities=shares),
            place_of(sound, self._bundle),
            tuple(event.label for step in decisions for event in step.events if event.end is None),
        )

    def peaks(self, sound: Sound) -> list[float]:
        """For each class, the highest threshold at which this sound would raise its event."""
        settings = self._bundle.settings
        eager = self._detector.model_copy(update={"thresholds": [_LOWEST_THRESHOLD] * len(settings.labels)})
        peaks = dict.fromkeys(self.classes, 0.0)
        for decision in self._listener.hear(self._bundle.front_end().feed(sound.samples), eager):
            for event in decision.events:
                peaks[event.label] = max(peaks[event.label], event.confidence)
        return list(peaks.values())


def altered(sounds: Iterable[Sound], condition: Condition, sample_rate: int, seed: int) -> Iterator[Sound]:
    random = np.random.default_rng(seed)
    return (replace(sound, samples=condition(sound.samples, sample_rate, random)) for sound in sounds)


def calibrate(bundle: Bundle, unseen: Sequence[Sound], detector: Detector, seed: int) -> list[float]:
    """A threshold for each label, from sounds that `bundle` was not trained on, clean and degraded."""
    random, rate = np.random.default_rng(seed), bundle.settings.front_end.sample_rate
    shuffled = [unseen[index] for index in random.permutation(len(unseen))]
    positives = [sound for sound in shuffled if sound.label != UNKNOWN][:_MOST_FOR_CALIBRATION]
    # The user's own background comes first, so that it is not crowded out by the synthetic.
    negatives = sorted(
        (sound for sound in shuffled if sound.label == UNKNOWN),
        key=lambda sound: sound.kind.startswith(SYNTHETIC),
    )
    sounds = [*positives, *negatives[:_MOST_FOR_CALIBRATION]]
    for condition in (ROOM, NOISE):
        sounds += altered(positives, CONDITIONS[condition], rate, seed)
    scorer = Scorer(bundle)
    peaks = np.array([scorer.peaks(sound) for sound in sounds]).reshape(len(sounds), len(scorer.classes))
    truth = np.array(
        [-1 if sound.label == UNKNOWN else scorer.classes.index(sound.label) for sound in sounds], int
    )
    chosen = dict(zip(scorer.classes, choose_thresholds(peaks, truth, detector), strict=True))
    return [chosen.get(label, 1.0) for label in bundle.settings.labels]


def with_thresholds(bundle: Bundle, thresholds: list[float]) -> Bundle:
    detector = bundle.settings.detector.model_copy(update={"thresholds": thresholds})
    return replace(bundle, settings=bundle.settings.model_copy(update={"detector": detector}))
