"""A board's own log, collected into the history once and only once."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from host.build.firmware import build_firmware
from host.device.board import Board
from host.listening.sources import Source, open_source
from host.serving.channel import Channel
from host.serving.clips import Clips
from host.serving.config import ClipsTable, HistoryTable
from host.serving.entry import Selection, moment_of
from host.serving.history import History
from host.serving.recorder import Outlets, Recorder
from host.virtual.microphone import Room
from host.virtual.port import VirtualPort
from tests.support.ports import plugged_in
from tests.support.tones import RATE, sound


def test_what_a_board_heard_alone_is_collected_when_it_comes_back(tones, tmp_path):
    posted = []

    def play(label):
        socket.port.chip.room = Room([sound((0.5, None), (0.5, label), (9, None))])

    def alone(label):
        play(label)
        socket.sleep(2.5)

    def served(label=None):
        """One run of the service. It gives the whole history, oldest first."""
        with (
            closing(History(tmp_path / "history.sqlite", HistoryTable())) as history,
            Board.open(str(socket.path)) as board,
            open_source(board, Source(on_board=True, seconds=2.5)) as session,
        ):
            outlets = Outlets(history, Clips(tmp_path, ClipsTable(), print), Channel(), [posted.append])
            recorder = Recorder(outlets, "Hall", session, RATE, on_board=True)
            session.when_connected(recorder.collect_log)
            session.subscribe(recorder.add)
            play(label)
            session.run()
            return history.latest(Selection(), 9)

    with plugged_in(tmp_path / "tty", VirtualPort(build_firmware(tones))) as socket:
        alone("bark")
        before = datetime.now(UTC)
        (first,) = served()
        assert (first.label, first.logged, first.end - first.start) == (
            "bark",
            True,
            pytest.approx(0.5, abs=0.2),
        )
        assert (
            -2.5
            < (moment_of(first.key) - before).total_seconds()
            < (datetime.now(UTC) - before).total_seconds() - 1.5
        )
        assert len(served("rain")) == 2
        alone("bark")
        assert len(served()) == len(served()) == 3
        socket.unplug()
        socket.plug()
        alone("bark")
        kinds = sorted((entry.label, entry.logged) for entry in served())
    assert kinds == [("bark", True)] * 3 + [("rain", False)]
    assert [record["label"] for record in posted] == ["rain", "rain"]
