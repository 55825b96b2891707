"""A model's embedding at every step of a sound."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.audio import read_sound
from model.bundle import Bundle
from model.errors import EarmarkError
from model.features.network import Network
from model.features.tracer import Tracer
from model.frontend import Floats, Frames


class Embeddings(NamedTuple):
    """One row for each step. The last steps lie after the sound, as its end passes through the window."""

    times: NDArray[np.float64]
    """Seconds at the end of each step's window."""
    vectors: Floats
    """Sounds that are alike point the same way, so compare them by their cosine."""
    probabilities: Floats
    """The network's own, before any rule, smoothing or taught sound."""


class Embedder:
    """It is not to be shared between threads."""

    def __init__(self, model: Bundle | str | Path | None = None) -> None:
        self.bundle = bundle = model if isinstance(model, Bundle) else Bundle.load(model)
        settings, outputs = bundle.settings, Network(bundle.tflite).outputs
        if settings.embedding_output is None:
            raise EarmarkError(f"The model {bundle.name} has no embedding.", "use the default model.")
        self.step_s = settings.step_frames / settings.front_end.frames_per_second
        self._tracer = Tracer(
            bundle, [outputs[settings.embedding_output], outputs[settings.probabilities_output]]
        )

    def embed(self, sound: str | Path | NDArray[Any], sample_rate: float | None = None) -> Embeddings:
        """Of a file, or of an array with its rate."""
        front_end = self.bundle.front_end()
        blocks = read_sound(sound, sample_rate, front_end.settings.sample_rate)
        return self.embed_frames(map(front_end.feed, blocks))

    def embed_frames(self, frames: Frames | Iterable[Frames]) -> Embeddings:
        blocks = [frames] if isinstance(frames, Frames) else frames
        parts = self._tracer.trace(block.values for block in blocks)
        vectors, probabilities = (np.concatenate(pieces) for pieces in zip(*parts, strict=True))
        times = np.arange(1, len(vectors) + 1, dtype=np.float64) * self.step_s
        return Embeddings(times, vectors, probabilities)


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-9))
    return scaled
