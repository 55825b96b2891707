"""What a lesson takes for its sound, with the models that are shipped."""

import numpy as np
import pytest

from host.build.firmware import build_for_pc
from host.device.board import Board
from host.device.pc_port import PcPort
from host.lesson import Lesson
from model.bundle import Bundle
from tests.support.notes import RATE, hears, teach


def ding_dong(random, scale=1):
    """Two struck bars, a third or a fourth apart."""
    time_s, pitch_hz, decay_s = (
        np.arange(int(2.5 * RATE)) / RATE,
        random.uniform(450, 1300),
        random.uniform(0.25, 0.7),
    )
    notes = (
        (time_s, pitch_hz),
        (np.maximum(time_s - random.uniform(0.35, 0.7), 0), pitch_hz * random.uniform(0.75, 0.84)),
    )
    return sum(
        0.08 / mode * np.sin(2 * np.pi * scale * hz * mode * since_s) * np.exp(-since_s * mode**0.5 / decay_s)
        for since_s, hz in notes
        for mode in (1, 2.76, 5.4)
    )


def in_a_quiet_room(samples):
    return (samples + np.random.default_rng(len(samples)).normal(0, 10 ** (-55 / 20), len(samples))).astype(
        np.float32
    )


@pytest.mark.parametrize("pause_s", [1, 4])
@pytest.mark.parametrize("model", ["esc10", "home"])
def test_the_pauses_of_a_lesson_are_not_learned_as_its_sound(model, pause_s):
    bundle, random = Bundle.load(model), np.random.default_rng(5)
    for _ in range(6):
        ring = np.pad(ding_dong(random), (pause_s * RATE, 0))
        board = Board(PcPort(build_for_pc(bundle)), bundle)
        lesson = Lesson(board, "bell", live=True)
        hears(board, in_a_quiet_room(np.tile(ring, 3)))
        lesson.learn()
        assert hears(board, in_a_quiet_room(ring)) == "bell"
        assert hears(board, in_a_quiet_room(np.zeros(5 * RATE))) != "bell"


def test_home_tells_two_doorbells_apart_by_their_pitch():
    front, back, other = (
        in_a_quiet_room(np.pad(ding_dong(np.random.default_rng(3), scale), RATE)) for scale in (1, 1.5, 2.1)
    )
    with Board(PcPort(build_for_pc(home := Bundle.load("home"))), home) as board:
        assert [teach(board, name, ring).like for name, ring in (("front", front), ("back", back))] == [
            None,
            None,
        ]
        assert (hears(board, front / 3), hears(board, back / 3)) == ("front", "back")
        assert hears(board, other) not in ("front", "back")


def test_nothing_that_is_taught_silences_the_rhythm_of_a_smoke_alarm():
    time_s = np.arange(12 * RATE) / RATE
    alarm = in_a_quiet_room(0.1 * np.sin(2 * np.pi * 3150 * time_s) * (time_s % 1 < 0.5) * (time_s % 4 < 3))
    with Board(PcPort(build_for_pc(home := Bundle.load("home"))), home) as board:
        assert "smoke_alarm" in [one.label for one in teach(board, "unknown", alarm).corrections]
        teach(board, "microwave", alarm)
        assert "smoke_alarm" in [event.label for step in board.listen([alarm]) for event in step.events]
