"""Gathering labelled clips from a microphone into a data set."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import numpy as np
import soundfile

from model.audio import Samples, is_hidden
from model.errors import EarmarkError
from model.files import check_writable, write_whole

SAMPLE_RATE = 44_100
"""High enough for any recipe."""
_SHORTEST_S = 1.0
_CLIPPED_SHARE = 1e-3
_UNFIT_FOR_A_FOLDER = re.compile(
    r'[<>:"/\\|?*\x00-\x1f]|^\s|[\s.]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE
)


@dataclass(frozen=True)
class Take:
    path: Path
    peak_db: float
    clipped: bool


def class_folder(data: Path, label: str) -> Path:
    """A label is a folder's name, and the data set should be at home on any system."""
    if not label or is_hidden(label) or _UNFIT_FOR_A_FOLDER.search(label):
        raise EarmarkError(
            f"The label {label!r} cannot be a folder's name.", "use letters, digits, spaces, - and _."
        )
    check_writable(data / label / "clip.wav")
    return data / label


def record(blocks: Iterable[Samples], sample_rate: int, folder: Path, seconds: float) -> Iterator[Take]:
    """Save the stream as clips of `seconds` each, as they fill. The last may be shorter.

    The clips of one sitting share a name before `-take`, so that a split keeps them together.
    """
    stamp = datetime.now(UTC).strftime("%Y%m%d-%H%M%S")
    names = (folder / f"{stamp}-take{number:03}.wav" for number in count(1))
    for clip in _clips(blocks, round(seconds * sample_rate), round(_SHORTEST_S * sample_rate)):
        if not np.ptp(clip):
            raise EarmarkError(
                "The microphone gives pure silence.", "unmute it, or allow this terminal to use it."
            )
        path = next(name for name in names if not name.exists())
        folder.mkdir(parents=True, exist_ok=True)
        content = io.BytesIO()
        soundfile.write(content, np.clip(clip, -1, 1), sample_rate, "PCM_16", format="WAV")
        write_whole(path, content.getvalue(), wait=False)  # The board holds only a moment of sound.
        yield Take(
            path,
            float(20 * np.log10(np.abs(clip).max())),
            bool(np.mean(np.abs(clip) > 0.99) > _CLIPPED_SHARE),
        )


def _clips(blocks: Iterable[Samples], size: int, shortest: int) -> Iterator[Samples]:
    waiting: list[Samples] = []
    length = 0
    for block in blocks:
        waiting.append(block)
        length += len(block)
        while length >= size:
            joined = np.concatenate(waiting)
            waiting, length = [joined[size:]], length - size
            yield joined[:size]
    if length >= shortest:
        yield np.concatenate(waiting)
