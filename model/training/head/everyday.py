"""Features of everyday sound, which a bundle carries so that a class learns what it is not."""

import hashlib
import io
import zipfile
from collections.abc import Iterable
from itertools import islice

import numpy as np

from model.bundle import Bundle
from model.errors import EarmarkError
from model.files import write_whole
from model.frontend import Floats
from model.training.head.features import Extractor

EVERYDAY_FILE = "everyday.npz"
STEPS = 14_000
_EVERY = 7
"""Steps closer together than this are much the same."""


def write_everyday(bundle: Bundle, scenes: Iterable[Floats]) -> None:
    """`scenes` are runs of frames, taken until there are enough. Call it whenever the network changes."""
    extractor = Extractor(bundle)
    rows = islice((row for features in extractor.along(scenes) for row in features[::_EVERY]), STEPS)
    codes = np.round(np.array(list(rows)) / extractor.scale).astype(np.uint8)
    np.savez_compressed(file := io.BytesIO(), version=1, network=_digest(bundle), codes=codes.T)
    write_whole(bundle.path / EVERYDAY_FILE, file.getvalue())


def read_everyday(extractor: Extractor) -> Floats:
    bundle = extractor.bundle
    try:
        with np.load(bundle.path / EVERYDAY_FILE) as file:
            if (file["version"], file["network"]) == (1, _digest(bundle)):
                return np.ascontiguousarray(file["codes"].T, np.float32) * np.float32(extractor.scale)
    except (OSError, KeyError, ValueError, zipfile.BadZipFile):
        pass
    raise EarmarkError(
        f"The model {bundle.name} has no {EVERYDAY_FILE} that belongs to its network.",
        "install Earmark again.",
    )


def _digest(bundle: Bundle) -> str:
    return hashlib.sha256(bundle.tflite).hexdigest()
