"""Publishing to a real Mosquitto on loopback."""

import json
import shutil
import socket
import ssl
import subprocess
import threading

import pytest
import soundfile

from host.listening.ears import HostEar
from host.listening.session import Session
from host.outputs.mqtt import publisher as publishing
from host.outputs.mqtt.broker import CA_FILE, PASSWORD, USERNAME, Broker
from host.outputs.mqtt.publisher import Publisher
from host.outputs.mqtt.sensors import open_publisher
from host.outputs.mqtt.topics import Topics, slug
from model.errors import EarmarkError
from tests.support.listening import wait_for
from tests.support.mosquitto import on
from tests.support.tones import RATE, sound

PORCH = Topics("porch", "Porch", "tones", ["bark", "rain"])


def bark(publisher, number):
    for event in ("start", "end"):
        publisher.publish({"event": event, "id": number, "label": "bark"})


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


def test_an_authority_made_as_the_mosquitto_manual_says_is_trusted(mosquitto, monkeypatch, tmp_path):
    openssl, usual = shutil.which("openssl") or pytest.skip("needs openssl"), ssl.create_default_context

    def as_from_python_3_13(**options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    for command in (
        "req -new -x509 -extensions v3_ca -nodes -subj /CN=mine -keyout ca.key -out ca.crt",
        "req -new -x509 -extensions v3_ca -nodes -subj /CN=other -keyout other.key -out other.crt",
        "req -new -nodes -subj /CN=localhost -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
    ):
        subprocess.run([openssl, *command.split()], check=True, capture_output=True, cwd=tmp_path)
    mosquitto.start(
        "allow_anonymous true", f"certfile {tmp_path}/server.crt", f"keyfile {tmp_path}/server.key"
    )

    def connect(authority, host):
        monkeypatch.setenv(CA_FILE, str(tmp_path / authority))
        with Publisher(Broker.parse(f"mqtts://{host}:{mosquitto.port}"), PORCH) as publisher:
            bark(publisher, 1)

    connect("ca.crt", "localhost")
    with pytest.raises(EarmarkError, match=r"(?s)cannot be trusted.*use the name in its certificate"):
        connect("ca.crt", "127.0.0.1")
    with pytest.raises(EarmarkError, match=r"(?s)cannot be trusted.*check that the authority"):
        connect("other.crt", "localhost")


def test_events_that_the_broker_denies_are_told_of_at_once_and_at_the_end(mosquitto, tmp_path, notices):
    (tmp_path / "acl").write_text(
        "topic readwrite #\ntopic deny earmark/+/event\ntopic deny earmark/+/late\n"
    )
    mosquitto.start("allow_anonymous true", f"acl_file {tmp_path / 'acl'}")
    with (
        pytest.raises(EarmarkError, match="denied 4 starts and ends"),
        Publisher(Broker.parse(mosquitto.url), PORCH) as publisher,
    ):
        bark(publisher, 1)
        bark(publisher, 2)
        wait_for(notices)
    assert "denies messages to earmark/porch/event: Not authorized" in notices()[0]


def test_a_broker_that_predates_mqtt_5_is_spoken_to_in_its_own_version():
    versions = []

    def answer(server):
        for code in (1, 5):  # unacceptable protocol version, and then not authorised
            with server.accept()[0] as client:
                versions.append(client.recv(1024).partition(b"MQTT")[2][0])
                client.sendall(bytes([0x20, 2, 0, code]))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=(server,), daemon=True).start()
        with pytest.raises(EarmarkError, match="refused the credentials"):
            Publisher(Broker.parse(f"mqtt://127.0.0.1:{server.getsockname()[1]}"), PORCH).__enter__()
    assert versions == [5, 4]


def test_sensors_follow_what_is_muted_and_the_level_is_published(mosquitto, open_board, tones):
    mosquitto.start()
    mosquitto.collect()
    board, seen = open_board(tones), []
    board.config.set_muted("rain", True)
    board.save_config()

    def sensors():
        retained, messages = mosquitto.collect()
        seen.extend(messages)
        return sorted(json.loads(payload)["name"] for payload in on("/config", retained.items()))

    def blocks():
        wait_for(lambda: sensors() == ["Level", "bark"])
        session.mute("bark"), session.mute("rain", False)
        yield from (sound((1, "bark")), sound((5, None)))
        wait_for(lambda: sensors() == ["Level", "rain"] and on("/level", seen))

    session = Session(board, HostEar(board, blocks()))
    with open_publisher(mosquitto.url, board, level=True) as publisher:
        session.subscribe(publisher.add)
        session.run()
    # A sine of amplitude 0.2 is at 20 log10(0.2 / √2) dBFS.
    assert [float(level) for level in on("/level", seen)] == [pytest.approx(-17, abs=0.2)]
