"""Making a bundle's references, from labelled sounds and its embedding alone."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from model.audio import Samples
from model.bundle import UNKNOWN, Bundle
from model.embedding_id import embedding_id
from model.errors import EarmarkError
from model.features.embedder import Embedder, unit
from model.frontend import Floats, Frames
from model.references import Calibration, References

EXAMPLES_OF_A_LABEL = 16
_UNRELATED_SHARE = 0.99
"""So many pairs of sounds with different labels are less alike than chance."""
_FEWEST_LABELS, _FEWEST_SOUNDS = 2, 100
_MARGIN_S, _QUIET_DB = 0.5, (20, 45)
_CLICK_DB, _HELD_SHARE = 40, 0.75
_ROUNDS = 10


def with_references(bundle: Bundle, sounds: Iterable[tuple[str, Samples]]) -> Bundle:
    """The bundle with examples of the labels of `sounds`, which are mono and at the model's rate.

    A bundle that has references keeps its calibration, and the examples of its other labels.
    """
    embedder, random, settings = Embedder(bundle), np.random.default_rng(0), bundle.settings
    labels, detector = settings.network_labels, settings.detector
    steps: dict[str, list[Floats]] = defaultdict(list)
    for label, samples in sounds:
        if label == UNKNOWN or label not in labels or not samples.any():
            continue
        heard = embedder.embed_frames(bundle.front_end().feed(_in_a_quiet_room(samples, bundle, random)))
        index = labels.index(label)
        is_heard = heard.probabilities[:, index] >= detector.release * detector.thresholds[index]
        if is_heard.any():
            steps[label].append(unit(heard.vectors[is_heard]))
    examples = {label: _as_bytes(_cluster(np.concatenate(rows), random)) for label, rows in steps.items()}
    earlier = References.of(bundle)
    kept = {label: rows for label, rows in earlier.examples.items() if label in labels} if earlier else {}
    references = References(
        embedding_id=embedding_id(bundle),
        calibration=earlier.calibration if earlier else _calibrate(embedder, steps),
        examples=kept | examples,
    )
    return replace(bundle, references=references.model_dump_json(indent=2).encode() + b"\n")


def _in_a_quiet_room(samples: Samples, bundle: Bundle, random: np.random.Generator) -> Samples:
    padded = np.pad(samples, round(_MARGIN_S * bundle.settings.front_end.sample_rate))
    hiss = np.abs(samples).max() * 10 ** (-(12 + random.uniform(*_QUIET_DB)) / 20)
    return np.asarray(padded + random.normal(0, hiss, len(padded)), np.float32)


def _cluster(directions: Floats, random: np.random.Generator) -> Floats:
    """k-means on the sphere."""
    centres = random.permutation(directions)[:EXAMPLES_OF_A_LABEL]
    for _ in range(_ROUNDS):
        nearest = (directions @ centres.T).argmax(axis=1)
        centres = unit(np.array([directions[nearest == index].sum(axis=0) for index in np.unique(nearest)]))
    return centres


def _as_bytes(directions: Floats) -> bytes:
    scaled = 127 * directions / np.abs(directions).max(axis=1, keepdims=True)
    return bytes(np.round(scaled).astype(np.int8).tobytes())


def _calibrate(embedder: Embedder, steps: dict[str, list[Floats]]) -> Calibration:
    means = unit(np.array([sound.sum(axis=0) for sounds in steps.values() for sound in sounds], np.float32))
    if len(steps) < _FEWEST_LABELS or len(means) < _FEWEST_SOUNDS:
        raise EarmarkError(
            f"The model hears only {len(means)} of the sounds, which is too few to calibrate teaching.",
            f"give at least {_FEWEST_SOUNDS}, of {_FEWEST_LABELS} labels or more.",
        )
    labels = np.repeat(np.arange(len(steps)), [len(sounds) for sounds in steps.values()])
    chance = np.quantile((means @ means.T)[labels[:, None] != labels], _UNRELATED_SHARE)
    lag_steps, held_steps = _time_a_click(embedder)
    return Calibration(
        chance=round(float(np.clip(chance, 0, 0.9)), 3), lag_steps=lag_steps, held_steps=held_steps
    )


def _time_a_click(embedder: Embedder) -> tuple[int, int]:
    """How many steps after a click the embedding is nearly all of it, and for how many it stays so."""
    settings, random = embedder.bundle.settings, np.random.default_rng(0)
    window, step = -(-settings.window_frames // settings.step_frames), settings.step_frames
    changes = np.zeros(window)
    for _ in range(8):
        quiet = (
            np.array(settings.rest_frame)
            + _CLICK_DB / 2
            + random.normal(0, 2, (2 * window * step, settings.front_end.bands))
        )
        click = quiet.copy()
        click[window * step :][:step] += _CLICK_DB
        without, with_it = (
            embedder.embed_frames(
                Frames(values.astype(np.float32), np.zeros(len(values), np.float32))
            ).vectors
            for values in (quiet, click)
        )
        changes += np.linalg.norm(with_it - without, axis=1)[window : 2 * window]
    held = np.flatnonzero(changes >= _HELD_SHARE * changes.max())
    return int(held[0]), int(held[-1] - held[0] + 1)
