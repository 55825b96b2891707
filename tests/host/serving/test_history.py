"""The history, on its own."""

import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from host.serving.config import HistoryTable
from host.serving.entry import Entry, Selection, first_key_at
from host.serving.history import History
from model.errors import EarmarkError

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
HOUR = 3_600_000_000


def entry(minutes, source="Hall", label="dog", **more):
    key = first_key_at(NOON + timedelta(minutes=minutes))
    return Entry(key, source, label, "pc", 1, 2.0, 3.5, 0.9, -20.0, **more)


@pytest.fixture
def history(tmp_path):
    with closing(History(tmp_path / "history.sqlite", HistoryTable(days=1, events=3))) as opened:
        yield opened


@pytest.fixture(scope="module")
def busy_day(tmp_path_factory):
    minutes = [*range(0, 200, 7), *range(600, 700, 11)]
    entries = [entry(minute, "AB"[minute % 2], "xyz"[minute % 3]) for minute in minutes]
    with closing(History(tmp_path_factory.mktemp("day") / "history.sqlite", HistoryTable())) as history:
        for one in entries:
            history.save(one)
        yield history, entries


@settings(max_examples=100)
@given(st.sampled_from([None, *"ABC"]), st.sampled_from([None, *"xyz"]), *[st.integers(-90, 800)] * 2)
def test_lists_and_hours_are_those_that_a_plain_loop_finds(busy_day, source, label, since, until):
    history, entries = busy_day
    since, until = entry(since).key, entry(until).key
    expected = [
        one
        for one in reversed(entries)
        if source in (None, one.source) and label in (None, one.label) and since <= one.key < until
    ]
    selection = Selection(source, label, since, until)
    assert history.latest(selection, 5) == expected[:5]
    assert history.hours(selection) == Counter(since + (one.key - since) // HOUR * HOUR for one in expected)


def test_an_export_goes_through_every_batch(busy_day, monkeypatch):
    history, entries = busy_day
    monkeypatch.setattr("host.serving.history._BATCH", 4)
    assert [one for batch in history.every(Selection()) for one in batch] == entries[::-1]
    assert (history.names("source"), history.names("label")) == (["A", "B"], ["x", "y", "z"])


def test_limits_drop_the_oldest_events_but_none_that_could_be_undone(history):
    corrected = entry(-3000, corrected_to="unknown", undo="0123abcd")
    for one in (corrected, entry(-2000), entry(1), entry(2)):
        history.save(one)
    history.tidy(NOON)
    assert history.latest(Selection(), 9) == [entry(2), entry(1), corrected]
    history.save(entry(3))
    history.save(entry(4))
    history.tidy(NOON)
    assert history.latest(Selection(), 9) == [entry(4), entry(3), entry(2), corrected]


def test_events_wait_and_are_listed_while_another_program_locks_the_file(history, tmp_path):
    history.save(entry(0))
    with closing(sqlite3.connect(tmp_path / "history.sqlite", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        history.save(entry(1, "Porch"))
        history.amend(entry(0).key, end=9.0)
        assert "cannot be saved: database is locked" in history.trouble
        assert [one.end for one in history.latest(Selection(), 9)] == [3.5, 9.0]
        assert (history.hours(Selection()), history.names("source")) == ({entry(0).key: 2}, ["Hall", "Porch"])
        other.execute("ROLLBACK")
        history.flush()
        assert not history.trouble
        assert other.execute('SELECT "end" FROM events').fetchall() == [(9.0,), (3.5,)]


def test_a_history_of_version_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.sqlite")) as database:
        database.executescript((Path(__file__).parent / "history-1.sql").read_text())
    with closing(History(tmp_path / "old.sqlite", HistoryTable())) as history:
        assert history.latest(Selection(), 9) == [entry(0, embedding=b"\1\2", corrected_to="cat", undo="a b")]
        assert history.log_mark("Hall") == (7, 1.5)


@pytest.mark.parametrize(("version", "message"), [(2, "history of version 2"), (None, "not a database")])
def test_a_file_that_it_cannot_read_is_left_as_it_is(tmp_path, version, message):
    path = tmp_path / "history.sqlite"
    if version:
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA user_version = {version}")
    else:
        path.write_text("someone's notes " * 100)
    before = path.read_bytes()
    with pytest.raises(EarmarkError, match=message):
        History(path, HistoryTable())
    assert path.read_bytes() == before


ON_A_SMALL_DISK = """
import os, signal, sys
from contextlib import suppress
from pathlib import Path
from host.serving.config import HistoryTable
from host.serving.entry import Entry, Selection
from host.serving.history import History

def save(keys):
    for key in keys:
        history.save(Entry(key, "Hall", "dog", "pc", key, 0, 1, 0.9, -20, embedding=bytes(3000)))

def fill():
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(48 << 20))

disk, step = Path(sys.argv[1]), sys.argv[2]
if step == "first":
    history = History(disk / "history.sqlite", HistoryTable())
    fill()
    save(range(1000))
    print(repr(history.trouble), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
history = History(disk / "history.sqlite", HistoryTable())
print(len(history.latest(Selection(), 9999)))
save(range(1000, 5000))
print(len(history.latest(Selection(), 9999)), "disk is full" in history.trouble)
(disk / "filler").unlink()
history.close()
print(len(History(disk / "history.sqlite", HistoryTable()).latest(Selection(), 9999)))
"""


def test_a_full_disk_and_then_a_kill_lose_nothing(tmp_path):
    """The disk is a small one in memory, which only these processes see."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs Linux's mount namespaces")
    steps = 'mount -t tmpfs -o size=48m none "$2" && for step in first then; do "$0" -c "$1" "$2" $step; done'
    command = ["unshare", "-rm", "sh", "-c", steps, sys.executable, ON_A_SMALL_DISK, tmp_path]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    assert ran.stdout.splitlines() == ["''", "1000", "5000 True", "5000"], ran.stderr
