"""One connection to a broker, on which each message waits for its acknowledgement."""

import logging
import ssl
import time
from collections.abc import Callable

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from host.outputs.mqtt.broker import PASSWORD, USERNAME, Broker
from host.outputs.mqtt.topics import OFFLINE, Topics
from model.errors import EarmarkError

log = logging.getLogger(__name__)

PATIENCE_S = 5.0
_KEEPALIVE_S = 15
_TURN_S = 0.05
_CREDENTIALS_REFUSED = ("Not authorized", "Bad user name or password")


class Connection:
    """One client for each connection: paho would resend an old client's messages as if they were fresh."""

    def __init__(self, broker: Broker, topics: Topics) -> None:
        self._broker, self.topics = broker, topics
        self._announcements = topics.announcements()
        self._answer: ReasonCode | None = None
        self._denials: dict[int, ReasonCode] = {}
        self._denied_kinds: set[str] = set()

    def open(self) -> None:
        """Only MQTT 5 tells of a message that is denied, but an old broker is better than none."""
        try:
            self._connect(MQTTProtocolVersion.MQTTv5)
        except ConnectionError:
            if self._answer is None or self._answer.getName() != "Unsupported protocol version":
                raise
            self._connect(MQTTProtocolVersion.MQTTv311)
        for topic, sensor in self._announcements.items():
            self.publish(topic, sensor, retain=True)
        self._client.subscribe(self.topics.discovery("+", "+"))

    def announce(self, topics: Topics) -> None:
        """Add and withdraw sensors, if they have changed."""
        if topics is self.topics:
            return
        self.topics, earlier, self._announcements = topics, self._announcements, topics.announcements()
        for topic, sensor in (dict.fromkeys(earlier, "") | self._announcements).items():
            if sensor != earlier.get(topic):
                self.publish(topic, sensor, retain=True)

    def publish(self, topic: str, payload: str, retain: bool = False) -> bool:
        """Returns once the broker has answered: False if it denied the message."""
        message = self._client.publish(topic, payload, qos=1, retain=retain)
        self._turn_until(lambda: not message.rc and message.is_published())
        denial, kind = self._denials.pop(message.mid, None), "/".join(topic.split("/")[:3:2])
        if denial is not None and kind not in self._denied_kinds:
            self._denied_kinds.add(kind)
            log.warning("The broker at %s denies messages to %s: %s.", self._broker, topic, denial)
        return denial is None

    def turn(self) -> None:
        failed = self._client.loop(_TURN_S)
        if self._answer is not None and self._answer.getName() in _CREDENTIALS_REFUSED:
            raise EarmarkError(
                f"The broker at {self._broker} refused the credentials.",
                f"check {USERNAME} and {PASSWORD}, and that this user may write to {self.topics.status}.",
            )
        if failed:
            raise ConnectionError("the connection was closed")

    def close(self, politely: bool) -> None:
        """Unless politely, the broker publishes the will."""
        if politely:
            self._client.disconnect()
        elif socket := self._client.socket():
            socket.close()

    def _connect(self, version: MQTTProtocolVersion) -> None:
        self._answer = None
        self._client: Client = self._broker.client(f"earmark-{self.topics.node}", version)
        self._client.connect_timeout = PATIENCE_S
        self._client.will_set(self.topics.status, OFFLINE, qos=1, retain=True)
        self._client.on_connect = self._note_answer
        self._client.on_publish = self._note_denial
        self._client.on_message = self._withdraw_stale_sensor
        try:
            self._client.connect(self._broker.host, self._broker.port, _KEEPALIVE_S)
        except ssl.SSLCertVerificationError as error:
            raise self._broker.distrust(error) from error
        self._turn_until(lambda: self._answer is not None)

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

    def _note_denial(self, _client: Client, _data: None, number: int, reason: ReasonCode, *_: object) -> None:
        if reason.is_failure:
            self._denials[number] = reason

    def _withdraw_stale_sensor(self, client: Client, _data: None, message: MQTTMessage) -> None:
        if message.payload and message.topic not in self._announcements:
            client.publish(message.topic, "", qos=1, retain=True)
