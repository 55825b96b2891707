"""Listening, with what is heard going to the terminal, to files and to a broker."""

import os
import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from host.device.board import Board
from host.home import home
from host.link.messages import label_id
from host.listening.listen import Notify
from host.listening.sources import Listening, Source, open_source
from host.outputs.events import EventWriter, Format, event_record
from host.outputs.update import Update
from model.audio import duration_s
from model.bundle import UNKNOWN
from model.errors import EarmarkError

if TYPE_CHECKING:
    from host.outputs.mqtt.publisher import Publisher

Watcher = Callable[[Update], None]


@dataclass(frozen=True)
class Outputs:
    printed: Format | None
    """None leaves it to the terminal: a live view, or else lines of text."""
    file: Path | None
    file_format: Format
    plot: Path | None
    mqtt: str | None
    plain: bool = False
    """Draw nothing, even in a terminal."""

    def check(self, recording: Path | None, force: bool) -> None:
        """Before anything is heard, so that no hour of listening ends in an error."""
        if self.file and self.plot and self.file.resolve() == self.plot.resolve():
            raise EarmarkError(f"{self.file} cannot hold both the events and the plot.", "name two files.")
        for path in filter(None, (self.file, self.plot)):
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                raise EarmarkError(
                    f"Cannot write {path}.", "name a file in a folder that exists, and that you may write to."
                )
            if path.exists() and recording and recording.exists() and path.samefile(recording):
                raise EarmarkError(f"{path} is the recording itself.", "name another file.")
            if path.exists() and not force:
                raise EarmarkError(
                    f"{path} exists already.", "name another file, or use --force to replace it."
                )


def listen_and_report(
    board: Board, source: Source, outputs: Outputs, interrupted: Callable[[], bool], notify: Notify
) -> None:
    drawn = outputs.printed is None and not outputs.plain and sys.stdout.isatty() and not source.file
    name = board.name
    with ExitStack() as stack:
        publisher = stack.enter_context(_publisher(outputs.mqtt, board, notify)) if outputs.mqtt else None
        listening = stack.enter_context(open_source(board, source, drawn, interrupted, notify))
        watchers: list[Watcher] = []
        writers: list[Callable[[Mapping[str, object]], None]] = [publisher.publish] if publisher else []
        if outputs.file:
            file = stack.enter_context(outputs.file.open("w", encoding="utf-8"))
            writers.append(EventWriter(file, outputs.file_format).write)
        if outputs.plot:
            watchers.append(_plot(stack, board, listening, outputs.plot))
        if drawn:
            watchers.append(_live_view(stack, board, listening))
        else:
            notify(f"Listening to {listening.title}. The board is {name}, with the model {board.model.name}.")
            if source.file and sys.stderr.isatty() and not outputs.plain:
                watchers.append(_progress_bar(stack, source.file, source.seconds))
            writers.append(EventWriter(sys.stdout, outputs.printed or Format.TEXT).write)

        for update in listening.updates:
            # Worked out afresh each time, since a sample clock drifts and stands still while the PC sleeps.
            began = datetime.now(UTC) - timedelta(seconds=update.time) if listening.live else None
            for event in update.events:
                record = event_record(event, name, began, source.sample)
                for write in writers:
                    write(record)
            for watch in watchers:
                watch(update)
            if publisher:
                publisher.available = not update.lost


def _publisher(url: str, board: Board, notify: Notify) -> "Publisher":
    from host.outputs.mqtt.broker import Broker
    from host.outputs.mqtt.publisher import Publisher
    from host.outputs.mqtt.topics import Topics, slug

    # Virtual boards have no serial number, so each goes by the PC and the folder that keep its flash.
    where = f"-{label_id(f'{socket.gethostname()} {home().resolve()!a}'):08x}" if board.is_virtual else ""
    labels = [label for label in board.labels if label != UNKNOWN]
    return Publisher(
        Broker.parse(url), Topics(slug(board.id + where), board.name, board.model.name, labels), notify
    )


def _plot(stack: ExitStack, board: Board, listening: Listening, path: Path) -> Watcher:
    from host.outputs.plot import Plot

    plot = Plot(board.model)
    stack.callback(plot.save, path, listening.title)
    return plot.add


def _live_view(stack: ExitStack, board: Board, listening: Listening) -> Watcher:
    from rich.console import Console

    from host.outputs.live import LiveView

    return stack.enter_context(LiveView(board, listening.title, Console())).add


def _progress_bar(stack: ExitStack, file: Path, seconds: float) -> Watcher:
    from rich.console import Console
    from rich.progress import Progress

    # Lines for a terminal are printed above the bar; those for a pipe must stay on stdout.
    progress = Progress(
        console=Console(stderr=True, soft_wrap=True), transient=True, redirect_stdout=sys.stdout.isatty()
    )
    task = progress.add_task("Listening", total=min(seconds, duration_s(file)) or None)
    stack.enter_context(progress)
    return lambda update: progress.update(task, completed=update.time)
