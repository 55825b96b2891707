"""Teaching a board from files."""

import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from host.device.board import Board
from host.lesson import Lesson, Progress, resolve
from host.link.messages import Decision
from host.link.protocol import TaughtKind
from host.listening.classify import expand
from model.audio import Counted, Samples, read_blocks
from model.bundle import SILENCE
from model.errors import EarmarkError

log = logging.getLogger(__name__)

LONGEST_EXAMPLE_S = 120.0
"""A longer recording holds more than one sound, and its loudest need not be the one that is meant."""
LONGEST_CORRECTION_S = 3600.0


def teach_files(
    board: Board,
    label: str,
    paths: Iterable[Path],
    on_board: bool = False,
    start_s: float = 0.0,
    end_s: float = math.inf,
) -> tuple[Lesson, Progress, int]:
    """Learn from that part of every file that can be used. The number is of the files that cannot."""
    board.refresh()
    corrects = resolve(board, label).kind is TaughtKind.UNKNOWN
    longest_s = LONGEST_CORRECTION_S if corrects else LONGEST_EXAMPLE_S
    rate = board.model.settings.front_end.sample_rate
    # All are read before the lesson starts, which cannot take back what it has heard, and does not wait.
    parts, failed = [], 0
    for file, fault in (item for path in paths for item in expand(path)):
        try:
            if fault:
                raise fault
            parts.append((file, _read_part(file, rate, start_s, end_s, longest_s)))
        except EarmarkError as error:
            log.warning("%s", error)
            failed += 1
    if failed:
        log.warning(
            "Passed over %d of %d files, and learned nothing from those.", failed, failed + len(parts)
        )
    if not parts:
        raise EarmarkError("There is no audio to learn from.", "give audio files, or folders that hold some.")
    lesson = Lesson(board, label)
    for file, samples in parts:
        if {decision.label for decision in _play(board, samples, on_board)} == {SILENCE}:
            log.warning("%s holds only silence.", file)
    return lesson, lesson.learn(), failed


def _read_part(file: Path, rate: int, start_s: float, end_s: float, longest_s: float) -> Samples:
    blocks, read, kept = [], 0, 0
    for block in (whole := Counted(read_blocks(file, rate), rate)):
        first, last = (int(np.clip(time_s * rate - read, 0, len(block))) for time_s in (start_s, end_s))
        blocks.append(block[first:last].copy())
        read, kept = read + len(block), kept + last - first
        if kept > longest_s * rate:
            raise EarmarkError(
                f"Cannot learn from {file}: more than {longest_s:g} s is too long to be one sound.",
                "choose the sound with --from and --to. `earmark find` lists more like it.",
            )
        if read >= end_s * rate:
            break
    else:
        whole.check_long_enough(file)
    if not kept:
        raise EarmarkError(f"{file} ends at {read / rate:.1f} s, before --from.", "give an earlier time.")
    return np.concatenate(blocks)


def _play(board: Board, samples: Samples, on_board: bool) -> Iterator[Decision]:
    blocks = np.array_split(samples, math.ceil(len(samples) / board.model.settings.front_end.sample_rate))
    if not on_board:
        yield from board.listen(blocks)
        return
    stream = board.stream()
    for block in blocks:
        yield from stream.hear_samples(block)
    yield from stream.finish()
