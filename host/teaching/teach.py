"""Teaching a board from a microphone."""

import logging

from host.device.board import Board
from host.lesson import Lesson, Progress
from host.link.protocol import TaughtKind
from host.listening.sources import Source, open_source
from model.errors import EarmarkError

log = logging.getLogger(__name__)

PATIENCE_S = 30.0
"""How long a live lesson waits for enough, and how much of a background it takes."""
_ASK_EVERY_S = 0.5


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
