"""Publishing to a real Mosquitto on loopback."""

import getpass
import json
import os
import queue
import shutil
import socket
import subprocess
import time
import uuid

import pytest
import soundfile
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from host.outputs.mqtt import publisher as publishing
from host.outputs.mqtt.broker import CA_FILE, PASSWORD, USERNAME, Broker
from host.outputs.mqtt.publisher import Publisher
from host.outputs.mqtt.topics import Topics, slug
from model.errors import EarmarkError
from tests.support.tones import RATE, sound

PORCH = Topics("porch", "Porch", "tones", ["bark", "rain"])


class Mosquitto:
    def __init__(self, folder):
        path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
        self.program = shutil.which("mosquitto", path=path) or pytest.skip("needs Mosquitto")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url, self.folder, self.process = f"mqtt://127.0.0.1:{self.port}", folder, None

    def start(self, *settings):
        lines = [f"user {getpass.getuser()}", "persistence true", f"persistence_location {self.folder}/"]
        lines += [
            "max_queued_messages 5000",
            f"listener {self.port} 127.0.0.1",
            *(settings or ["allow_anonymous true"]),
        ]
        (self.folder / "conf").write_text("\n".join(lines))
        self.process = subprocess.Popen(
            [self.program, "-c", self.folder / "conf"], stderr=subprocess.PIPE, text=True
        )
        assert any(line.endswith("running\n") for line in self.process.stderr)

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.communicate()
            self.process = None

    def collect(self):
        """Retained messages, and all since the last call: the broker keeps this client's session."""
        messages = queue.Queue()
        client = Client(CallbackAPIVersion.VERSION2, "watcher", clean_session=False)
        client.on_message = lambda _client, _data, message: messages.put(message)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        # An earlier call's marker comes again if that call hung up before acknowledging it.
        marker = f"marker/{uuid.uuid4()}"
        client.publish(marker, "", qos=1)
        client.loop_start()
        found = []
        while (message := messages.get(timeout=60)).topic != marker:
            if not message.topic.startswith("marker/"):
                found.append(message)
        client.disconnect()
        client.loop_stop()
        retained = {message.topic: message.payload.decode() for message in found if message.retain}
        return retained, [
            (message.topic, message.payload.decode()) for message in found if not message.retain
        ]


@pytest.fixture
def mosquitto(tmp_path, monkeypatch):
    for name in (USERNAME, PASSWORD, CA_FILE):
        monkeypatch.delenv(name, raising=False)
    broker = Mosquitto(tmp_path)
    yield broker
    broker.stop()


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def bark(publisher, number):
    for event in ("start", "end"):
        publisher.publish({"event": event, "id": number, "label": "bark"})


def on(topic, messages):
    return [payload for name, payload in messages if name.endswith(topic)]


def test_listening_announces_its_sensors_and_publishes_each_start_and_end(
    mosquitto, earmark, tones, tmp_path
):
    mosquitto.start()
    mosquitto.collect()
    soundfile.write(tmp_path / "bark.wav", sound((0.3, "bark"), (1, None)), RATE)
    finished = earmark(
        "listen",
        tmp_path / "bark.wav",
        "--port",
        "virtual",
        "--model",
        tones.path,
        "--mqtt",
        mosquitto.url,
        "--json",
    )
    retained, messages = mosquitto.collect()
    assert [json.loads(payload) for payload in on("/event", messages)] == [
        record | {"late": False} for record in finished.records
    ]
    sensors = [
        json.loads(payload) for topic, payload in retained.items() if topic.startswith("homeassistant/")
    ]
    assert sorted(sensor["name"] for sensor in sensors) == ["bark", "rain"]
    sensor = next(sensor for sensor in sensors if sensor["name"] == "bark")
    assert on(sensor["state_topic"], messages) == ["OFF", "ON", "OFF"]
    assert on(sensor["availability_topic"], messages) == ["online", "offline"]
    assert not any(topic.endswith("/event") for topic in retained)


def test_events_from_an_outage_come_afterwards_as_late_and_trigger_nothing(mosquitto, monkeypatch, notices):
    monkeypatch.setattr(publishing, "BACKLOG", 6)
    mosquitto.start()
    mosquitto.collect()
    with Publisher(Broker.parse(mosquitto.url), PORCH) as publisher:
        mosquitto.stop()
        wait_for(notices)
        for number in range(1, 6):
            bark(publisher, number)
        mosquitto.start()
        wait_for(lambda: len(notices()) == 3)
        bark(publisher, 6)
    _, messages = mosquitto.collect()
    assert [(record["id"], record["late"]) for record in map(json.loads, on("/late", messages))] == [
        (n, True) for n in (3, 3, 4, 4, 5, 5)
    ]
    assert [json.loads(payload)["id"] for payload in on("/event", messages)] == [6, 6]
    assert on("/sound/bark", messages).count("ON") == 1
    assert "The oldest 4" in notices()[2]


def test_events_that_never_reach_the_broker_are_an_error_at_the_end(mosquitto):
    with (
        pytest.raises(EarmarkError, match="2 starts and ends never reached"),
        Publisher(Broker.parse(mosquitto.url), PORCH) as publisher,
    ):
        bark(publisher, 1)


def test_two_boards_share_a_broker_and_a_forgotten_label_is_withdrawn(mosquitto, notices):
    mosquitto.start()
    broker, shed = Broker.parse(mosquitto.url), Topics("shed", "Shed", "tones", ["bark", "a/+/#"])
    with Publisher(broker, PORCH), Publisher(broker, shed):
        wait_for(lambda: on("/status", mosquitto.collect()[0].items()) == ["online", "online"])
    with Publisher(broker, Topics("porch", "Porch", "tones", ["bark"])):
        wait_for(lambda: len(on("/config", mosquitto.collect()[0].items())) == 3)
    sensors = [json.loads(payload) for payload in on("/config", mosquitto.collect()[0].items())]
    assert sorted((sensor["device"]["name"], sensor["name"]) for sensor in sensors) == [
        ("Porch", "bark"),
        ("Shed", "a/+/#"),
        ("Shed", "bark"),
    ]
    assert not notices()


def test_labels_that_differ_have_topics_that_differ():
    assert len({slug(label) for label in ("a b", "a/b", "a_b", "é", "ü")}) == 5


def test_credentials_come_from_the_environment_and_are_never_shown(mosquitto, monkeypatch, tmp_path, notices):
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "passwords", "me", "sesame"], check=True)
    mosquitto.start(f"password_file {tmp_path / 'passwords'}")
    monkeypatch.setenv(USERNAME, "me")
    monkeypatch.setenv(PASSWORD, "wrong")
    with pytest.raises(EarmarkError, match="refused the credentials"):
        Publisher(Broker.parse(mosquitto.url), PORCH).__enter__()
    with pytest.raises(EarmarkError) as raised:
        Broker.parse(f"mqtt://me:sesame@127.0.0.1:{mosquitto.port}")
    assert "sesame" not in str(raised.value)
    monkeypatch.setenv(PASSWORD, "sesame")
    with Publisher(Broker.parse(mosquitto.url), PORCH) as publisher:
        bark(publisher, 1)
    assert not notices()


def test_a_certificate_must_be_trusted_and_name_the_host(mosquitto, monkeypatch, tmp_path, notices):
    openssl = shutil.which("openssl") or pytest.skip("needs openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [openssl, *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    mosquitto.start("allow_anonymous true", f"certfile {certificate}", f"keyfile {key}")
    with pytest.raises(EarmarkError, match="cannot be trusted"):
        Publisher(Broker.parse(f"mqtts://127.0.0.1:{mosquitto.port}"), PORCH).__enter__()
    monkeypatch.setenv(CA_FILE, str(certificate))
    with pytest.raises(EarmarkError, match="Hostname mismatch"):
        Publisher(Broker.parse(f"mqtts://localhost:{mosquitto.port}"), PORCH).__enter__()
    with Publisher(Broker.parse(f"mqtts://127.0.0.1:{mosquitto.port}"), PORCH) as publisher:
        bark(publisher, 1)
    assert not notices()


@pytest.mark.parametrize(
    "url", ["127.0.0.1", "http://127.0.0.1:1", "mqtt://", "mqtt://127.0.0.1:port", "mqtt://127.0.0.1/x"]
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(EarmarkError, match="Cannot read the broker's URL"):
        Broker.parse(url)
