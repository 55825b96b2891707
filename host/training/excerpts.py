"""A few seconds of a recording, to see and to hear in a report."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from matplotlib.image import imsave

from model.audio import Samples, read_blocks
from model.bundle import Bundle
from model.datasets.spans import Place

LONGEST_S = 10.0
_RANGE_DB = 60


class Excerpt(NamedTuple):
    """Each is a data URL."""

    spectrogram: str
    sound: str | None


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def excerpts(places: Sequence[Place], with_sound: bool) -> dict[Place, Excerpt]:
    """Each file is read once. The sound stays out unless it is asked for, as a report may be passed on."""
    by_file, found, bundle = defaultdict(list), {}, Bundle.load()
    rate = bundle.settings.front_end.sample_rate
    for place in places:
        by_file[place.path].append(place)
    for path, own in by_file.items():
        for place, samples in zip(own, _cut(path, own, rate), strict=True):
            found[place] = Excerpt(
                _spectrogram(samples, bundle), _flac(samples, rate) if with_sound else None
            )
    return found


def _cut(path: Path, places: Sequence[Place], rate: int) -> list[Samples]:
    firsts = [round(max(0.0, place.start_s) * rate) for place in places]
    lasts = [round(min(place.end_s, max(0.0, place.start_s) + LONGEST_S) * rate) for place in places]
    parts: list[list[Samples]] = [[np.zeros(1, np.float32)] for _ in places]
    position = 0
    for block in read_blocks(path, rate):
        for first, last, own in zip(firsts, lasts, parts, strict=True):
            own.append(block[max(0, first - position) : max(0, last - position)].copy())
        if (position := position + len(block)) >= max(lasts):
            break
    return [np.concatenate(own) for own in parts]


def _spectrogram(samples: Samples, bundle: Bundle) -> str:
    power, _ = bundle.front_end().feed_power(np.pad(samples, (0, bundle.settings.front_end.fft_size)))
    level_db, image = 10 * np.log10(power.T + 1e-20), io.BytesIO()
    top_db = float(level_db.max())
    imsave(image, level_db, top_db - _RANGE_DB, top_db, "magma", "png", "lower")
    return data_url("image/png", image.getvalue())


def _flac(samples: Samples, rate: int) -> str:
    soundfile.write(file := io.BytesIO(), np.clip(samples, -1, 1), rate, "PCM_16", format="FLAC")
    return data_url("audio/flac", file.getvalue())
