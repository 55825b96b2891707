"""The Python API, on the virtual board."""

import subprocess
import sys

import numpy as np
import pytest

from host.build.firmware import build_firmware
from host.build.known_vector import known_vector
from host.build.toolchain import Toolchain
from host.device.board import Board
from host.device.listener import Listener
from host.flashing.target_tests import run_target_tests
from host.link.protocol import Program
from host.listening.sample import synthesise
from host.targets.boards import BOARDS
from host.virtual.port import VirtualPort
from model.errors import EarmarkError
from model.frontend import Frames
from model.reference import Reference
from tests.support.tones import ended, script, sound


@pytest.fixture(scope="module")
def frames(shipped):
    return shipped.front_end().feed(synthesise(shipped.settings.front_end.sample_rate))


def test_every_step_equals_litert_on_the_latest_window_and_the_listener_on_the_pc(
    open_board, shipped, frames
):
    settings, reference = shipped.settings, Reference(shipped.tflite)
    loud = Frames(frames.values, np.full_like(frames.level_db, -20))
    decisions = open_board(shipped).stream().hear(loud)
    primed = np.vstack([np.tile(np.float32(settings.rest_frame), (settings.window_frames, 1)), frames.values])
    assert len(decisions) == len(frames.values) // settings.step_frames
    for step, (decision, on_pc) in enumerate(zip(decisions, Listener(shipped).hear(loud), strict=False), 1):
        window = primed[step * settings.step_frames :][: settings.window_frames]
        expected = reference.run_real(window)[settings.probabilities_output][0]
        assert decision.probabilities.tolist() == expected.tolist() == on_pc.probabilities.tolist()
        assert decision.events == on_pc.events


def test_a_whole_spectrogram_gives_litert_s_probabilities_and_a_cycle_count(shipped):
    vector = known_vector(shipped)
    with Board.open("virtual", "esc10", estimate_cycles=True) as board:
        result = board.infer(vector.spectrogram)
        assert list(result.probabilities.values()) == vector.probabilities.tolist()
        assert result.cycles > vector.spectrogram.size


@pytest.mark.parametrize("toolchain", Toolchain)
@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_the_tests_on_the_chip_pass_on_each_board_with_each_compiler(shipped, board, toolchain):
    try:
        toolchain.command()
    except EarmarkError as error:
        pytest.skip(error.message)
    outcomes = list(run_target_tests(VirtualPort(build_firmware(shipped, board, toolchain, Program.TEST))))
    assert len(outcomes) >= 15
    assert [outcome for outcome in outcomes if outcome.failure] == []


def test_the_tests_on_the_chip_wait_for_a_reader_that_comes_late(shipped):
    port = VirtualPort(build_firmware(shipped, program=Program.TEST))
    assert port.read(30) == b""
    assert len(list(run_target_tests(port))) >= 15


def test_a_board_left_with_the_test_firmware_says_to_flash_again(open_board, shipped):
    with pytest.raises(EarmarkError, match=r"(?s)test firmware.*pio run -t upload"):
        open_board(shipped, program=Program.TEST)


def test_a_board_with_another_model_is_used_as_it_describes_itself(tones, shipped):
    board = Board(VirtualPort(build_firmware(tones)), shipped)
    assert (board.model.name, board.model.settings) == ("tones", tones.settings)
    assert board.model.filters.tolist() == tones.filters.tolist()
    assert [event.label for event in ended(board.listen([sound((1, "rain"))]))] == ["rain"]


def test_a_board_without_the_model_that_was_asked_for_says_what_to_flash(tones, shipped):
    with pytest.raises(EarmarkError, match=r"(?s)another model \(tones\).*earmark flash"):
        Board(VirtualPort(build_firmware(tones)), shipped, insist=True)


def test_bad_frames_are_refused_whole_and_the_stream_goes_on(open_board, tones):
    stream, good = open_board(tones).stream(), script((1, -20, {"bark": 1}))
    spoilt = good.values.copy()
    spoilt[37, 1] = np.nan
    with pytest.raises(EarmarkError, match="Frame 37 holds a value that is NaN"):
        stream.hear(Frames(spoilt, good.level_db))
    with pytest.raises(EarmarkError, match=r"wrong shape: values \(50, 2\)"):
        stream.hear(Frames(good.values[:, :2], good.level_db))
    assert stream.hear(good)[-1].time == pytest.approx(1)


def test_a_bad_spectrogram_is_refused_and_the_next_is_answered(open_board, tones):
    board = open_board(tones)
    with pytest.raises(EarmarkError, match=r"wrong shape, \(3, 20\)"):
        board.infer(np.zeros((3, 20)))
    with pytest.raises(EarmarkError, match="NaN or infinite"):
        board.infer(np.full((20, 3), np.nan))
    assert board.infer(np.tile([0, 1, 0], (20, 1))).probabilities == pytest.approx(
        {"bark": 0, "rain": 1, "unknown": 0}
    )


def test_raw_samples_give_the_same_events_as_frames(open_board, tones):
    board, samples = open_board(tones), sound((1, None), (0.5, "bark"), (1, None), (1, "rain"))
    stream = board.stream()
    from_samples = ended(stream.hear_samples(samples) + stream.finish())
    assert [event.label for event in from_samples] == ["bark", "rain"]
    for ours, theirs in zip(from_samples, ended(board.listen([samples])), strict=True):
        assert (ours.start, ours.end, ours.peak_db) == (
            theirs.start,
            theirs.end,
            pytest.approx(theirs.peak_db, abs=0.01),
        )


@pytest.mark.parametrize(
    ("file", "arguments"),
    [
        ("model.py", ["-c", "from earmark import Bundle"]),
        ("host.py", ["-c", "from earmark import Board"]),
        ("model.py", ["-m", "host.demo"]),
    ],
)
def test_a_users_own_file_is_named_as_what_hides_our_package(tmp_path, file, arguments):
    (tmp_path / file).write_text("")
    finished = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert f"{file} hides Earmark's own" in finished.stderr
