"""A model with nothing learnt in it: each label's probability is the highest value of its band in the window.

Its window is 0.4 s and its step 0.1 s. Through the front end, a loud tone at a label's pitch gives 1.
"""

from dataclasses import replace

import numpy as np

from model.bundle import Bundle, DetectorSettings, Settings
from model.frontend import Frames, FrontEndSettings
from tools.graphs.builder import ModelBuilder

RATE, FRAME_S, WINDOW, STEP = 16_000, 0.02, 20, 5
PITCHES_HZ = {"bark": 500, "rain": 2000, "unknown": 4000}
QUIET_DB = -90


def make_bundle(folder):
    labels = list(PITCHES_HZ)
    builder = ModelBuilder()
    window = builder.input((1, WINDOW, len(labels), 1), np.int8, 1 / 255, -128)
    peaks = builder.tensor((1, 1, len(labels), 1), np.int8, 1 / 255, -128)
    pool = {"filterHeight": WINDOW, "filterWidth": 1, "strideH": 1, "strideW": 1, "padding": 1}
    builder.operator("MAX_POOL_2D", [window], peaks, "Pool2DOptions", **pool)
    filters = np.zeros((len(labels), 257), np.float32)
    filters[range(len(labels)), [hz * 512 // RATE for hz in PITCHES_HZ.values()]] = 0.1
    settings = Settings(
        labels=labels,
        front_end=FrontEndSettings(hop=320, bands=len(labels), gain_s=0),
        window_frames=WINDOW,
        streaming=False,
        step_frames=STEP,
        probabilities_output=0,
        embedding_output=None,
        rest_frame=[0] * len(labels),
        detector=DetectorSettings(
            thresholds=[0.6] * 3, release=0.5, smoothing_s=0.1, hold_s=0.3, silence_db=-70
        ),
    )
    bundle = Bundle(folder, settings, builder.finish(peaks), filters)
    bundle.write()
    return bundle


def make_independent(folder):
    """The same network, whose sounds can overlap. `rain` is context, and the third pitch is a `hum`."""
    bundle = make_bundle(folder)
    detector = bundle.settings.detector.model_dump() | {"muted": ["rain"]}
    changes = {"labels": ["bark", "rain", "hum"], "output_kind": "independent", "detector": detector}
    bundle = replace(bundle, settings=Settings.model_validate(bundle.settings.model_dump() | changes))
    bundle.write()
    return bundle


def script(*parts):
    """Frames from (seconds, level in dB, {label: probability})."""
    rows = [
        [level_db, *(heard.get(label, 0) for label in PITCHES_HZ)]
        for seconds, level_db, heard in parts
        for _ in range(round(seconds / FRAME_S))
    ]
    table = np.array(rows, np.float32)
    return Frames(table[:, 1:], table[:, 0])


def sound(*parts, rate=RATE):
    """Samples from (seconds, label), where no label is a pause."""
    waves = [
        0.2 * np.sin(2 * np.pi * PITCHES_HZ.get(label, 0) * np.arange(round(seconds * rate)) / rate)
        for seconds, label in parts
    ]
    return np.concatenate(waves).astype(np.float32)


def ended(decisions):
    return [event for decision in decisions for event in decision.events if event.end is not None]
