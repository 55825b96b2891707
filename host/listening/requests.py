"""Calls on a board that any thread may ask for, and that the thread which owns its link makes."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from host.device.board import Board
from host.link.port import LinkLost
from model.errors import EarmarkError

T = TypeVar("T")


class Requests:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Callable[[Board], Any], Future[Any]]] = deque()
        self._refusal: EarmarkError | None = None

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, call: Callable[[Board], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._refusal:
                future.set_exception(EarmarkError(self._refusal.message, self._refusal.hint))
            else:
                self._waiting.append((call, future))
        return future

    def run(self, board: Board, after_each: Callable[[], None] = lambda: None) -> None:
        """Make the calls that wait now. A call's error is its caller's alone, unless the link has gone."""
        for _ in range(len(self._waiting)):
            call, future = self._waiting.popleft()
            if not future.set_running_or_notify_cancel():
                continue
            try:
                try:
                    result = call(board)
                finally:
                    after_each()
            except BaseException as error:
                future.set_exception(error)
                if isinstance(error, LinkLost) or not isinstance(error, Exception):
                    raise
            else:
                future.set_result(result)

    def refuse(self, refusal: EarmarkError | None) -> None:
        """Fail the calls that wait and all that follow, until it is given None."""
        with self._lock:
            self._refusal = refusal
        while refusal and self._waiting:
            _, future = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                future.set_exception(EarmarkError(refusal.message, refusal.hint))
