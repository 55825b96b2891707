"""Teaching and questioning the firmware on the PC, and keeping its scores."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from host.build.firmware import build_for_pc
from host.device.board import Board
from host.device.pc_port import PcPort
from host.device.verdict import Verdict, verdict
from host.lesson import Lesson, Progress
from model.audio import Samples
from model.bundle import Bundle
from tools.benchmarks import streams
from tools.benchmarks.teaching.sounds import RATE, hiss

Labelled = Sequence[tuple[str, Samples]]


def fresh_board(bundle: Bundle) -> Board:
    """It ends any earlier board of the same bundle, whose state it shares."""
    return Board(PcPort(build_for_pc(bundle)), bundle)


def teach(board: Board, label: str, sounds: Iterable[Samples], live: bool = False) -> Progress:
    lesson = Lesson(board, label, live)
    for samples in sounds:
        list(board.listen([samples]), board.model.settings)
    return lesson.learn()


def judge(board: Board, samples: Samples) -> Verdict:
    return verdict(board.labels, board.listen([samples]), board.model.settings)


def right_verdicts(board: Board, clips: Labelled) -> list[bool]:
    return [judge(board, samples).label == label for label, samples in clips]


def starts(board: Board, samples: Samples) -> list[streams.Report]:
    return [
        streams.Report(event.label, step.time)
        for step in board.listen([hiss(samples)])
        for event in step.events
        if event.end is None
    ]


def heard_over(board: Board, clips: Labelled, background: Samples, snr_db: float) -> list[bool]:
    """Whether each clip raises its event, in one stream."""
    stream, placed = streams.place(clips, background, RATE, snr_db, seed=0)
    return [outcome.delay_s is not None for outcome in streams.score(placed, starts(board, stream))]


def lost(before: Sequence[bool], after: Sequence[bool]) -> list[float]:
    return [float(was - now) for was, now in zip(before, after, strict=True)]


def print_shares(scores: Mapping[str, Sequence[float]]) -> None:
    for name, values in scores.items():
        print(f"  {name:56}{np.mean(values):7.1%} of {len(values)}", flush=True)


def print_rate(name: str, events: int, seconds: float) -> None:
    hours = seconds / 3600
    low, high = (count / hours for count in streams.poisson_interval(events))
    print(f"  {name:56}{events / hours:6.2f} an hour ({low:.2f} to {high:.2f}), in {hours:.1f} h", flush=True)
