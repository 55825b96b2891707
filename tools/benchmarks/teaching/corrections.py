"""Backgrounds taught as `unknown`: the false events that go, and what the built-in classes lose."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from host.device.board import Board
from model.audio import Samples
from model.bundle import UNKNOWN, Bundle
from model.datasets.layouts import Clip
from tools.benchmarks import streams
from tools.benchmarks.teaching.boards import (
    fresh_board,
    heard_over,
    lost,
    print_shares,
    right_verdicts,
    starts,
    teach,
)
from tools.benchmarks.teaching.sounds import RATE, doorbell, lesson_of, load

Recordings = Sequence[tuple[Samples, Samples]]

DOORBELLS, BACKGROUNDS, PIECE_S = 8, 6, 10


def _count_events(board: Board, samples: Samples) -> tuple[int, int]:
    """In one stream, and in pieces. A steady sound is one event in a stream, however long it lasts."""
    pieces = samples[: len(samples) - len(samples) % (PIECE_S * RATE)].reshape(-1, PIECE_S * RATE)
    return len(starts(board, samples)), sum(len(starts(board, piece)) for piece in pieces)


def measure_cure(bundle: Bundle, name: str, recordings: Recordings) -> None:
    before, after = np.zeros((2, 2), int)
    for lesson, later in recordings:
        board = fresh_board(bundle)
        before += (events := _count_events(board, later))
        if any(events):  # A correction only lowers probabilities.
            teach(board, UNKNOWN, [lesson])
            after += _count_events(board, later)
    print(
        f"  {len(recordings)} {name}: {before[0]} events fell to {after[0]};",
        f"in pieces of {PIECE_S} s, {before[1]} to {after[1]}",
        flush=True,
    )


def measure_cost(bundles: Sequence[Bundle], clips: Sequence[Clip], recordings: Recordings) -> None:
    """Each fold's model, on its own test clips."""
    random = np.random.default_rng(2)
    scores: dict[str, list[float]] = defaultdict(list)
    for bundle in bundles:
        board = fresh_board(bundle)
        tests = [(clip.label, load(clip.path)) for clip in streams.held_out(bundle, clips)]
        before = right_verdicts(board, tests)
        lessons = [lesson_of(doorbell(random), random) for _ in range(DOORBELLS)]
        for turn, chosen in enumerate(random.permutation(len(recordings))[:BACKGROUNDS]):
            (lesson, later), some = recordings[chosen], tests[turn::BACKGROUNDS]
            board = fresh_board(bundle)
            over_it = heard_over(board, some, later, 10)
            for index, rings in enumerate(lessons):
                teach(board, f"bell {index}", [rings], True)
            if not turn:
                scores["lost to eight doorbells"] += lost(before, right_verdicts(board, tests))
            teach(board, UNKNOWN, [lesson])
            scores["lost to those and a background"] += lost(before, right_verdicts(board, tests))
            scores["events lost, 10 dB above that background"] += lost(
                over_it, heard_over(board, some, later, 10)
            )
    print_shares(scores)
