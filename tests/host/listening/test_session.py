"""Requests to a board while it listens, and subscribers to what it hears."""

import threading

import numpy as np
import pytest

from host.build.firmware import build_firmware
from host.device.board import Board
from host.listening.arriving import Arriving
from host.listening.ears import BoardEar, HostEar
from host.listening.session import Session
from host.virtual.microphone import Room
from host.virtual.port import VirtualPort
from model.errors import EarmarkError
from tests.support import notes
from tests.support.ports import plugged_in
from tests.support.tones import RATE, sound

BARK = sound((0.3, "bark"), (1.2, None))


class Played(Arriving):
    """Live sound that waits for the listener."""

    title = "a test"

    def __init__(self, blocks):
        self._blocks = blocks

    def __iter__(self):
        return iter(self._blocks)

    def skip_to_now(self):
        pass


def session_of(board, blocks):
    return Session(board, HostEar(board, Played(blocks)), live=True)


def ends(updates):
    return [event for update in updates for event in update.events if event.end is not None]


def test_a_class_is_muted_and_unmuted_from_another_thread_and_no_sound_is_lost(open_board, tones):
    futures = []

    def meanwhile(muted):
        thread = threading.Thread(target=lambda: futures.append(session.mute("bark", muted)))
        thread.start()
        thread.join()
        return BARK[:0]

    def blocks():
        yield from (BARK, BARK[:0])
        yield meanwhile(True)
        yield BARK
        yield meanwhile(False)
        yield BARK

    session = session_of(open_board(tones), blocks())
    updates = list(session.updates())
    assert [future.result(0) for future in futures] == [None, None]
    assert [(event.id, event.start) for event in ends(updates)] == [
        (1, pytest.approx(0, abs=0.15)),
        (2, pytest.approx(3, abs=0.15)),
    ]
    assert [update.profile.muted for update in updates if update.samples is not None] == [
        set(),
        {"bark"},
        set(),
    ]
    heard = np.concatenate([update.samples for update in updates if update.samples is not None])
    assert np.array_equal(heard, np.tile(BARK, 3))
    assert updates[-1].time == len(heard) / RATE


def test_a_board_is_taught_while_it_listens(open_board, tmp_path):
    ring = notes.chord(21, 24, seconds=0.3, pause_s=1)

    def blocks():
        lesson = session.teach("bell")
        yield from (ring[:0], notes.chord(), ring, ring, ring)
        learnt = session.learn(lesson.result(0))
        yield from (ring[:0], notes.chord(), ring)
        assert learnt.result(0).examples

    session = session_of(open_board(notes.make_bundle(tmp_path / "notes")), blocks())
    updates = list(session.updates())
    assert ("bell" in updates[0].profile.labels, "bell" in updates[-1].profile.labels) == (False, True)
    assert ends(updates)[-1].label == "bell"
    assert all(len(d.probabilities) == len(u.profile.labels) for u in updates for d in u.decisions)


def test_what_is_asked_at_an_event_runs_before_more_is_heard(open_board, tones):
    session, order = session_of(open_board(tones), [np.tile(BARK, 2)]), []

    def subscriber(update):
        if update.events:
            assert update.decisions[-1].events == tuple(update.events)
            order.append("event")
            session.ask(lambda _: order.append("asked"))

    session.subscribe(subscriber)
    session.run()
    assert order == ["event", "asked"] * 4


def test_a_bad_request_fails_alone_and_a_late_one_at_once(open_board, tones):
    session = session_of(open_board(tones), [BARK])
    stranger, too_high = session.mute("cat"), session.set_threshold("bark", 7)
    session.ask(pytest.fail).cancel()
    assert len(ends(session.updates())) == 1
    for future, cause in (
        (stranger, "no class"),
        (too_high, "cannot be 7"),
        (session.mute("bark"), "no longer"),
    ):
        with pytest.raises(EarmarkError, match=cause):
            future.result(0)


def test_when_one_subscriber_fails_the_others_see_their_events_end(open_board, tones):
    session, updates = session_of(open_board(tones), [sound((1, "rain"))] * 50), []
    session.subscribe(lambda update: 1 / (not update.events))
    session.subscribe(updates.append)
    with pytest.raises(ZeroDivisionError):
        session.run()
    assert [event.end for event in ends(updates)] == [pytest.approx(1, abs=0.1)]


def test_requests_fail_while_the_board_is_away_and_work_once_it_is_back(tones, tmp_path):
    with plugged_in(tmp_path / "tty", VirtualPort(build_firmware(tones))) as socket:
        board, modes, futures = Board.open(str(socket.path)), [], []
        session = Session(board, BoardEar(board), until=lambda time_s: time_s > 30)
        session.when_connected(lambda board: modes.append(board.reset_cause))
        for update in session.updates():
            if update.lost:
                futures.append(session.mute("bark"))
                socket.plug()
            elif not futures:
                socket.unplug()
            elif len(futures) == 1:
                futures.append(session.mute("rain"))
            elif futures[1].done():
                session.stop()
    assert isinstance(futures[0].exception(0), EarmarkError)
    assert (session.profile.muted, len(modes)) == ({"rain"}, 2)


def test_a_stop_does_not_wait_for_a_board_that_hangs(tones, tmp_path):
    with plugged_in(tmp_path / "tty", VirtualPort(build_firmware(tones))) as socket:
        board, updates = Board.open(str(socket.path)), []
        socket.port.chip.room = Room([sound((9, "rain"))])
        session = Session(board, BoardEar(board))
        for update in session.updates():
            if update.events and not ends(updates := [*updates, update]):
                socket.port.write, stopped_at = lambda _: None, socket.monotonic()
                session.stop()
        assert socket.monotonic() - stopped_at < 1  # on the emulator's clock
    assert [event.label for event in ends(updates)] == ["rain"]


def test_a_change_of_settings_reaches_a_running_virtual_listener(earmark, tones, own_home):
    def blocks():
        yield BARK
        assert earmark("config", "--mute", "bark", "--port", "virtual", "-m", tones.path).status == 0
        yield from (sound((1, None)), BARK, sound((1, "rain")))

    with Board.open("virtual", tones) as board:
        events = ends(session_of(board, blocks()).updates())
    assert [(event.id, event.label) for event in events] == [(1, "bark"), (2, "rain")]
