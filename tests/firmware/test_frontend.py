"""The chip's front end, on an emulated core, against the PC's."""

import functools
from dataclasses import replace

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from host.build.frontend_source import frontend_files
from host.build.toolchain import Toolchain
from model.bundle import Bundle
from model.frontend import FrontEndSettings
from model.training.filters import mel_filters
from tools.rigs.front_end import EmulatedFrontEnd, to_pcm

SHIPPED = Bundle.load("esc10")
RATE = SHIPPED.settings.front_end.sample_rate
# A step of the network's int8 input is about 0.3 dB.
TOLERANCE_DB = 0.02


def bundle_with(filters=None, **changes):
    front_end = FrontEndSettings(**changes)
    settings = SHIPPED.settings.model_copy(
        update={"front_end": front_end, "rest_frame": [0.0] * front_end.bands}
    )
    return replace(SHIPPED, settings=settings, filters=mel_filters(front_end) if filters is None else filters)


def tone(hz, rate=RATE, amplitude=0.5):
    return amplitude * np.sin(2 * np.pi * hz * np.arange(rate // 4) / rate)


def noise(count, deviation=0.1):
    return np.random.default_rng(0).normal(0, deviation, count)


@functools.cache
def shipped(backend="cortex-m4"):
    return EmulatedFrontEnd.ours(SHIPPED, backend)


def frames_of(chip, samples, rate=RATE):
    assert chip.reset(rate)
    return chip.feed(to_pcm(samples))


def assert_as_on_the_pc(chip, bundle, samples):
    frames = frames_of(chip, samples, bundle.settings.front_end.sample_rate)
    expected = bundle.front_end().feed(to_pcm(samples) / 32768)
    assert len(expected.values)
    np.testing.assert_allclose(frames.values, expected.values, rtol=0, atol=TOLERANCE_DB)
    np.testing.assert_allclose(frames.level_db, expected.level_db, rtol=0, atol=TOLERANCE_DB)


SIGNALS = {
    "noise": noise(RATE // 4),
    "the quietest noise": noise(RATE // 4, 2e-5),
    "a tone on a bin": tone(1000),
    "a tone between bins": tone(7015.6),
    "the highest frequency": np.resize([1.0, -1.0], RATE // 4),
    "clipping": noise(RATE // 4, 10),
    "silence, a click and silence": np.eye(1, RATE // 2, RATE // 4)[0],
    "a DC offset": noise(RATE // 4, 1e-3) + 0.5,
}


@pytest.mark.parametrize("backend", ["cortex-m4", "portable"])
@pytest.mark.parametrize("signal", SIGNALS)
def test_frames_match_the_pc(backend, signal):
    assert_as_on_the_pc(shipped(backend), SHIPPED, SIGNALS[signal])


BASELINE = {"sample_rate": 44_100, "fft_size": 2048, "hop": 1024, "bands": 128, "window": "hamming"}


@pytest.mark.filterwarnings("ignore:Empty filters")
@pytest.mark.parametrize(
    ("changes", "in_assembly"),
    [
        (BASELINE | {"lowest_hz": 0, "highest_hz": 22_050, "gain_s": 0, "floor_db": -100}, True),
        ({"fft_size": 32, "hop": 1, "bands": 4}, True),
        ({"fft_size": 64, "hop": 64, "bands": 40}, True),
        ({"fft_size": 128, "hop": 77, "bands": 2}, True),
        ({"fft_size": 256, "hop": 100, "lowest_hz": 1000, "highest_hz": 2000}, True),
        ({"fft_size": 1024, "hop": 511, "bands": 256}, True),
        ({"fft_size": 8192, "hop": 4096}, False),
        ({"filters": np.random.default_rng(0).random((48, 257), np.float32)}, False),
        ({"filters": np.zeros((48, 257), np.float32)}, False),
    ],
    ids=lambda value: str(value.get("fft_size", "filters")) if isinstance(value, dict) else None,
)
def test_any_front_end_matches_the_pc(changes, in_assembly):
    bundle = bundle_with(**changes)
    chip, settings = EmulatedFrontEnd.ours(bundle, toolchain=Toolchain.GCC), bundle.settings.front_end
    assert ("spectrum_table" in chip.core.addresses) == in_assembly
    assert_as_on_the_pc(chip, bundle, noise(settings.fft_size + 5 * settings.hop))


def test_the_portable_back_end_has_no_assembly():
    assert {name.rpartition(".")[2] for name in frontend_files(SHIPPED, "portable")} == {"c", "h"}


@given(block=st.integers(1, 2000), rate=st.sampled_from([RATE, 3 * RATE]))
def test_frames_do_not_depend_on_the_block_size(block, rate):
    chip, samples = shipped(), noise(rate // 10)[: 400 * block + rate // 25]
    whole = frames_of(chip, samples, rate)
    chip.reset(rate)
    np.testing.assert_array_equal(chip.feed(to_pcm(samples), block).values, whole.values)


@pytest.mark.parametrize("rate", [0, RATE // 2, 2 * RATE, 44_100])
def test_other_sample_rates_are_refused(rate):
    assert not shipped().reset(rate)


@pytest.mark.parametrize("share", [0.01, 0.25, 0.47])
def test_a_tone_has_the_same_level_at_three_times_the_rate(share):
    frames = frames_of(shipped(), tone(share * RATE, 3 * RATE), 3 * RATE)
    np.testing.assert_allclose(frames.level_db[2:], 10 * np.log10(0.5**2 / 2), atol=0.01)


def test_sound_that_would_alias_into_the_bands_loses_75_db():
    for share in np.linspace(0.526, 1.474, 25):
        frames = frames_of(shipped(), tone(share * RATE, 3 * RATE), 3 * RATE)
        assert frames.level_db[-1] < 10 * np.log10(0.5**2 / 2) - 75


def test_the_overshoot_of_clipped_sound_does_not_wrap_round():
    square = np.resize(np.repeat([1.0, -1.0], 96), 3 * RATE // 4)
    frames = frames_of(shipped(), square, 3 * RATE)
    expected = SHIPPED.front_end().feed(soxr.resample(square, 3, 1).clip(-1, 1))
    assert frames.values[-1].max() == pytest.approx(expected.values[-1].max(), abs=0.2)
    assert frames.level_db[-1] == pytest.approx(expected.level_db[-1], abs=0.2)
