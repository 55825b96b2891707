"""Teaching and questioning the firmware on the PC, and printing its scores."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from host.build.firmware import build_for_pc
from host.device.board import Board
from host.device.pc_port import PcPort
from host.lesson import Lesson, Progress
from host.link.messages import Event
from host.training.metrics import poisson_interval
from model.audio import Samples
from model.bundle import Bundle
from tools.benchmarks.teaching.corpus import RATE

_BLOCK = 10 * RATE
"""Short enough that the board still has the embedding of each event in it."""


def fresh_board(bundle: Bundle) -> Board:
    return Board(PcPort(build_for_pc(bundle)), bundle)


def teach(board: Board, label: str, sounds: Iterable[Samples], live: bool = False) -> Progress:
    lesson = Lesson(board, label, live)
    for samples in sounds:
        list(board.listen([samples]))
    return lesson.learn()


def events(board: Board, samples: Samples) -> Iterator[Event]:
    """Each as it ends."""
    steps = board.listen(samples[first : first + _BLOCK] for first in range(0, len(samples), _BLOCK))
    return (event for step in steps for event in step.events if event.end is not None)


def print_share(name: str, outcomes: Sequence[bool]) -> None:
    print(f"  {name:58}{np.mean(outcomes):6.1%} of {len(outcomes)}", flush=True)


def print_rate(name: str, count: int, seconds: float) -> None:
    hours = seconds / 3600
    low, high = (bound / hours for bound in poisson_interval(count))
    print(f"  {name:58}{count / hours:6.1f} an hour ({low:.1f} to {high:.1f}), in {hours:.1f} h", flush=True)
