"""Building images."""

from dataclasses import replace

import numpy as np
import pytest

from host.build.firmware import build_firmware
from model.bundle import Bundle
from model.errors import EarmarkError
from model.reference import Reference


def test_the_float_baseline_fits_in_flash_and_answers_as_litert_does(shared, open_board):
    baseline = Bundle.load("baseline")
    # The untrained network has its axes the other way round, so it takes 128 frames of 64 bands.
    front_end = baseline.settings.front_end.model_copy(update={"bands": 64})
    changes = {"front_end": front_end, "window_frames": 128, "rest_frame": [0.0] * 64}
    tflite = (shared / "data/baseline-random-weights-float.tflite").read_bytes()
    bundle = Bundle(
        baseline.path, baseline.settings.model_copy(update=changes), tflite, baseline.filters[64:]
    )
    spectrogram = np.random.default_rng(0).normal(size=(128, 64)).astype(np.float32)
    found = open_board(bundle).infer(spectrogram).probabilities
    assert list(found.values()) == pytest.approx(Reference(tflite).run_real(spectrogram)[0][0], abs=1e-4)


def test_a_bundle_whose_settings_are_not_its_networks_is_refused_before_building(tones, shipped):
    with pytest.raises(EarmarkError, match=r"does not match its model\.json: its input is shaped"):
        build_firmware(replace(tones, tflite=shipped.tflite))
