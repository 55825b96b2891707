"""Where the broker is, and how to connect to it."""

import os
import ssl
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from model.errors import EarmarkError

USERNAME, PASSWORD, CA_FILE = "EARMARK_MQTT_USERNAME", "EARMARK_MQTT_PASSWORD", "EARMARK_MQTT_CA_FILE"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_WRONG_NAME = (62, 64)  # OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: ssl.SSLContext | None
    username: str | None
    password: str | None = field(repr=False)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, url: str) -> Self:
        """No message repeats the URL, which may hold a password."""
        if "@" in url:
            raise EarmarkError(
                "The broker's URL holds credentials, which anyone who lists processes could read.",
                f"put them in {USERNAME} and {PASSWORD}.",
            )
        try:
            parts = urlsplit(url)
            port = parts.port or _PORTS[parts.scheme]
            if parts.scheme not in _PORTS or not parts.hostname or parts.path.strip("/") or parts.query:
                raise ValueError
        except (ValueError, KeyError):
            raise EarmarkError(
                "Cannot read the broker's URL.", "write mqtt://HOST[:PORT] or mqtts://HOST[:PORT]."
            ) from None
        username, password = os.environ.get(USERNAME) or None, os.environ.get(PASSWORD) or None
        if password and not username:
            raise EarmarkError(f"{PASSWORD} is set, but {USERNAME} is not.", "set both, or neither.")
        return cls(
            parts.hostname, port, _tls_context() if parts.scheme == "mqtts" else None, username, password
        )

    def distrust(self, error: ssl.SSLCertVerificationError) -> EarmarkError:
        if error.verify_code in _WRONG_NAME:
            hint = "use the name in its certificate in the URL."
        elif file := os.environ.get(CA_FILE):
            hint = f"check that the authority in {file} signed its certificate, and that neither has expired."
        else:
            hint = f"if your own authority signed its certificate, name that file in {CA_FILE}."
        return EarmarkError(
            f"The broker at {self} cannot be trusted: {error.verify_message.rstrip('.')}.", hint
        )

    def client(self, client_id: str, version: MQTTProtocolVersion) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False)
        if self.username:
            client.username_pw_set(self.username, self.password)
        if self.tls:
            client.tls_set_context(self.tls)
        return client


def _tls_context() -> ssl.SSLContext:
    """It checks the certificate and the host's name, against the system's authorities or the user's own."""
    file = os.environ.get(CA_FILE) or None
    try:
        context = ssl.create_default_context(cafile=file)
    except OSError as error:
        raise EarmarkError(
            f"Cannot read the certificates in {file}: {error.strerror}.", f"check {CA_FILE}."
        ) from error
    # From Python 3.13 this demands extensions that an authority made as Mosquitto's manual says lacks.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
