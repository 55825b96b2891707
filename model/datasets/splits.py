"""Folds that keep the cuts of one recording together."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from model.bundle import UNKNOWN
from model.datasets.sounds import Sound

_STRETCHES = 5

log = logging.getLogger(__name__)


def has_official_folds(sounds: Sequence[Sound]) -> bool:
    folds = {sound.fold for sound in sounds if sound.label != UNKNOWN}
    return None not in folds and len(folds) > 1


def assign_folds(sounds: Sequence[Sound], count: int, seed: int) -> NDArray[np.int64]:
    """A fold from 0 to `count` - 1 for each sound, with each label and kind of background spread evenly.

    Unlike scikit-learn's StratifiedGroupKFold, this takes labels with fewer clips than folds, and
    never puts all the sources of a label in one fold when it has two.
    """
    members: dict[str, list[int]] = defaultdict(list)
    for index, sound in enumerate(sounds):
        members[sound.source].append(index)
    groups = list(members.values())
    order = np.random.default_rng(seed).permutation(len(groups))
    sizes: dict[tuple[str, str], NDArray[np.int64]] = defaultdict(lambda: np.zeros(count, np.int64))
    folds = np.full(len(sounds), -1)
    totals = np.zeros(count, np.int64)
    for group in sorted((groups[index] for index in order), key=len, reverse=True):
        strata = [(sounds[index].label, sounds[index].kind) for index in group]
        fold = np.lexsort((totals, np.sum([sizes[stratum] for stratum in strata], axis=0)))[0]
        folds[group] = fold
        totals[fold] += len(group)
        for stratum in strata:
            sizes[stratum][fold] += 1
    return folds


def outer_folds(sounds: Sequence[Sound], count: int, seed: int) -> NDArray[np.int64]:
    """Each sound's fold: the official one if every clip of a class has one, or else from 1 to `count`.

    Unrelated sounds are spread over the folds that the classes have.
    """
    is_class = np.array([sound.label != UNKNOWN for sound in sounds])
    if has_official_folds(sounds):
        folds = np.array([-1 if sound.fold is None else sound.fold for sound in sounds])
    else:
        folds = assign_folds(sounds, count, seed) + 1
    used = np.unique(folds[is_class])
    rest = np.flatnonzero(~np.isin(folds, used))
    folds[rest] = used[assign_folds([sounds[index] for index in rest.tolist()], len(used), seed)]
    return folds


def validation_split(sounds: Sequence[Sound], seed: int) -> NDArray[np.bool_]:
    """Marks about a fifth of the sounds to validate on, and never all those of a label."""
    held: NDArray[np.bool_] = assign_folds(sounds, 5, seed) == 1
    labels = np.array([sound.label for sound in sounds])
    sources = np.array([sound.source for sound in sounds])
    for label in dict.fromkeys(labels):
        own = labels == label
        if not held[own].any():
            held |= sources == sources[own][-1]
    for label in dict.fromkeys(labels):
        own = labels == label
        if held[own].all():
            held &= sources != sources[own][0]
    return held


def divide_lone_recordings(sounds: Sequence[Sound]) -> list[Sound]:
    """Where a label has only one source, let consecutive stretches of it stand for separate ones."""
    divided = list(sounds)
    for label in dict.fromkeys(sound.label for sound in sounds):
        own = [index for index, sound in enumerate(sounds) if sound.label == label and not sound.kind]
        if len(own) > 1 and len({sounds[index].source for index in own}) == 1:
            log.warning(f"All of {label} comes from one recording, so its score will be too good.")
            for place, index in enumerate(own):
                stretch = place * _STRETCHES // len(own)
                divided[index] = replace(sounds[index], source=f"{sounds[index].source}#{stretch}")
    return divided
