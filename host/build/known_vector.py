"""A spectrogram with a known answer, to check a board against."""

from dataclasses import dataclass

import numpy as np

from host.build.generated import render
from model.bundle import Bundle
from model.frontend import Floats
from model.reference import Reference

_CANDIDATES = 16


@dataclass(frozen=True, eq=False)
class KnownVector:
    spectrogram: Floats
    probabilities: Floats
    tolerance: float = 1e-4
    """What floats may differ by. It is far below one step of an int8 probability."""


def known_vector(bundle: Bundle) -> KnownVector:
    """Of some noises, the one that the network is least sure of: a saturated softmax would hide errors."""
    settings, reference = bundle.settings, Reference(bundle.tflite)
    samples = settings.front_end.fft_size + settings.front_end.hop * (settings.window_frames - 1)
    vectors = []
    for seed in range(_CANDIDATES):
        random = np.random.default_rng(seed)
        noise = np.convolve(random.normal(0, 0.05, samples), random.random(1 + seed), "same")
        swell = np.abs(np.sin(np.linspace(0, random.uniform(1, 30), samples))) ** random.uniform(0, 20)
        spectrogram = bundle.front_end().feed(noise * swell).values
        outputs = reference.run_real(spectrogram)
        answers = outputs[settings.probabilities_output].reshape(-1)
        vectors.append(KnownVector(spectrogram, np.pad(answers, (0, len(settings.labels) - len(answers)))))
    return min(vectors, key=lambda vector: vector.probabilities.max())


def vector_files(bundle: Bundle) -> dict[str, str]:
    return render(["known_vector.h"], vector=known_vector(bundle))
