"""The terminal's live view. It takes at most 80 × 23 characters."""

import time
from collections import deque
from typing import Self

import numpy as np
from rich.bar import Bar
from rich.color import Color
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.rule import Rule
from rich.style import Style
from rich.table import Table
from rich.text import Text

from host.device.board import Board
from host.link.messages import Decision, Event, seconds_per_frame
from host.outputs.events import one_line
from host.outputs.update import Profile, Update
from model.bundle import SILENCE
from model.frontend import Floats

WIDTH, SPECTROGRAM_ROWS, LIST_ROWS = 80, 10, 5
SPAN_S = 8.0
RANGE_DB = 50
QUIETEST_DB = -80
_REFRESH_S = 0.1

_STOPS = np.array([(0, 0, 4), (60, 15, 112), (183, 55, 121), (252, 137, 97), (252, 253, 191)])
_SHADES = 24
_COLOURS = [
    Color.from_rgb(
        *(np.interp(shade, np.linspace(0, _SHADES - 1, len(_STOPS)), channel) for channel in _STOPS.T)
    )
    for shade in range(_SHADES)
]
_STYLES = [[Style(color=upper, bgcolor=lower) for lower in _COLOURS] for upper in _COLOURS]
_GREYS = " .:-=+*#%@"


class LiveView:
    def __init__(self, board: Board, title: str, console: Console) -> None:
        self._board, self._title = board, one_line(title)
        settings = board.model.settings
        self._step_s = settings.step_frames * seconds_per_frame(settings)
        self._frames_per_column = max(1, round(SPAN_S / WIDTH / seconds_per_frame(settings)))
        self._ungrouped: Floats = np.zeros((0, settings.front_end.bands), np.float32)
        self._columns: deque[Floats] = deque(maxlen=WIDTH)
        self._events: dict[int, Event] = {}
        self._decision: Decision | None = None
        self._update = Update(0.0, [], profile=Profile.of(board))
        self._level_db = float(QUIETEST_DB)
        self._drawn_at = 0.0
        self._live = Live(console=console, auto_refresh=False, get_renderable=self._render)

    def __enter__(self) -> Self:
        self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def add(self, update: Update) -> None:
        if update.profile.labels != self._update.profile.labels:
            self._decision = None
        self._update = update
        self._decision = update.decisions[-1] if update.decisions else self._decision
        self._events |= {event.id: event for event in update.events}
        self._events = dict(list(self._events.items())[-LIST_ROWS:])
        if update.frames is not None and len(update.frames.values):
            self._add_columns(update.frames.values)
        if (level_db := update.level_db) is not None:
            self._level_db = level_db
        if update.lost or time.monotonic() - self._drawn_at >= _REFRESH_S:
            self._drawn_at = time.monotonic()
            self._live.refresh()

    def _add_columns(self, values: Floats) -> None:
        frames = np.concatenate([self._ungrouped, values])
        whole, self._ungrouped = np.split(
            frames, [len(frames) // self._frames_per_column * self._frames_per_column]
        )
        columns = whole.reshape(-1, self._frames_per_column, frames.shape[1]).max(axis=1)
        edges = np.arange(2 * SPECTROGRAM_ROWS) * frames.shape[1] // (2 * SPECTROGRAM_ROWS)
        self._columns.extend(np.maximum.reduceat(columns, edges, axis=1)[:, ::-1])

    def _render(self) -> RenderableType:
        heard = one_line(", ".join(self._heard()))
        level = _row(
            (6, Text("level")),
            (
                0,
                Bar(
                    -QUIETEST_DB,
                    0,
                    self._level_db - QUIETEST_DB,
                    color="red" if self._level_db > -3 else "green",
                ),
            ),
            (9, Text(f"{max(self._level_db, -99):4.0f} dBFS")),
        )
        lists = Table.grid(expand=True, padding=(0, 3))
        lists.add_column(ratio=1)
        lists.add_column(ratio=1)
        lists.add_row(self._bars(), self._recent_events())
        layout = Table.grid()
        layout.add_column(width=WIDTH)
        layout.add_row(
            Group(
                _line(
                    ("Earmark", "bold"),
                    f"  {one_line(self._update.profile.name):.24}  ",
                    (f"{self._load()}  ", "dim"),
                    self._link_state(),
                ),
                _line((f"Listening to {self._title}", "dim")),
                self._spectrogram(),
                level,
                Rule(Text(heard, "bold"), style="dim"),
                lists,
                _line((f"{self._update.time:.0f} s heard. Ctrl-C stops.", "dim")),
            )
        )
        return layout

    def _heard(self) -> list[str]:
        """What the latest decision names, and then any sounds that overlap it."""
        if not self._decision:
            return []
        overlap = self._board.model.settings.independent and self._decision.label != SILENCE
        active = [event.label for event in self._events.values() if overlap and event.end is None]
        return list(dict.fromkeys([self._decision.label, *active]))

    def _load(self) -> str:
        if not (self._decision and self._decision.cycles):
            return "load: see --cycles" if self._board.is_virtual else "load unknown"
        share = self._decision.cycles / (self._step_s * self._board.identity.clock_hz)
        return f"load {share:.1%}{' estimated' if self._board.is_virtual else ''}"

    def _link_state(self) -> tuple[str, str]:
        if self._update.lost:
            return "disconnected", "bold red"
        return f"{self._board.baud} baud, {self._board.retries} retries", "green"

    def _spectrogram(self) -> RenderableType:
        if not self._columns:
            note = "The board makes the frames, so there are none to show." if self._decision else ""
            return Text(note + "\n" * (SPECTROGRAM_ROWS - 1), "dim")
        console = self._live.console
        width = min(WIDTH, console.width)
        values = np.array(self._columns)[-width:].T
        shades = np.zeros((2 * SPECTROGRAM_ROWS, width), int)
        shades[:, -values.shape[1] :] = np.clip((values - values.max()) / RANGE_DB + 1, 0, 1) * (_SHADES - 1)
        picture = Text(no_wrap=True)
        for upper_row, lower_row in zip(shades[0::2].tolist(), shades[1::2].tolist(), strict=True):
            for upper, lower in zip(upper_row, lower_row, strict=True):
                if console.no_color or not console.color_system:
                    picture.append(_GREYS[max(upper, lower) * len(_GREYS) // _SHADES])
                else:
                    picture.append("▀", _STYLES[upper][lower])
            picture.append("\n")
        picture.right_crop()
        return picture

    def _bars(self) -> RenderableType:
        labels = self._update.profile.labels
        shares = self._decision.probabilities if self._decision else np.zeros(len(labels))
        muted, heard = self._update.profile.muted, self._heard()
        # Muted context such as speech must not push a sound that is being heard off the list.
        order = sorted(
            range(len(labels[: len(shares)])), key=lambda index: (labels[index] not in heard, -shares[index])
        )
        shown = sorted(order[:LIST_ROWS], key=lambda index: -shares[index])
        return Group(
            *(
                _row(
                    (15, _line(one_line(labels[index]))),
                    (
                        0,
                        Bar(
                            1,
                            0,
                            float(shares[index]),
                            color="bright_black" if labels[index] in muted else "cyan",
                        ),
                    ),
                    (4, Text(f"{shares[index]:4.0%}")),
                )
                for index in shown
            )
        )

    def _recent_events(self) -> RenderableType:
        lines = [
            _line(
                (f"{int(event.start) // 60:3}:{event.start % 60:04.1f} ", "dim"),
                (f"{one_line(event.label):<15.15} ", "bold" if event.end is None else ""),
                "now" if event.end is None else f"{event.end - event.start:.1f} s, {event.confidence:.0%}",
            )
            for event in reversed(self._events.values())
        ]
        return Group(*lines or [Text("No events yet.", "dim")])


def _line(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def _row(*cells: tuple[int, RenderableType]) -> Table:
    """Cells with their widths. The one of width 0 takes what is left."""
    row = Table.grid(expand=True, padding=(0, 1))
    for width, _ in cells:
        row.add_column(width=width or None, ratio=None if width else 1, no_wrap=True)
    row.add_row(*(cell for _, cell in cells))
    return row
