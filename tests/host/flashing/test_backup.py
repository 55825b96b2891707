"""The copy of a board's store that flashing keeps, whenever flashing is interrupted."""

import json
import shutil
from itertools import count
from pathlib import Path

import pytest

from host.build.firmware import build_for_pc
from host.device.board import Board
from host.device.listener import PcPort
from host.device.store import read_all, write_value
from host.diagnosis.info import describe_board
from host.flashing import backup
from host.teaching.taught_sounds import forget, rename
from model.bundle import Bundle
from tests.support.notes import chord, hears, make_bundle, teach

FIRST_BACKUP = Path(__file__).parents[1] / "fixtures/backup-version-1.json"
BELL, BUZZER = chord(21, 24), chord(27)
OTHER_MODEL = b"a memory of a model that this board does not run"


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return make_bundle(tmp_path_factory.mktemp("bundle") / "notes")


def erased(bundle):
    return Board(PcPort(build_for_pc(bundle)), bundle)


def finish_flashing(board):
    backup.back_up(board.link, board.identity)
    backup.restore(board.link, board.identity)
    board.refresh()


def interrupted_and_taught_anew(notes):
    board = erased(notes)
    teach(board, "bell", BELL)
    board.config.name = "porch"
    board.config.set_threshold("bell", 0.6)
    board.save_config()
    write_value(board.link, 3, OTHER_MODEL)
    backup.back_up(board.link, board.identity)
    board = erased(notes)
    teach(board, "buzzer", BUZZER)
    board.config.set_muted("rain", True)
    board.save_config()
    return board


def assert_has_both(board):
    config = type(board.config).read(board.link)
    assert (hears(board, BELL), hears(board, BUZZER)) == ("bell", "buzzer")
    assert (config.name, config.threshold("bell"), config.is_muted("rain")) == ("porch", 0.6, True)
    assert OTHER_MODEL in read_all(board.link).values()
    assert backup.describe_waiting(board.identity) is None


def test_a_backup_is_mentioned_while_it_waits_and_joins_what_was_taught_since(notes, own_home):
    board = interrupted_and_taught_anew(notes)
    assert "earmark flash" in describe_board(board)["backup"]
    finish_flashing(board)
    assert_has_both(board)
    assert "backup" not in describe_board(board)


def test_a_kill_at_any_write_of_flashing_loses_nothing(notes, own_home, monkeypatch):
    for kill_at in count():
        board, writes = interrupted_and_taught_anew(notes), count()

        def killable(write, kill_at=kill_at, writes=writes):
            def run(*arguments):
                if next(writes) == kill_at:
                    raise Killed
                write(*arguments)

            return run

        with monkeypatch.context() as patch:
            for name in ("write_value", "_save"):
                patch.setattr(backup, name, killable(getattr(backup, name)))
            try:
                backup.back_up(board.link, board.identity)
                board = erased(notes)
                backup.restore(board.link, board.identity)
                break
            except Killed:
                pass
        finish_flashing(board)
        assert_has_both(board)
    assert kill_at > 5
    assert_has_both(board)


def test_what_finds_no_room_waits_until_there_is_some(notes, own_home):
    board = interrupted_and_taught_anew(notes)
    for note in range(11):
        teach(board, f"note {note}", chord(note, seconds=0.5))
    finish_flashing(board)
    assert "bell" not in board.labels
    assert backup.describe_waiting(board.identity)
    forget(board, "note 0")
    finish_flashing(board)
    assert_has_both(board)
    assert "note 0" not in board.labels


def test_a_sound_that_was_renamed_since_is_not_put_back_twice(notes, own_home):
    board = erased(notes)
    teach(board, "bell", BELL)
    backup.back_up(board.link, board.identity)
    rename(board, "bell", "door")
    finish_flashing(board)
    assert board.labels[3:] == ["door"]


def test_a_backup_of_the_first_version_is_put_back(own_home):
    """The fixture is never written again: every later version must read it."""
    board = erased(Bundle.load("esc10"))
    (own_home / "backups").mkdir(parents=True)
    shutil.copy(FIRST_BACKUP, own_home / "backups" / f"{bytes(board.identity.serial).hex()}.json")
    assert json.loads(FIRST_BACKUP.read_text())["format_version"] == 1
    assert backup.restore(board.link, board.identity)
    board.refresh()
    assert [sound.name for sound in board.taught.values()] == ["Türklingel", "clock_tick", "unknown"]
    assert (board.config.name, board.config.is_muted("rain")) == ("Küche", True)
    assert not list((own_home / "backups").iterdir())
