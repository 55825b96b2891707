"""One session owns a board's link: requests go in from any thread, and updates go out to subscribers."""

import logging
import math
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from host.device.board import Board
from host.lesson import Lesson, Progress
from host.link.link import Refused
from host.link.port import LinkLost
from host.link.protocol import Status
from host.listening.ears import Ear
from host.listening.requests import Requests
from host.outputs.update import Profile, Update
from model.bundle import UNKNOWN
from model.errors import EarmarkError

T = TypeVar("T")
Subscriber = Callable[[Update], object]

log = logging.getLogger(__name__)

_LAST_SOUND_S = 1.0
"""A stop does not wait for a longer backlog to be heard."""
_LOOK_EVERY_S = 1.0
"""For a change that another command has made to a virtual board."""


class Session:
    """Listens for as long as there is sound, through gaps, resets and unplugged cables.

    Only the thread that calls `run`, or iterates `updates`, touches the board.
    """

    def __init__(
        self,
        board: Board,
        ear: Ear,
        title: str = "",
        live: bool = False,
        interrupted: Callable[[], bool] = lambda: False,
        until: Callable[[float], bool] = lambda _: False,
    ) -> None:
        """`until` is given the seconds heard so far, and says whether they are enough."""
        self.title, self.live = title, live
        self.tags: dict[str, object] = {}
        """More fields for each record."""
        self._board, self._ear, self._interrupted, self._until = board, ear, interrupted, until
        self._asks, self._changes = Requests(), Requests()
        self._subscribers: list[Subscriber] = []
        self._greeters: list[Callable[[Board], object]] = []
        self._stopped = threading.Event()
        self._failure: Exception | None = None
        self._looked_s = -math.inf
        board.refresh()
        self.profile = Profile.of(board)

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Returns what unsubscribes it. If it raises, the others see their events end, and `run` raises."""
        self._subscribers.append(subscriber)
        return lambda: self._subscribers.remove(subscriber)

    def when_connected(self, call: Callable[[Board], object]) -> None:
        """It runs before the first stream starts, and again whenever the board has come back."""
        self._greeters.append(call)

    def ask(self, call: Callable[[Board], T]) -> Future[T]:
        """For a call that leaves the stream alone. A subscriber's runs before any more sound is heard."""
        return self._asks.add(call)

    def change(self, call: Callable[[Board], T]) -> Future[T]:
        """For any other. Active events end first, and the host's sound waits, so none of it is lost."""
        return self._changes.add(call)

    def mute(self, label: str, muted: bool = True) -> Future[None]:
        return self._configure(label, lambda board: board.config.set_muted(label, muted))

    def set_threshold(self, label: str, threshold: float | None) -> Future[None]:
        return self._configure(label, lambda board: board.config.set_threshold(label, threshold))

    def teach(self, label: str) -> Future[Lesson]:
        """What is heard from now until `learn` is an example of the label."""
        return self.change(lambda board: Lesson(board, label, live=True))

    def learn(self, lesson: Lesson) -> Future[Progress]:
        return self.change(lambda _: lesson.learn())

    def stop(self) -> None:
        self._stopped.set()

    def run(self) -> None:
        for _ in self.updates():
            pass

    def updates(self) -> Iterator[Update]:
        """Each is given once the subscribers have had it."""
        try:
            with self._board.hurried_when(self._is_stopped):
                yield from self._listen()
        finally:
            self._refuse(EarmarkError("The board is no longer listening."))
        if self._failure:
            raise self._failure

    def _listen(self) -> Iterator[Update]:
        """Every event ends, even if the board has gone."""
        ear, greeted = self._ear, False
        while True:
            over = self._is_over()
            try:
                if over:
                    yield self._publish(Update(ear.time_s, ear.finish(), lost=ear.away))
                    self._asks.run(self._board)
                    return
                for greet in () if greeted else self._greeters:
                    greet(self._board)
                greeted = True
                yield from self._take_turn()
            except EarmarkError as error:
                self._refuse(error)
                yield self._publish(Update(ear.time_s, ear.abandon(), lost=True))
                dropped = isinstance(error, Refused) and error.status == Status.NOT_STARTED
                if isinstance(error, LinkLost) and self._is_stopped():
                    log.warning("%s", error.message)
                    return
                if over or not ear.outlasts_board or not (dropped or isinstance(error, LinkLost)):
                    raise
                if not (yield from self._recover(error)):
                    return
                greeted = False

    def _take_turn(self) -> Iterator[Update]:
        self._asks.run(self._board)
        outdated = self._board.changed_elsewhere() if self._changes else self._is_outdated()
        if outdated or self._changes:
            yield self._publish(Update(self._ear.time_s, self._ear.finish(), lost=self._ear.away))
            self._asks.run(self._board)
            if outdated:
                self._board.reload()
                self._read_profile()
                log.info("Another command changed the board's settings or sounds. They now apply.")
            self._changes.run(self._board, self._read_profile)
        for update in self._ear.hear():
            yield self._publish(update)
            self._asks.run(self._board)
            if self._is_stopped() and self._ear.time_s - update.time > _LAST_SOUND_S:
                return

    def _recover(self, error: EarmarkError) -> Generator[Update, None, bool]:
        """Whether the board is ready for a new stream, before the listening was to finish."""
        if isinstance(error, LinkLost):
            log.warning("%s Waiting for it to come back.", error.message)
        else:
            log.warning(
                "Listening was held up for so long that the board dropped the stream. It starts afresh."
            )
        while not self._is_over():
            try:
                self._board.reconnect(patience_s=0.5)
                self._read_profile()
            except LinkLost:
                self._ear.skip_to_now()
                yield self._publish(Update(self._ear.time_s, [], lost=True))
                continue
            self._ear.skip_to_now()
            self._refuse(None)
            if isinstance(error, LinkLost):
                log.warning("The board is back. Its last reset was caused by: %s.", self._board.reset_cause)
            yield self._publish(Update(self._ear.time_s, [], lost=self._ear.away))
            return True
        return False

    def _publish(self, update: Update) -> Update:
        # Worked out afresh each time, since a sample clock drifts and stands still while the PC sleeps.
        began = datetime.now(UTC) - timedelta(seconds=self._ear.time_s) if self.live else None
        update = update._replace(began=began, profile=self.profile, tags=self.tags)
        for subscriber in tuple(self._subscribers):
            try:
                subscriber(update)
            except Exception as error:
                self._subscribers.remove(subscriber)
                self._failure = self._failure or error
        return update

    def _configure(self, label: str, edit: Callable[[Board], None]) -> Future[None]:
        def configure(board: Board) -> None:
            classes = [known for known in board.labels if known != UNKNOWN]
            if label not in classes:
                raise EarmarkError(f"The board has no class {label}.", f"it has: {', '.join(classes)}.")
            edit(board)
            board.save_config()

        return self.change(configure)

    def _read_profile(self) -> None:
        self._board.refresh()
        self._board.forget_config()
        self.profile = Profile.of(self._board)

    def _refuse(self, error: EarmarkError | None) -> None:
        self._asks.refuse(error)
        self._changes.refuse(error)

    def _is_outdated(self) -> bool:
        if self._ear.time_s < self._looked_s + _LOOK_EVERY_S:
            return False
        self._looked_s = self._ear.time_s
        return self._board.changed_elsewhere()

    def _is_stopped(self) -> bool:
        return self._stopped.is_set() or self._interrupted()

    def _is_over(self) -> bool:
        return bool(
            self._ear.exhausted or self._failure or self._is_stopped() or self._until(self._ear.time_s)
        )
