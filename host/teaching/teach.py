"""Teaching a board from files or a microphone."""

import logging
import math
from collections.abc import Iterable
from pathlib import Path

from host.device.board import Board
from host.lesson import Lesson, Progress
from host.link.port import LinkLost
from host.link.protocol import TaughtKind
from host.listening.classify import expand
from host.listening.sources import Source, open_source
from model.bundle import SILENCE
from model.errors import EarmarkError

log = logging.getLogger(__name__)

PATIENCE_S = 30.0
"""How long a live lesson waits for enough, and how much of a background it takes."""
_ASK_EVERY_S = 0.5


def teach_files(
    board: Board,
    label: str,
    paths: Iterable[Path],
    on_board: bool = False,
    seconds: float = math.inf,
) -> tuple[Lesson, Progress, int]:
    """Learn from every file that can be read. The number is of those that cannot."""
    lesson, heard, failed = Lesson(board, label), 0, 0
    for file, fault in (item for path in paths for item in expand(path)):
        try:
            if fault:
                raise fault
            with open_source(board, Source(file, on_board=on_board, seconds=seconds)) as source:
                labels = {decision.label for update in source.updates() for decision in update.decisions}
        except LinkLost:
            raise
        except EarmarkError as error:
            log.warning("%s", error)
            failed += 1
            continue
        heard += 1
        if labels == {SILENCE}:
            log.warning("%s holds only silence.", file)
    if not heard:
        raise EarmarkError("There is no audio to learn from.", "give audio files, or folders that hold some.")
    return lesson, lesson.learn(), failed


def teach_live(
    board: Board,
    label: str,
    on_board: bool = False,
    device: str | None = None,
    seconds: float | None = None,
) -> tuple[Lesson, Progress]:
    """Listen for `seconds`, or else until a sound has stood out from the background often enough."""
    lesson = Lesson(board, label, live=True)
    is_background = lesson.sound.kind is TaughtKind.UNKNOWN
    awaited, limit_s = seconds is None and not is_background, seconds or PATIENCE_S
    progress, asked_s, told = lesson.progress(), 0.0, 0

    microphone = Source(on_board=on_board, device=device, seconds=limit_s)

    def has_enough() -> bool:
        return awaited and progress.enough and progress.stands_out

    with open_source(board, microphone, interrupted=has_enough) as source:
        task = (
            "Make the sound three times, with a pause after each."
            if awaited
            else f"This takes {limit_s:g} s."
        )
        log.info("Listening to %s. %s", source.title, task)
        for update in source.updates():
            if update.time >= asked_s + _ASK_EVERY_S and not has_enough():
                progress, asked_s = lesson.progress(), update.time
                if awaited and progress.stands_out and progress.examples != told:
                    told = progress.examples
                    log.info("Examples heard: %d.", told)
    if awaited and not lesson.progress().stands_out:
        raise EarmarkError(
            f"No sound stood out from the background in {limit_s:g} s, so nothing was learned.",
            "make it louder or closer. For a steady sound, such as a fan, give --seconds 10.",
        )
    return lesson, lesson.learn()
