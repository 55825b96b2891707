import numpy as np
import pytest
import soundfile

from host.device.board import Board
from host.listening.record import class_folder, record
from model.datasets.layouts import find_clips
from model.errors import EarmarkError

SOUND = np.random.default_rng(0).uniform(-0.5, 0.5, 44_000).astype(np.float32)


def test_a_stream_is_saved_whole_as_clips_of_one_source(tmp_path):
    takes = list(record(np.array_split(SOUND, 37), 8000, class_folder(tmp_path, "porte d'entrée"), 2))
    saved = [soundfile.read(take.path)[0] for take in takes]
    assert list(map(len, saved)) == [16_000, 16_000, 12_000]
    np.testing.assert_allclose(np.concatenate(saved), SOUND, atol=1e-4)
    assert takes[0].peak_db == pytest.approx(-6, abs=0.1)
    assert len({(clip.label, clip.source) for clip in find_clips(tmp_path)}) == 1


def test_recording_again_overwrites_nothing_and_notices_clipping(tmp_path):
    takes = [take for gain in (1, 4) for take in record([SOUND * gain], 8000, tmp_path, 5)]
    assert len(list(tmp_path.iterdir())) == 2
    assert [take.clipped for take in takes] == [False, True]


def test_a_muted_microphone_saves_nothing(tmp_path):
    with pytest.raises(EarmarkError, match="silence"):
        list(record([SOUND * 0], 8000, tmp_path / "dog", 2))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("label", ["", "..", "../up", "a\\b", "NUL", "what?", ".hidden"])
def test_a_label_must_make_a_folder_name(tmp_path, label):
    with pytest.raises(EarmarkError, match="folder's name"):
        class_folder(tmp_path, label)


def test_the_command_saves_what_the_boards_microphone_hears(earmark, tmp_path, monkeypatch):
    board = Board.open("virtual", "esc10")
    board.play([np.sin(2 * np.pi * 1000 * np.arange(32_000) / 16_000, dtype=np.float32) / 10])
    monkeypatch.setattr(Board, "open", lambda *_: board)
    options = ["--source", "board", "--port", "virtual", "--clips", 2, "--seconds", 0.5]
    assert earmark("record", "beep", "-o", tmp_path, *options).status == 0
    _, second = find_clips(tmp_path)
    samples, rate = soundfile.read(second.path)
    assert np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == 1000
