"""The virtual microphone has the response of the Discovery's filter."""

from itertools import islice

import numpy as np
import pytest
from scipy import signal

from host.virtual.microphone import Room
from host.virtual.sinc import through_dfsdm

RATE = 16_000


def tone(hz, factor):
    return (0.5 * np.sin(2 * np.pi * hz * np.arange(RATE * factor) / (RATE * factor))).astype(np.float32)


def gain_db(heard, hz):
    return 20 * np.log10(np.abs(np.fft.rfft(heard[4000:8000]))[hz // 4] / 1000)


def moving_sums_db(hz):
    """Three running means of 128 bits each, at the microphone's 2.048 MHz."""
    return 60 * np.log10(np.abs(signal.freqz(np.ones(128) / 128, worN=[hz], fs=128 * RATE)[1][0]))


@pytest.mark.parametrize("hz", [100, 1000, 3100, 6000, 7600])
@pytest.mark.parametrize("factor", [1, 3])
def test_the_filter_droops_like_three_running_means(hz, factor):
    assert gain_db(through_dfsdm(tone(hz, factor), factor), hz) == pytest.approx(moving_sums_db(hz), abs=0.05)


def test_a_board_records_7600_hz_10_db_down_and_folds_10_khz_onto_6_13_db_down(open_board, tones):
    def recorded_db(played_hz, heard_hz):
        board = open_board(tones)
        board.link.port.chip.room = Room(np.split(tone(played_hz, 3), 50), factor=3)
        return gain_db(np.concatenate(list(islice(board.record(), 20))), heard_hz)

    assert recorded_db(7600, 7600) == pytest.approx(-10.5, abs=0.1)
    assert recorded_db(10_000, 6000) - recorded_db(6000, 6000) == pytest.approx(-13.3, abs=0.1)
