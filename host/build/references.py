"""A bundle's references, as the values of the learner's C tables."""

from itertools import accumulate

import numpy as np

from host.link.messages import short_name
from host.link.protocol import MAX_EMBEDDING
from model.bundle import Bundle
from model.references import References


def direction_size(bundle: Bundle, embedding_size: int) -> int:
    """The bytes of an example: the embedding, and then any tones, each padded to whole words."""
    return _padded(embedding_size) + _tones_size(bundle, embedding_size)


def reference_values(bundle: Bundle, size: int) -> dict[str, object]:
    settings, references = bundle.settings, References.of(bundle) if size else None
    groups = references.groups(bundle, size) if references else [np.zeros((0, size))] * len(settings.labels)
    window_steps = -(-settings.window_frames // settings.step_frames)
    lag = min(references.calibration.lag_steps, window_steps - 1) if references else 0
    held = references.calibration.held_steps if references else window_steps
    return {
        "references": [
            (row.tolist(), 1 / max(float(np.linalg.norm(row)), 1)) for group in groups for row in group
        ],
        "reference_starts": [0, *accumulate(map(len, groups))],
        "calibration": references and references.calibration,
        "embedding_lag": lag,
        "embedding_steps": min(held, window_steps - lag),
        "tones_size": _tones_size(bundle, size),
        "label_names": [list(short_name(label).encode()) for label in settings.labels],
    }


def _tones_size(bundle: Bundle, embedding_size: int) -> int:
    size = _padded(bundle.settings.front_end.bands)
    fits = embedding_size and _padded(embedding_size) + size <= MAX_EMBEDDING
    return size if bundle.references and fits else 0


def _padded(size: int) -> int:
    return -(-size // 4) * 4
