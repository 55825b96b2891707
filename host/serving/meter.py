"""A source's level, likeliest classes and spectrogram, as the page draws them."""

import base64
import math

import numpy as np

from host.outputs.update import Update
from model.bundle import UNKNOWN, Settings
from model.frontend import Frames

TOP = 3
_COLUMN_S = 0.04
_DARKEST_DB, _BRIGHTEST_DB = -95, -20
_LEAST_PROBABILITY = 0.01


class Meter:
    def __init__(self, settings: Settings) -> None:
        self._bands = settings.front_end.bands
        self._frames_per_column = max(1, round(_COLUMN_S * settings.front_end.frames_per_second))
        self._left_over = np.zeros((0, self._bands), np.float32)
        self._top: list[dict[str, object]] = []

    def read(self, update: Update) -> dict[str, object] | None:
        """None if the update holds no sound."""
        if (level_db := update.level_db) is None or not math.isfinite(level_db):
            return None
        if update.decisions:
            pairs = zip(update.decisions[-1].probabilities.tolist(), update.profile.labels, strict=False)
            likely = [pair for pair in pairs if pair[0] >= _LEAST_PROBABILITY and pair[1] != UNKNOWN]
            self._top = [
                {"label": label, "probability": round(probability, 2)}
                for probability, label in sorted(likely, reverse=True)[:TOP]
            ]
        shades = b"" if update.frames is None else self._shades(update.frames)
        return {
            "level_db": round(level_db, 1),
            "top": self._top,
            "bands": self._bands,
            "shades": base64.b64encode(shades).decode(),
        }

    def _shades(self, frames: Frames) -> bytes:
        """Each frame is put back at its own level, or the gain control would make a quiet room look loud."""
        total_db = 10 * np.log10((10 ** (frames.values / 10)).sum(axis=1))
        absolute = frames.values + (frames.level_db - total_db)[:, None]
        rows = np.concatenate([self._left_over, absolute])
        whole = len(rows) - len(rows) % self._frames_per_column
        self._left_over = rows[whole:]
        columns = rows[:whole].reshape(-1, self._frames_per_column, self._bands).max(axis=1)
        shades = (columns - _DARKEST_DB) * (255 / (_BRIGHTEST_DB - _DARKEST_DB))
        return bytes(shades.clip(0, 255).astype(np.uint8))
