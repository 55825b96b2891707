"""Listening, with the terminal, files and a broker as the session's subscribers."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from host.device.board import Board
from host.link.port import LinkLost
from host.listening.address import Address
from host.listening.session import Session, Subscriber
from host.listening.sources import Source, open_source
from host.outputs.events import EventWriter, Format, check_appendable, open_events
from model.audio import duration_s
from model.errors import EarmarkError

log = logging.getLogger(__name__)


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
    append: bool = False
    name: str | None = None
    """What the broker calls the source."""

    def check(self, sources: Sequence[Source], force: bool) -> None:
        """Before anything is heard, so that no hour of listening ends in an error."""
        if self.file and self.plot and self.file.resolve() == self.plot.resolve():
            raise EarmarkError(f"{self.file} cannot hold both the events and the plot.", "name two files.")
        recordings = [source.file for source in sources if source.file and os.path.exists(source.file)]  # noqa: PTH110
        for path in filter(None, (self.file, self.plot)):
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                raise EarmarkError(
                    f"Cannot write {path}.", "name a file in a folder that exists, and that you may write to."
                )
            if not path.exists():
                continue
            if any(map(path.samefile, recordings)):
                raise EarmarkError(f"{path} is the recording itself.", "name another file.")
            if path is self.file and self.append:
                check_appendable(path, self.file_format, len(sources) > 1)
            elif not force:
                adding = ", --append to add to it" if path is self.file else ""
                raise EarmarkError(
                    f"{path} exists already.", f"name another file, or use --force to replace it{adding}."
                )


def listen_and_report(
    board: Board, sources: Sequence[Source], outputs: Outputs, interrupted: Callable[[], bool]
) -> bool:
    """Whether all could be heard. Among several files, a bad one does not stop the others."""
    several, all_heard = len(sources) > 1, True
    watched = outputs.printed is None and not outputs.plain and sys.stdout.isatty() and not several
    with ExitStack() as lasting:
        subscribers = []
        if outputs.mqtt:
            subscribers.append(_publisher(lasting, board, sources[0], outputs, interrupted))
        begun = False
        for source in takewhile(lambda _: not interrupted(), sources):
            try:
                with (
                    open_source(board, source, watched and source.sample, interrupted) as session,
                    ExitStack() as views,
                ):
                    drawn = watched and (session.live or source.sample)
                    if not begun:  # no file is replaced for a source that cannot be opened
                        subscribers += _writers(lasting, board, session.title, outputs, several, drawn)
                        begun = True
                    if several:
                        session.tags["file"] = str(source.file)
                    for subscriber in subscribers:
                        session.subscribe(subscriber)
                    if drawn:
                        session.subscribe(_live_view(views, board, session.title))
                    else:
                        _announce(views, board, session, source, outputs.plain)
                    session.run()
            except EarmarkError as error:
                if isinstance(error, LinkLost) or not several:
                    raise
                log.warning("%s", error)
                all_heard = False
    return all_heard


def _publisher(
    stack: ExitStack, board: Board, source: Source, outputs: Outputs, interrupted: Callable[[], bool]
) -> Subscriber:
    from host.outputs.mqtt.sensors import open_publisher

    key, name = outputs.name or "", outputs.name
    if not name and source.url:
        address = Address.parse(source.url)
        key, name = address.key, str(address)
    elif not name and source.file and source.is_pipe:
        key = name = "stdin" if str(source.file) == "-" else str(source.file.absolute())
    return stack.enter_context(open_publisher(outputs.mqtt or "", board, key, name, False, interrupted)).add


def _writers(
    stack: ExitStack, board: Board, title: str, outputs: Outputs, several: bool, drawn: bool
) -> list[Subscriber]:
    """Standard output comes last, since it is the one that can block."""
    subscribers: list[Subscriber] = []
    if outputs.file:
        opening = open_events(outputs.file, outputs.file_format, several, outputs.append)
        subscribers.append(stack.enter_context(opening).add)
    if outputs.plot:
        from host.outputs.plot import Plot

        plot = Plot(board.model)
        stack.callback(plot.save, outputs.plot, title)
        subscribers.append(plot.add)
    if not drawn:
        subscribers.append(EventWriter(None, outputs.printed or Format.TEXT, several).add)
    return subscribers


def _live_view(stack: ExitStack, board: Board, title: str) -> Subscriber:
    from rich.console import Console

    from host.outputs.live import LiveView

    return stack.enter_context(LiveView(board, title, Console())).add


def _announce(stack: ExitStack, board: Board, session: Session, source: Source, plain: bool) -> None:
    name = session.profile.name
    log.info("Listening to %s. The board is %s, with the model %s.", session.title, name, board.model.name)
    if session.live or source.sample or plain or not sys.stderr.isatty():
        return
    from rich.console import Console
    from rich.progress import Progress

    # Lines for a terminal are printed above the bar; those for a pipe must stay on stdout.
    progress = Progress(
        console=Console(stderr=True, soft_wrap=True), transient=True, redirect_stdout=sys.stdout.isatty()
    )
    total_s = min(source.seconds, duration_s(source.file) if source.file else 0)
    task = progress.add_task("Listening", total=total_s or None)
    stack.enter_context(progress)
    session.subscribe(lambda update: progress.update(task, completed=update.time))
