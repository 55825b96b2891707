"""Where the sound comes from: a file, the sample, the PC's microphone or the board's."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from host.device.board import Board
from host.link.protocol import MICROPHONE_HZ, SETTLING_MS
from host.listening import sample as synthetic
from host.listening.listen import Notify, listen_to_board, listen_to_host
from host.listening.microphone import Microphone, microphone_name
from host.outputs.update import Update
from host.virtual.microphone import Room
from host.virtual.port import VirtualPort
from model.audio import Samples, read_blocks
from model.errors import EarmarkError

_BLOCK_S, _PACED_BLOCK_S = 1.0, 0.1


@dataclass(frozen=True)
class Source:
    """With neither a file nor the sample, a microphone."""

    file: Path | None = None
    sample: bool = False
    on_board: bool = False
    """The chip makes the frames: from its own microphone, or from samples that it is sent."""
    device: str | None = None
    seconds: float = math.inf


@dataclass(frozen=True)
class Listening:
    title: str
    updates: Iterator[Update]
    live: bool = False


@contextmanager
def open_source(
    board: Board, source: Source, paced: bool, interrupted: Callable[[], bool], notify: Notify
) -> Iterator[Listening]:
    """A recording is heard as fast as the board can, unless it is `paced` for someone to watch."""
    rate = board.model.settings.front_end.sample_rate

    def finished(time_s: float) -> bool:
        return interrupted() or time_s >= source.seconds

    if source.file or source.sample:
        whole = read_blocks(source.file, rate) if source.file else [synthetic.synthesise(rate)]
        blocks = _first_seconds(whole, source.seconds, rate, _PACED_BLOCK_S if paced else _BLOCK_S)
        failures: list[EarmarkError] = []
        # An unreadable file fails here, before any output is made.
        blocks = chain([next(blocks)], _until_failure(blocks, failures))
        if source.on_board and board.is_virtual:
            room = play_to_virtual_board(board, blocks)
            updates = listen_to_board(board, lambda _: interrupted() or room.fallen_silent, notify)
        else:
            updates = listen_to_host(board, blocks, finished, notify, source.on_board)
        yield Listening(
            str(source.file or synthetic.DESCRIPTION), _in_real_time(updates) if paced else updates
        )
        if failures:
            raise failures[0]
    elif source.on_board and source.device is None:
        if board.is_virtual:
            raise EarmarkError(
                "The virtual board's microphone hears only what it is played.", "give a file, or --sample."
            )
        yield Listening("the board's microphone", listen_to_board(board, finished, notify), live=True)
    else:
        with Microphone(rate, source.device, notify) as microphone:
            updates = listen_to_host(board, microphone, finished, notify, source.on_board)
            yield Listening(f"the microphone {microphone_name(source.device)}", updates, live=True)


def _until_failure(blocks: Iterable[Samples], failures: list[EarmarkError]) -> Iterator[Samples]:
    """Holds back the error of a file that is damaged half-way, so that its events can end first."""
    try:
        yield from blocks
    except EarmarkError as error:
        failures.append(error)


def _in_real_time(updates: Iterable[Update]) -> Iterator[Update]:
    began = time.monotonic()
    for update in updates:
        time.sleep(max(0.0, began + update.time - time.monotonic()))
        yield update


def play_to_virtual_board(board: Board, blocks: Iterable[Samples]) -> Room:
    """The sound starts once the microphone, which is about to be started, has settled."""
    assert isinstance(board.link.port, VirtualPort)
    room = Room(chain([np.zeros(MICROPHONE_HZ * SETTLING_MS // 1000, np.float32)], blocks))
    board.link.port.chip.room = room
    return room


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
