"""The firmware built for this computer."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from host.device.board import Board
from model.bundle import Bundle
from model.errors import EarmarkError
from tests.support.tones import ended, sound

BARK_THEN_RAIN = sound((0.3, "bark"), (1.5, None), (1, "rain"), (1.5, None))


def labels(board, repeats=1):
    return [event.label for event in ended(board.listen([BARK_THEN_RAIN] * repeats))]


@pytest.mark.parametrize("name", ["home", "esc10"])
def test_it_gives_the_emulators_answers_bit_for_bit(open_board, tmp_path, name):
    bundle = Bundle.load(name)
    noise = np.random.default_rng(0).normal(0, 0.05, 48_000).astype(np.float32)
    boards = (open_board(bundle), Board.open("pc", bundle, store=tmp_path / "store.bin"))
    emulated, native = (
        [(step.time, step.label, step.probabilities.tobytes(), step.events) for step in board.listen([noise])]
        for board in boards
    )
    assert emulated == native


def test_eight_listen_at_once_each_with_its_own_store(tones, tmp_path):
    def work(number):
        with Board.open("pc", tones, store=tmp_path / f"{number}.bin") as board:
            board.config.set_muted("bark" if number % 2 else "rain", True)
            board.save_config()
            return labels(board, 20)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [["bark"] * 20, ["rain"] * 20] * 4
    assert labels(Board.open("pc", tones, store=tmp_path / "1.bin")) == ["rain"]
    assert labels(Board.open("pc", tones, store=tmp_path / "new.bin")) == ["bark", "rain"]


def test_it_shares_the_virtual_boards_store_and_never_overwrites_a_change(tones, own_home):
    running = Board.open("pc", tones)
    with Board.open("virtual", tones) as emulated:
        emulated.config.set_muted("rain", True)
        emulated.save_config()
    assert labels(Board.open("pc", tones)) == ["bark"]
    assert running.changed_elsewhere()
    running.config.name = "late"
    with pytest.raises(EarmarkError, match="Another command changed"):
        running.save_config()
    running.reload()
    assert labels(running) == ["bark"]


def test_auto_falls_back_on_it_unless_cycles_are_wanted(tones, monkeypatch):
    monkeypatch.setattr("serial.tools.list_ports.comports", list)
    assert Board.open(model=tones).port_name == "pc"
    assert Board.open(model=tones, estimate_cycles=True).port_name == "virtual"
    with pytest.raises(EarmarkError, match="needs a chip"):
        Board.open("pc", tones, estimate_cycles=True)
