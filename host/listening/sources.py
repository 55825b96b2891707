"""Where the sound comes from: a file, a pipe, a URL, the sample, the PC's microphone or the board's."""

import logging
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, cycle
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from host.device.board import Board
from host.device.connect import PC
from host.listening.address import Address
from host.listening.arriving import STALLED_AFTER_S
from host.listening.ears import BoardEar, Ear, HostEar
from host.listening.feed import Feed
from host.listening.microphone import Microphone, microphone_name
from host.listening.session import Session, Subscriber
from model.audio import Counted, Samples, is_pipe, read_blocks
from model.errors import EarmarkError

log = logging.getLogger(__name__)

_ROOM_FACTOR = 3  # a file reaches the emulated microphone at 48 kHz, since its filter folds high sounds back
_BLOCK_S, _PACED_BLOCK_S = 1.0, 0.1
_PC_BLOCK_S = 10.0
"""The build for the PC hears this much sooner than a chip hears one second, and a signal waits no longer."""


@dataclass(frozen=True)
class Source:
    """With no file, URL or sample, a microphone."""

    file: Path | None = None
    url: str | None = field(default=None, repr=False)
    sample: bool = False
    on_board: bool = False
    """The chip makes the frames: from its own microphone, or from samples that it is sent."""
    device: str | None = None
    seconds: float = math.inf
    looped: bool = False
    """The sample is played for ever, as a live source."""
    block_s: float = 0.0
    """Live sound is gathered for this long before it is heard, which saves CPU time and adds delay."""

    @property
    def is_pipe(self) -> bool:
        return self.file is not None and is_pipe(self.file)


@contextmanager
def open_source(
    board: Board, source: Source, paced: bool = False, interrupted: Callable[[], bool] = lambda: False
) -> Iterator[Session]:
    """A recording is heard as fast as the board can, unless it is `paced` for someone to watch."""
    with ExitStack() as stack:
        if source.url or source.is_pipe or source.looped:
            heard = stack.enter_context(_feed(board, source, interrupted))
        elif source.file or source.sample:
            heard = stack.enter_context(_recording(board, source, paced))
        elif source.on_board and source.device is None:
            heard = _board_microphone(board, source)
        else:
            microphone = stack.enter_context(Microphone(_rate(board), source.device, True, source.block_s))
            ear = HostEar(board, microphone, source.on_board, source.seconds)
            heard = _Heard(
                ear, f"the microphone {microphone_name(source.device)}", True, _after(source.seconds)
            )
        session = Session(board, heard.ear, heard.title, heard.live, interrupted, heard.until)
        if source.sample:
            session.tags["synthetic"] = True
        if paced and not heard.live:
            session.subscribe(_in_real_time())
        yield session


class _Heard(NamedTuple):
    ear: Ear
    title: str
    live: bool
    until: Callable[[float], bool]


def _rate(board: Board) -> int:
    return board.model.settings.front_end.sample_rate


def _after(seconds: float) -> Callable[[float], bool]:
    return lambda time_s: time_s >= seconds


def _board_microphone(board: Board, source: Source) -> _Heard:
    if board.is_virtual:
        raise EarmarkError(
            "The virtual board's microphone hears only what it is played.", "give a file, or --sample."
        )
    return _Heard(BoardEar(board), "the board's microphone", True, _after(source.seconds))


@contextmanager
def _recording(board: Board, source: Source, paced: bool) -> Iterator[_Heard]:
    played = source.on_board and board.has_room
    factor = _ROOM_FACTOR if played and source.file else 1
    rate, title = factor * _rate(board), str(source.file or _sample(board).DESCRIPTION)
    whole = _read(source.file, rate) if source.file else [_sample(board).synthesise(rate)]
    block_s = _PACED_BLOCK_S if paced else _PC_BLOCK_S if board.port_name == PC else _BLOCK_S
    blocks: Iterator[Samples] = _first_seconds(whole, source.seconds, rate, block_s)
    failures: list[EarmarkError] = []
    # An unreadable file fails here, before any output is made.
    blocks = chain([next(blocks)], _until_failure(blocks, failures))
    if played:
        room = board.play(blocks, factor)
        yield _Heard(BoardEar(board), title, False, lambda _: room.fallen_silent)
    else:
        yield _Heard(HostEar(board, blocks, source.on_board), title, False, lambda _: False)
    if failures:
        raise failures[0]


def _read(file: Path, rate: int) -> Generator[Samples, None, None]:
    with closing(read_blocks(file, rate)) as blocks:
        yield from (counted := Counted(blocks, rate))
    try:
        counted.check_long_enough(file)
    except EarmarkError as error:
        log.warning("%s", error)


@contextmanager
def _feed(board: Board, source: Source, interrupted: Callable[[], bool]) -> Iterator[_Heard]:
    rate = _rate(board)
    address = Address.parse(source.url) if source.url else None
    patience_s = address.patience_s if address else STALLED_AFTER_S
    if address:
        title = str(address)
    else:
        title = (
            "standard input" if str(source.file) == "-" else str(source.file or _sample(board).DESCRIPTION)
        )

    def note_end(has_end: bool) -> None:
        feed.has_end = has_end

    def read() -> Generator[Samples, None, None]:
        if address:
            return read_blocks(address.secret, rate, patience_s, title, note_end)
        return _read(source.file, rate) if source.file else _loop(board, source.block_s)

    surely_live = address.is_always_live if address else source.looped
    feed = Feed(read, title, rate, bool(address), surely_live, source.block_s, patience_s, interrupted)
    with feed:
        yield _Heard(
            HostEar(board, feed, source.on_board, source.seconds), title, feed.live, _after(source.seconds)
        )
    if feed.failure:
        raise feed.failure


def _sample(board: Board) -> ModuleType:
    """Sounds that the kind of model knows."""
    from host.listening import household_sample, sample

    return household_sample if board.model.settings.independent else sample


def _loop(board: Board, block_s: float) -> Generator[Samples, None, None]:
    sample_rate = _rate(board)
    whole, due_at = _sample(board).synthesise(sample_rate), time.monotonic()
    for block in cycle(_first_seconds([whole], math.inf, sample_rate, block_s or _PACED_BLOCK_S)):
        due_at += len(block) / sample_rate
        time.sleep(max(0.0, due_at - time.monotonic()))
        yield block


def _until_failure(blocks: Iterable[Samples], failures: list[EarmarkError]) -> Iterator[Samples]:
    """Holds back the error of a file that is damaged half-way, so that its events can end first."""
    try:
        yield from blocks
    except EarmarkError as error:
        failures.append(error)


def _in_real_time() -> Subscriber:
    began = time.monotonic()
    return lambda update: time.sleep(max(0.0, began + update.time - time.monotonic()))


def _first_seconds(
    blocks: Iterable[Samples], seconds: float, sample_rate: int, block_s: float
) -> Iterator[Samples]:
    left, most = seconds * sample_rate, round(block_s * sample_rate)
    for whole in blocks:
        block = whole[: math.ceil(min(left, len(whole)))]
        left -= len(block)
        yield from (block[first : first + most] for first in range(0, len(block) or 1, most))
        if left <= 0:
            return
