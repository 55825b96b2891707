"""Publishing from a thread of its own, so that no broker can stall the listening."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple, Self

from host.outputs.mqtt.broker import Broker
from host.outputs.mqtt.connection import PATIENCE_S, Connection
from host.outputs.mqtt.topics import OFFLINE, ONLINE, Topics
from model.errors import EarmarkError

log = logging.getLogger(__name__)

BACKLOG = 1000
"""How many starts and ends wait for the broker. Beyond that the oldest are dropped."""
LATE_S = 5.0
"""A record that has waited longer than this, or through an outage, is late."""
RETRY_S = 1.0
_HURRIED_S = 0.5
_LOOK_EVERY_S = 0.05


class _Waiting(NamedTuple):
    record: Mapping[str, object]
    since: float


class Publisher:
    def __init__(
        self,
        broker: Broker,
        topics: Topics,
        interrupted: Callable[[], bool] = lambda: False,
        patient: bool = False,
    ) -> None:
        """If `patient`, even a broker that refuses us is waited for in the background."""
        self._broker, self._interrupted = broker, interrupted
        self.trouble = ""
        """Why the broker cannot be reached, while it cannot."""
        self.topics = topics
        """Replace them to have the sensors announced again."""
        self.levels_db: deque[float] = deque(maxlen=1)
        self.available = True
        """Whether the board and the source are there."""
        self._lock = threading.Lock()
        self._waiting: deque[_Waiting] = deque(maxlen=BACKLOG)
        self._sounding: set[object] = set()
        self._dropped = self._denied = 0
        self._refusal: EarmarkError | None = None
        self._tried, self._closing, self._closed = threading.Event(), threading.Event(), threading.Event()
        if patient:
            self._tried.set()
        self._thread = threading.Thread(target=self._run, name=threading.current_thread().name, daemon=True)

    def __enter__(self) -> Self:
        """A broker that is down is waited for in the background. One that refuses us is an error."""
        self._thread.start()
        self._wait(self._tried, PATIENCE_S)
        if self._refusal:
            self._closing.set()
            raise self._refusal
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._wait(self._closed, 2 * PATIENCE_S)
        if lost := len(self._waiting) + self._dropped:
            raise EarmarkError(
                f"{lost} starts and ends never reached the broker at {self._broker}.",
                "check that it is running.",
            )
        if self._denied:
            raise EarmarkError(
                f"The broker at {self._broker} denied {self._denied} starts and ends.",
                f"let this user write to earmark/{self.topics.node}/# in its access control list.",
            )

    def publish(self, record: Mapping[str, object]) -> None:
        """Never waits."""
        with self._lock:
            # First, or the thread could deliver the record and then show the sensor as it was before.
            (self._sounding.add if record["event"] == "start" else self._sounding.discard)(record["label"])
            self._dropped += len(self._waiting) == BACKLOG
            self._waiting.append(_Waiting(record, time.monotonic()))

    def _wait(self, done: threading.Event, patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        while not done.wait(_LOOK_EVERY_S) and time.monotonic() < deadline:
            if self._interrupted():
                deadline = min(deadline, time.monotonic() + _HURRIED_S)

    def _run(self) -> None:
        try:
            self._keep_connected()
        finally:
            self._closed.set()

    def _keep_connected(self) -> None:
        late_before = 0.0
        while True:
            last_try = self._closing.is_set()
            connection = Connection(self._broker, self.topics)
            try:
                connection.open()
                if self.trouble:
                    log.warning("The broker at %s is back.", self._broker)
                    self.trouble, late_before = "", time.monotonic()
                self._tried.set()
                self._serve(connection, late_before)
                connection.close(politely=True)
                return
            except (OSError, UnicodeError, EarmarkError) as error:
                if isinstance(error, EarmarkError) and not self._tried.is_set():
                    self._refusal, last_try = error, True
                elif not self.trouble:
                    self.trouble = str(error).partition("\n")[0].rstrip(".")
                    log.warning(
                        "Cannot reach the broker at %s: %s. Events will wait for it.",
                        self._broker,
                        self.trouble,
                    )
                self._tried.set()
                with suppress(OSError):
                    connection.close(politely=False)
            if last_try:
                return
            self._closing.wait(RETRY_S)

    def _serve(self, connection: Connection, late_before: float) -> None:
        shown: dict[str, str] = {}

        def show(topic: str, state: str) -> None:
            if shown.get(topic) != state:
                connection.publish(topic, state, retain=True)
                shown[topic] = state

        def show_present() -> None:
            for label in connection.topics.labels:
                show(self.topics.sound(label), "ON" if label in self._sounding else "OFF")
            show(self.topics.status, ONLINE if self.available else OFFLINE)

        # A sensor that is retained as on must be off before it becomes available, or it would trigger.
        for label in self.topics.labels:
            show(self.topics.sound(label), "OFF")
        show(self.topics.status, ONLINE if self.available or self._waiting else OFFLINE)
        while self._waiting or not self._closing.is_set():
            connection.announce(self.topics)
            if not self._waiting:
                show_present()
                if self.levels_db:
                    connection.publish(self.topics.level, f"{self.levels_db.pop():.1f}")
                connection.turn()
                continue
            first = self._waiting[0]
            late = first.since < max(late_before, time.monotonic() - LATE_S)
            payload = json.dumps({**first.record, "late": late})
            self._denied += not connection.publish(self.topics.events(late), payload)
            with self._lock:
                if self._waiting[0] is first:
                    self._waiting.popleft()
                else:  # it was dropped while it was being delivered
                    self._dropped -= 1
                dropped, self._dropped = self._dropped, 0
            if dropped:
                log.warning("The oldest %d starts and ends were dropped while the broker was away.", dropped)
            if not late:
                show(
                    self.topics.sound(str(first.record["label"])),
                    "ON" if first.record["event"] == "start" else "OFF",
                )
        self.available = False
        show_present()
