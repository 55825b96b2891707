import numpy as np
import pytest
import soundfile

from model.datasets.layouts import Clip
from model.datasets.sounds import read_sounds
from model.errors import EarmarkError

NOISE = np.random.default_rng(0).normal(0, 0.1, 5 * 8000)


def clip(folder, name, samples=NOISE, label="a", fold=None):
    soundfile.write(folder / name, samples, 8000)
    return Clip(folder / name, label, name, fold)


def test_every_unreadable_clip_is_named(tmp_path):
    (tmp_path / "text.wav").write_text("words")
    clips = [Clip(tmp_path / name, "a", name) for name in ("text.wav", "gone.wav")]
    with pytest.raises(EarmarkError, match=r"(?s)text\.wav.*gone\.wav"):
        read_sounds(clips, 8000)


@pytest.mark.parametrize("second", [{"fold": 2}, {"fold": 1, "label": "b"}])
def test_a_duplicate_across_folds_or_classes_is_refused(tmp_path, second):
    with pytest.raises(EarmarkError, match=r"y\.wav .* duplicate of .*x\.wav"):
        read_sounds([clip(tmp_path, "x.wav", fold=1), clip(tmp_path, "y.wav", **second)], 8000)


def test_a_plain_copy_and_a_silent_clip_are_left_out_aloud(tmp_path, caplog):
    clips = [clip(tmp_path, "x.wav"), clip(tmp_path, "copy.wav"), clip(tmp_path, "mute.wav", NOISE * 0)]
    assert len(read_sounds(clips, 8000)) == 1
    assert "copy.wav" in caplog.messages[0]
    assert "mute.wav" in caplog.messages[1]


def test_a_long_recording_is_cut_into_pieces_without_its_pauses(tmp_path):
    sounds = read_sounds([clip(tmp_path, "long.wav", np.r_[NOISE, NOISE / 500, NOISE])], 8000)
    assert [(sound.start_s, len(sound.samples)) for sound in sounds] == [(0, 40_000), (10, 40_000)]
    assert sounds[0].source == sounds[1].source
