"""What a head learns from: the features at each step of a sound, as recorded and as heard elsewhere."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.audio import Samples
from model.bundle import UNKNOWN, Bundle
from model.datasets.sounds import Sound
from model.datasets.spans import Span
from model.features.network import Network
from model.features.tracer import Tracer
from model.frontend import Floats
from model.training import acoustics
from model.training.head.graft import find_features
from model.training.head.recipe import Variation
from model.training.synthesiser import Synthesiser

_ONSET_S, _LINGER_S = 0.3, 0.5
"""A step hears a sound from this long after its start until this long after its end."""
_FORGOTTEN_S = 2.0
_LEAD_S = 1.0


class Steps(NamedTuple):
    """The features of one sound, a row for each step."""

    during: Floats
    apart: Floats
    """Where the sound has not begun, or has long ended."""


class Extractor:
    def __init__(self, bundle: Bundle) -> None:
        network = Network(bundle.tflite)
        tensor = find_features(network, bundle)
        self.bundle, self._tracer = bundle, Tracer(bundle, [tensor])
        self.scale = network.quantisation(tensor)[0]
        """Every feature is a multiple of this."""
        self._rate = bundle.settings.front_end.sample_rate
        self._step_s = bundle.settings.step_frames / bundle.settings.front_end.frames_per_second

    def along(self, frames: Iterable[Floats]) -> Iterator[Floats]:
        return (features for (features,) in self._tracer.trace(frames))

    def features(self, samples: Samples) -> Floats:
        return np.concatenate(list(self.along([self.bundle.front_end().feed(samples).values])))

    def steps(self, sound: Sound, variation: Variation, seed: int) -> Steps:
        """The variations depend on the sound and the seed alone, so no other clip leaks into them."""
        if sound.label == UNKNOWN:
            features = self.features(sound.samples)
            return Steps(features[:0], features)
        random = np.random.default_rng([seed, *hashlib.sha256(sound.samples.tobytes()).digest()[:8]])
        during, apart = [], []
        for samples, spans in self._versions(sound, variation, random):
            features = self.features(samples)
            times = np.arange(1, len(features) + 1, dtype=np.float64) * self._step_s
            during.append(features[_within(times, spans, _ONSET_S, _LINGER_S)])
            apart.append(features[~_within(times, spans, 0, _FORGOTTEN_S)])
        return Steps(np.concatenate(during), np.concatenate(apart))

    def _versions(
        self, sound: Sound, variation: Variation, random: np.random.Generator
    ) -> Iterator[tuple[Samples, list[Span]]]:
        spans = list(sound.spans) or [(0.0, len(sound.samples) / self._rate)]
        yield sound.samples, spans
        for _ in range(variation.copies):
            speed = variation.speed ** random.uniform(-1, 1)
            samples = acoustics.change_speed(sound.samples, speed)
            moved = [(_LEAD_S + start / speed, _LEAD_S + end / speed) for start, end in spans]
            samples = np.pad(samples, round(_LEAD_S * self._rate))
            if random.random() < variation.room:
                samples = acoustics.reverberate(samples, acoustics.random_room(self._rate, random))
            level = samples[_within(np.arange(len(samples)) / self._rate, moved, 0, 0)].std()
            noise = Synthesiser(self._rate, random).coloured(2 * self._rate).astype(np.float32)
            noise *= level * 10 ** (-random.uniform(*variation.snr_db) / 20)
            yield samples + np.resize(noise, len(samples)), moved


def _within(
    times: NDArray[np.float64], spans: list[Span], onset_s: float, linger_s: float
) -> NDArray[np.bool_]:
    inside = np.zeros(len(times), bool)
    for start, end in spans:
        inside[slice(*np.searchsorted(times, (start + onset_s, end + linger_s)))] = True
    return inside
