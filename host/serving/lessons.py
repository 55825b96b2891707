"""Teaching a source a new sound from the page, while it goes on listening."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from host.device.board import Board
from host.lesson import Lesson, Progress
from host.listening.session import Session
from model.bundle import UNKNOWN
from model.errors import EarmarkError

LONGEST_S = 300.0
"""A lesson that someone has walked away from would learn whatever happens in the room."""
_ASK_EVERY_S = 0.5

Request = Callable[[Callable[[Board], Any]], Any]
log = logging.getLogger(__name__)


class Lessons:
    """One at a time. `change` puts a call to the source's session, and waits for it."""

    def __init__(self, change: Request, changed: Callable[[], None]) -> None:
        self._change, self._changed = change, changed
        self._lesson: Lesson | None = None
        self._began_s: float | None = None
        self._asked_s = 0.0
        self.state: dict[str, Any] | None = None

    def begin(self, label: str) -> None:
        def begin(board: Board) -> None:
            self.require_none()
            lesson = Lesson(board, label, live=True)
            if lesson.sound.name == UNKNOWN:
                raise EarmarkError(f"A sound cannot be called {UNKNOWN}.", "press Wrong on a false alarm.")
            self._lesson, self._began_s, self._asked_s = lesson, None, 0.0
            self._read_progress(board)

        self._change(begin)

    def learn(self) -> dict[str, Any]:
        def learn(_: Board) -> dict[str, Any]:
            if not (lesson := self._lesson):
                raise EarmarkError("No lesson is going on.", "begin one first.")
            try:
                return _describe(lesson, lesson.learn())
            finally:
                self.cancel()

        learned: dict[str, Any] = self._change(learn)
        return learned

    def cancel(self) -> None:
        """The board keeps nothing of a lesson until it is told to learn."""
        self._lesson = self.state = None
        self._changed()

    def require_none(self) -> None:
        if lesson := self._lesson:
            raise EarmarkError(f"{lesson.sound.name} is being taught.", "finish or cancel that lesson first.")

    def follow(self, session: Session, time_s: float) -> None:
        """On the session's thread."""
        if not self._lesson or time_s < self._asked_s + _ASK_EVERY_S:
            return
        self._asked_s, self._began_s = time_s, self._began_s or time_s
        if time_s - self._began_s > LONGEST_S:
            log.warning("A lesson was left open for %g minutes, and is cancelled.", LONGEST_S / 60)
            self.cancel()
        else:
            session.ask(self._read_progress)

    def _read_progress(self, _: Board) -> None:
        if not (lesson := self._lesson):
            return
        try:
            state = _describe(lesson, lesson.progress())
        except EarmarkError as error:
            log.warning("%s", error.message)
            self.cancel()
            raise
        if state != self.state and lesson is self._lesson:
            self.state = state
            self._changed()


def _describe(lesson: Lesson, progress: Progress) -> dict[str, Any]:
    return {"label": lesson.sound.name, **asdict(progress)}
