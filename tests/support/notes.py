"""A model that can be taught, with nothing learnt in it: its embedding says which of 30 notes it heard.

Notes 0 to 9 are a bark, 10 to 19 rain, and the rest unknown. Its window is 0.4 s and its step 0.1 s.
"""

from dataclasses import replace

import numpy as np

from host.device.verdict import verdict
from host.lesson import Lesson
from model.bundle import Bundle, DetectorSettings, Settings
from model.embedding_id import embedding_id
from model.frontend import FrontEndSettings
from model.references import Calibration, References
from tools.graphs.builder import ModelBuilder

RATE, WINDOW, NOTES = 16_000, 20, 30
LABELS = ["bark", "rain", "unknown"]


def make_bundle(folder, sensitivity=0.1, independent=False):
    """With independent outputs, the third label is `hum`, which is muted."""
    builder = ModelBuilder()
    window = builder.input((1, WINDOW, NOTES, 1), np.int8, 1 / 255, -128)
    outputs = []
    for count in (len(LABELS), NOTES):
        outputs.append(builder.tensor((1, 1, count, 1), np.int8, 1 / 255, -128))
        pool = {
            "filterHeight": WINDOW,
            "filterWidth": NOTES // count,
            "strideH": 1,
            "strideW": NOTES // count,
        }
        builder.operator("MAX_POOL_2D", [window], outputs[-1], "Pool2DOptions", padding=1, **pool)
    filters = np.zeros((NOTES, 257), np.float32)
    filters[range(NOTES), [8 * (note + 1) for note in range(NOTES)]] = sensitivity
    settings = Settings(
        labels=[*LABELS[:2], "hum"] if independent else LABELS,
        output_kind="independent" if independent else "exclusive",
        front_end=FrontEndSettings(hop=320, bands=NOTES, gain_s=0),
        window_frames=WINDOW,
        streaming=False,
        step_frames=5,
        probabilities_output=0,
        embedding_output=1,
        rest_frame=[0] * NOTES,
        detector=DetectorSettings(
            thresholds=[0.6] * 3,
            release=0.5,
            smoothing_s=0.1,
            hold_s=0.3,
            silence_db=-70,
            muted=["hum"] * independent,
        ),
    )
    bundle = Bundle(folder, settings, builder.finish(*outputs), filters)
    bundle.write()
    return bundle


def with_examples(bundle, **chords):
    """The bundle with references, in which each of these labels has these chords as its real examples."""
    references = References(
        embedding_id=embedding_id(bundle),
        calibration=Calibration(chance=0.3, lag_steps=0, held_steps=4),
        examples={
            label: bytes(127 * (note in notes) for notes in played for note in range(NOTES))
            for label, played in chords.items()
        },
    )
    return replace(bundle, references=references.model_dump_json(indent=2).encode())


def chord(*notes, seconds=1.2, pause_s=0.0):
    """It fades in and out, since a click would sound every note."""
    time = np.arange(round(seconds * RATE)) / RATE
    fade = np.minimum(1, np.minimum(time, time[::-1]) / 0.03)
    wave = sum((0.1 * np.sin(2 * np.pi * 250 * (note + 1) * time) for note in notes), 0 * time)
    return np.pad(fade * wave, (0, round(pause_s * RATE))).astype(np.float32)


def teach(board, label, *sounds):
    lesson = Lesson(board, label)
    for samples in sounds:
        list(board.listen([samples]))
    return lesson.learn()


def hears(board, samples):
    decisions = list(board.listen([samples]))
    return verdict(board.labels, decisions).label
