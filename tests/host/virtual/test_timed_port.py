"""Capture and the link keep up when every estimated cycle takes time, and a quarter more."""

from dataclasses import replace

import numpy as np
import pytest

from host.build.firmware import build_firmware
from host.device.board import Board
from host.device.memory import TaughtSound, example_capacity
from host.device.store import read_value, together, write_value
from host.device.taught import read_memory, write_memory
from host.lesson import Lesson
from host.link.protocol import MOST_EXAMPLES, TAUGHT_SOUNDS, Message, TaughtKind
from host.virtual.microphone import Room
from host.virtual.timed_port import TimedPort
from model.bundle import Bundle
from tests.support.tones import RATE, sound


def fill_learner(board):
    """Twelve sounds, with all the examples that leave room for a lesson."""
    random, memory = np.random.default_rng(0), read_memory(board.link)
    shares = np.array_split(np.arange(example_capacity(memory.size) - MOST_EXAMPLES), TAUGHT_SOUNDS)
    sounds = {}
    for slot, share in enumerate(shares):
        directions = random.integers(-127, 127, (len(share), memory.size), np.int8)
        examples = dict.fromkeys(map(bytes, directions), 1)
        sounds[slot] = TaughtSound(f"sound{slot}", TaughtKind.NEW, examples=examples)
    write_memory(board.link, replace(memory, sounds=sounds))


def test_home_loses_no_sample_with_twelve_sounds_a_lesson_and_a_store_rewrite_at_once(tmp_path):
    home, store = Bundle.load("home"), tmp_path / "store.bin"
    with Board.open("pc", home, store=store) as board:
        fill_learner(board)
    port = TimedPort(build_firmware(home), 1.25, store)
    noise = np.random.default_rng(0).normal(0, 0.01, 12 * RATE).astype(np.float32)
    port.chip.room = Room([noise + sound(*[(0.6, None), (0.6, "rain")] * 10)])
    board = Board(port, home)
    lesson, watch, values = Lesson(board, "sound0", live=True), board.watch(), {7: b"seven", 8: bytes(900)}
    began = port.now()
    with together(board.link, values):
        for key, value in values.items():
            write_value(board.link, key, value)
    assert sum(port.chip.store.erases) == len(port.chip.store.erases) // 2
    while port.now() < began + 3:
        watch.poll()
        lesson.progress()
    assert lesson.learn().examples
    watch.poll()
    state = board.state()
    assert (state.overruns, state.lost_samples, len(board.taught)) == (0, 0, 12)
    assert (board.baud, read_value(board.link, 7)) == (921_600, b"seven")

    stream, began = board.stream(), port.now()
    assert len(stream.hear_samples(noise[:RATE])) == 6
    assert port.now() - began < 1


def test_a_core_that_is_too_slow_loses_samples_and_still_answers(tones):
    port = TimedPort(build_firmware(tones), 60)
    port.chip.room = Room([sound((9, "rain"))])
    port.read(2)
    assert Board(port, tones).state().lost_samples > RATE / 10


def test_bytes_take_their_time_on_the_wire(tones):
    link = Board(TimedPort(build_firmware(tones)), tones).link
    link.slow_down()
    link.idle(0.01)
    began = link.port.now()
    link.request(Message.ECHO, b"x" * 220)
    assert link.port.now() - began == pytest.approx(2 * (220 + 11) / 11_520, abs=0.004)
