"""Clips: which sound they hold, who can read them, and how much room they take."""

import stat

import numpy as np
import pytest
import soundfile

from host.serving.clips import Clips, Tape
from host.serving.config import ClipsTable

RATE = 1000
RAMP = (np.arange(32_000) / 32768).astype(np.float32)
"""Each sample tells its own place."""


def record(folder, marks, seconds, **settings):
    """`marks` gives the start of each event, by the second at which it is noticed."""
    clips = Clips(folder, ClipsTable(enabled=True, **settings), lambda _: None)
    tape = Tape(clips, RATE)
    for second in range(1, seconds + 1):
        if second in marks:
            tape.mark(second, marks[second], second)
        tape.add(second, RAMP[(second - 1) * RATE : second * RATE])
    tape.cut()
    clips.close()
    return clips


@pytest.mark.parametrize(
    ("noticed_s", "start_s", "first", "last"),
    [(11, 10.25, 8250, 15250), (1, 0.5, 0, 5500), (29, 28.5, 26500, 30000), (25, 13, 11000, 25000)],
    ids=["plain", "at the beginning", "at the end", "noticed late"],
)
def test_a_clip_holds_the_sound_around_its_event(tmp_path, noticed_s, start_s, first, last):
    clips = record(tmp_path / "clips", {noticed_s: start_s}, 30)
    samples, rate = soundfile.read(clips.path(noticed_s), dtype="int16")
    assert (samples.tolist(), rate) == (list(range(first, last)), RATE)


def test_only_the_user_can_read_them(tmp_path):
    clips = record(tmp_path / "clips", {3: 2.5}, 9)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "clips", clips.path(3))] == [
        0o700,
        0o600,
    ]


def test_the_oldest_make_way_within_the_limit_across_a_restart(tmp_path):
    record(tmp_path, {3: 3, 4: 4}, 20, megabytes=0.03)
    clips = record(tmp_path, {5: 5}, 20, megabytes=0.03)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["4.wav", "5.wav"]
    assert clips.summary() == {"enabled": True, "count": 2, "bytes": 2 * (44 + 14_000)}


def test_a_clip_that_cannot_be_written_is_reported_and_stops_nothing(tmp_path):
    (tmp_path / "clips").touch()
    clips = record(tmp_path / "clips", {3: 3}, 9)
    assert 3 not in clips
    assert clips.trouble.startswith("Clips cannot be saved")
