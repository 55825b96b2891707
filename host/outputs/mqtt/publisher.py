"""Publishing from a thread of its own, so that no broker can stall the listening."""

import json
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple, Self

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage, MQTTMessageInfo
from paho.mqtt.reasoncodes import ReasonCode

from host.outputs.mqtt.broker import CA_FILE, PASSWORD, USERNAME, Broker
from host.outputs.mqtt.topics import OFFLINE, ONLINE, Topics
from model.errors import EarmarkError

BACKLOG = 1000
"""How many starts and ends wait for the broker. Beyond that the oldest are dropped."""
LATE_S = 5.0
"""A record that has waited longer than this, or through an outage, is late."""
PATIENCE_S = 5.0
RETRY_S = 1.0
_KEEPALIVE_S = 15
_TURN_S = 0.02
_CREDENTIALS_REFUSED = ("Not authorized", "Bad user name or password")


class _Waiting(NamedTuple):
    record: Mapping[str, object]
    since: float


class _Connection:
    """One client for each connection: paho would resend an old client's messages as if they were fresh."""

    def __init__(self, broker: Broker, topics: Topics) -> None:
        self._broker, self._topics = broker, topics
        self._announcements = topics.announcements()
        self._answer: ReasonCode | None = None
        self._client = broker.client(f"earmark-{topics.node}")
        self._client.connect_timeout = PATIENCE_S
        self._client.will_set(topics.status, OFFLINE, qos=1, retain=True)
        self._client.on_connect = self._note_answer
        self._client.on_message = self._withdraw_stale_sensor

    def open(self) -> None:
        try:
            self._client.connect(self._broker.host, self._broker.port, _KEEPALIVE_S)
        except ssl.SSLCertVerificationError as error:
            raise EarmarkError(
                f"The broker at {self._broker} cannot be trusted: {error.verify_message}.",
                f"if your own authority signed its certificate, name that file in {CA_FILE}.",
            ) from error
        self._turn_until(lambda: self._answer is not None)
        for topic, sensor in self._announcements.items():
            self.publish(topic, sensor, retain=True)
        self._client.subscribe(self._topics.discovery("+"))

    def publish(self, topic: str, payload: str, retain: bool = False) -> None:
        """Returns once the broker has it."""
        message: MQTTMessageInfo = self._client.publish(topic, payload, qos=1, retain=retain)
        self._turn_until(lambda: not message.rc and message.is_published())

    def turn(self) -> None:
        failed = self._client.loop(_TURN_S)
        if self._answer is not None and self._answer.getName() in _CREDENTIALS_REFUSED:
            raise EarmarkError(
                f"The broker at {self._broker} refused the credentials.", f"check {USERNAME} and {PASSWORD}."
            )
        if failed:
            raise ConnectionError("the connection was closed")

    def close(self, politely: bool) -> None:
        """Unless politely, the broker publishes the will."""
        if politely:
            self._client.disconnect()
        elif socket := self._client.socket():
            socket.close()

    def _turn_until(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not done():
            self.turn()
            if time.monotonic() > deadline and not done():
                raise TimeoutError("it does not answer")

    def _note_answer(
        self, _client: Client, _data: None, _flags: ConnectFlags, reason: ReasonCode, *_: object
    ) -> None:
        self._answer = reason

    def _withdraw_stale_sensor(self, client: Client, _data: None, message: MQTTMessage) -> None:
        if message.payload and message.topic not in self._announcements:
            client.publish(message.topic, "", qos=1, retain=True)


class Publisher:
    def __init__(self, broker: Broker, topics: Topics, notify: Callable[[str], None]) -> None:
        self._broker, self._topics, self._notify = broker, topics, notify
        self.available = True
        """Whether the board is there."""
        self._lock = threading.Lock()
        self._waiting: deque[_Waiting] = deque(maxlen=BACKLOG)
        self._sounding: set[object] = set()
        self._dropped = 0
        self._refusal: EarmarkError | None = None
        self._tried, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, daemon=True)

    def __enter__(self) -> Self:
        """A broker that is down is waited for in the background. One that refuses us is an error."""
        self._thread.start()
        self._tried.wait(PATIENCE_S)
        if self._refusal:
            self._closing.set()
            raise self._refusal
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join(2 * PATIENCE_S)
        if lost := len(self._waiting) + self._dropped:
            raise EarmarkError(
                f"{lost} starts and ends never reached the broker at {self._broker}.",
                "check that it is running.",
            )

    def publish(self, record: Mapping[str, object]) -> None:
        """Never waits."""
        with self._lock:
            # First, or the thread could deliver the record and then show the sensor as it was before.
            (self._sounding.add if record["event"] == "start" else self._sounding.discard)(record["label"])
            self._dropped += len(self._waiting) == BACKLOG
            self._waiting.append(_Waiting(record, time.monotonic()))

    def _keep_connected(self) -> None:
        trouble, late_before = "", 0.0
        while True:
            last_try = self._closing.is_set()
            connection = _Connection(self._broker, self._topics)
            try:
                connection.open()
                if trouble:
                    self._notify(f"The broker at {self._broker} is back.")
                    trouble, late_before = "", time.monotonic()
                self._tried.set()
                self._serve(connection, late_before)
                connection.close(politely=True)
                return
            except (OSError, UnicodeError, EarmarkError) as error:
                if isinstance(error, EarmarkError) and not self._tried.is_set():
                    self._refusal, last_try = error, True
                elif not trouble:
                    trouble = str(error).partition("\n")[0].rstrip(".")
                    self._notify(
                        f"Cannot reach the broker at {self._broker}: {trouble}. Events will wait for it."
                    )
                self._tried.set()
                with suppress(OSError):
                    connection.close(politely=False)
            if last_try:
                return
            self._closing.wait(RETRY_S)

    def _serve(self, connection: _Connection, late_before: float) -> None:
        shown: dict[str, str] = {}

        def show(topic: str, state: str) -> None:
            if shown.get(topic) != state:
                connection.publish(topic, state, retain=True)
                shown[topic] = state

        def show_present() -> None:
            for label in self._topics.labels:
                show(self._topics.sound(label), "ON" if label in self._sounding else "OFF")
            show(self._topics.status, ONLINE if self.available else OFFLINE)

        # A sensor that is retained as on must be off before it becomes available, or it would trigger.
        for label in self._topics.labels:
            show(self._topics.sound(label), "OFF")
        show(self._topics.status, ONLINE)
        while self._waiting or not self._closing.is_set():
            if not self._waiting:
                show_present()
                connection.turn()
                continue
            first = self._waiting[0]
            late = first.since < max(late_before, time.monotonic() - LATE_S)
            connection.publish(self._topics.events(late), json.dumps({**first.record, "late": late}))
            with self._lock:
                if self._waiting[0] is first:
                    self._waiting.popleft()
                else:  # it was dropped while it was being delivered
                    self._dropped -= 1
                dropped, self._dropped = self._dropped, 0
            if dropped:
                self._notify(f"The oldest {dropped} starts and ends were dropped while the broker was away.")
            if not late:
                show(
                    self._topics.sound(str(first.record["label"])),
                    "ON" if first.record["event"] == "start" else "OFF",
                )
        self.available = False
        show_present()
