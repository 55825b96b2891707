import io

import numpy as np
import pytest
from rich.console import Console
from rich.text import Text

from host.link.description import Description
from host.outputs.live import LiveView
from host.outputs.plot import COLUMNS, Plot
from host.outputs.update import Update
from model.frontend import Frames
from tests.support.listening import listen_to_host
from tests.support.tones import sound


@pytest.mark.parametrize("colours", ["truecolor", "standard", None])
def test_the_live_view_fits_80_by_24_and_shows_what_was_heard(open_board, tones, colours):
    board, screen = open_board(tones), io.StringIO()
    board.config.name = "[bold]" + "long name " * 5
    console = Console(
        file=screen, width=80, height=24, color_system=colours, force_terminal=True, _environ={}
    )
    with LiveView(board, "a test " * 20, console) as view:
        for update in listen_to_host(
            board, [sound((0.3, "bark"), (1.2, None))] * 9 + [sound((1, "rain"))], lambda _: False
        ):
            view.add(update)
    last = Text.from_ansi(screen.getvalue().rpartition("\x1b[2K")[2]).plain.rstrip("\n").splitlines()
    assert len(last) <= 23
    assert max(map(len, last)) <= 80
    for part in ("[bold]long", "921600 baud", "load", "-17 dBFS", "0:13.4 rain", "100%", "14 s heard"):
        assert part in "\n".join(last)


def test_a_long_plot_keeps_a_short_sound_in_its_place(tones, tmp_path):
    plot, values = Plot(Description.of(tones)), np.zeros((100_000, 3), np.float32)
    values[75_000, 1] = 9
    for block in np.split(values, 50):
        plot.add(Update(0, [], Frames(block, block[:, 0])))
    plot.save(tmp_path / "plot.png", "caf\udce9 雨.wav")
    assert plot._columns.shape == (COLUMNS, 3)
    assert np.argwhere(plot._columns == 9).tolist() == [[75_000 // 64, 1]]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
