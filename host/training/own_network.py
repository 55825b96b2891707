"""Makes a bundle of a network that was trained elsewhere."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast, get_args

from host.build.generated import bundle_files, embedding_size
from host.training.bundle_folder import check_output, replacing
from host.validation.model_source import load_model
from model.bundle import SILENCE, Bundle
from model.bundling.mel import Convention
from model.bundling.wrap import Features, wrap_network
from model.compiler.examples import read_array
from model.datasets.regions import clean_label
from model.datasets.tables import read_text
from model.errors import EarmarkError


def read_labels(text: str) -> list[str]:
    """From a file of one on each line, or from a list with commas."""
    if os.path.isfile(text):  # noqa: PTH113 (Path raises on a long name)
        return [_label(line) for line in read_text(Path(text)).splitlines() if line.strip()]
    if "," not in text and Path(text).suffix:
        raise EarmarkError(f"Cannot read the labels from {text}: there is no such file.")
    return [_label(label) for label in text.split(",")]


def _label(text: str) -> str:
    """A network may have a class for silence beside one for unknown sounds."""
    return SILENCE if text.strip().lower() == SILENCE else clean_label(text)


def read_features(
    like: str | None, settings: Mapping[str, object], filters: str, bands_first: bool
) -> Features:
    """Those of the bundle `like`, or else these. `filters` names a convention or a file."""
    if like:
        other = Bundle.load(like)
        return Features(other.settings.front_end.model_dump(), other.filters, bands_first)
    if filters in get_args(Convention):
        return Features(settings, cast(Convention, filters), bands_first)
    return Features(settings, read_array(Path(filters)), bands_first)


def bundle_network(
    model: str,
    output: Path,
    labels: Sequence[str],
    features: Features,
    calibration: Path | None = None,
    force: bool = False,
    **choices: Any,
) -> Bundle:
    """`choices` are those of `wrap_network`."""
    output = output.resolve()
    check_output(output, force)
    bundle = wrap_network(output, load_model(model, calibration).tflite, labels, features, **choices)
    bundle_files(bundle)  # refuses what the firmware cannot hold
    with replacing(output) as folder:
        origin = f"Made by `earmark bundle` from `{Path(model).name}`."
        replace(bundle, path=folder).write(f"# {bundle.name}\n\n{origin} {describe_bundle(bundle)}\n")
    return bundle


def describe_bundle(bundle: Bundle) -> str:
    """What was worked out from the network, for the user to check."""
    settings = bundle.settings
    rate, bands = settings.front_end.frames_per_second, settings.front_end.bands
    return (
        f"It hears {settings.window_frames} frames ({settings.window_frames / rate:.2f} s) of {bands} bands, "
        f"and {'streams' if settings.streaming else 'runs whole'} every {settings.step_frames / rate:.2f} s. "
        f"Its {len(settings.labels)} labels {'can overlap' if settings.independent else 'are exclusive'}. "
        f"It {'can' if embedding_size(bundle) else 'has no embedding that fits, so it cannot'} be taught."
    )
