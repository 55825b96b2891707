"""A data set in memory, checked, with its long recordings cut into pieces."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from model import audio
from model.bundle import UNKNOWN
from model.datasets.layouts import Clip
from model.datasets.pieces import Sound, cut, cut_by_regions, locate
from model.datasets.regions import check_within
from model.errors import EarmarkError

__all__ = ["Sound", "class_labels", "fingerprint", "read_sounds"]

_SHORTEST_S = 0.05
_NAMED_AT_MOST = 20

log = logging.getLogger(__name__)


def read_sounds(
    clips: Sequence[Clip],
    sample_rate: int,
    advance: Callable[[int], None] = lambda done: None,
) -> list[Sound]:
    """Read every clip. All that are unusable, or would leak between folds, are named in one error."""
    sounds: list[Sound] = []
    marked: list[Sound] = []
    faults = []
    seen: dict[bytes, Clip] = {}
    for done, (clip, samples) in enumerate(zip(clips, _load(clips, sample_rate), strict=True), start=1):
        advance(done)
        if isinstance(samples, EarmarkError):
            faults.append(samples.message)
            continue
        if len(samples) < _SHORTEST_S * sample_rate or not np.ptp(samples):
            log.warning(f"Left out {clip.path}: it holds no sound.")
            continue
        twin = seen.setdefault(hashlib.sha256(samples.data).digest(), clip)
        if twin is clip:
            sound = Sound(str(clip.path), clip.label, clip.source, samples, clip.fold, clip.kind)
            if clip.regions is None:
                sounds.append(sound)
            else:
                check_within(clip.regions, len(samples) / sample_rate, clip.path)
                marked += cut_by_regions(sound, clip.regions, sample_rate)
        elif twin.labels != clip.labels:
            faults.append(f"{clip.path} ({clip.label}) is a duplicate of {twin.path} ({twin.label}).")
        elif twin.fold != clip.fold and None not in (twin.fold, clip.fold):
            faults.append(f"{clip.path} (fold {clip.fold}) is a duplicate of {twin.path} (fold {twin.fold}).")
        else:
            log.warning(f"Left out {clip.path}: it is a duplicate of {twin.path}.")
    if faults:
        more = [f"... and {len(faults) - _NAMED_AT_MOST} more."] if len(faults) > _NAMED_AT_MOST else []
        raise EarmarkError("\n".join(faults[:_NAMED_AT_MOST] + more), "replace or remove these files.")
    return [piece for sound in locate(sounds, sample_rate) for piece in cut(sound, sample_rate)] + marked


def _load(clips: Sequence[Clip], sample_rate: int) -> Iterator[audio.Samples | EarmarkError]:
    """Decoding and resampling release the interpreter's lock, so threads share them out."""

    def load(clip: Clip) -> audio.Samples | EarmarkError:
        try:
            return audio.load(clip.path, sample_rate)
        except EarmarkError as error:
            return error

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(load, clips)


def class_labels(sounds: Sequence[Sound] | Sequence[Clip]) -> list[str]:
    """The labels other than `unknown`, in the order in which they first appear."""
    labels = (label for each in sounds for label in (each.labels if isinstance(each, Clip) else [each.label]))
    return [label for label in dict.fromkeys(labels) if label != UNKNOWN]


def fingerprint(sounds: Iterable[Sound]) -> str:
    """Changes when any sound, label or fold does."""
    digest = hashlib.sha256()
    for sound in sounds:
        digest.update(repr((sound.label, sound.source, sound.fold, sound.kind)).encode())
        digest.update(np.ascontiguousarray(sound.samples).data)
    return digest.hexdigest()
