"""Cameras, streams and pipes."""

import io
import threading
import traceback
from contextlib import contextmanager
from urllib.parse import quote

import psutil
import pytest
import soundfile

from host.listening import address
from host.listening.address import Address
from host.listening.sources import Source, open_source
from model.errors import EarmarkError
from tests.support.cameras import PASSWORD, USER, HttpCamera, RtspCamera
from tests.support.listening import wait_for
from tests.support.tones import RATE, sound


@pytest.fixture
def camera(tmp_path):
    camera = RtspCamera(tmp_path)
    try:
        camera.start()
        yield camera
    finally:
        camera.stop()


@pytest.fixture
def server():
    server = HttpCamera()
    yield server
    server.stop()


@contextmanager
def listening(board, source):
    updates = []
    with open_source(board, source) as session:
        session.subscribe(updates.append)
        thread = threading.Thread(target=session.run)
        thread.start()
        try:
            yield updates
        finally:
            session.stop()
            thread.join()


def events(updates):
    return [(event.id, event.label, event.end is not None) for update in updates for event in update.events]


def is_heard(updates):
    return bool(updates) and updates[-1].samples is not None


def test_a_camera_that_is_restarted_ten_times_loses_only_its_outages(camera, open_board, tones, notices):
    sockets = psutil.Process(camera.process.pid).net_connections()
    assert {f"{end.laddr.ip}:{end.laddr.port}" for end in sockets} == {camera.place}
    url = camera.url.replace("//", f"//{USER}:{quote(PASSWORD)}@")
    with listening(open_board(tones), Source(url=url)) as updates:
        for number in range(11):
            if number:
                camera.stop()
                wait_for(lambda: updates[-1].lost)
                camera.start()
            wait_for(lambda: is_heard(updates))
            camera.play(sound((0.3, "bark")))
            wait_for(lambda number=number: len(events(updates)) >= 2 * number + 2)
    assert events(updates) == [(number, "bark", ended) for number in range(1, 12) for ended in (False, True)]
    # Each sample of each bark arrived: a sine of amplitude 0.2 has the power 0.02.
    energy = sum(float(update.samples @ update.samples) for update in updates if update.samples is not None)
    assert energy / 0.02 / RATE == pytest.approx(11 * 0.3, abs=0.005)
    assert [notice.split()[0] for notice in notices()].count("Lost") == 10
    assert all("time" in record for update in updates for record in update.records())
    assert "me!42" not in str(notices()) and "me%2142" not in str(notices())


def test_the_password_can_come_from_the_environment_and_is_shown_nowhere(camera, earmark, tones, monkeypatch):
    monkeypatch.setenv(address.USERNAME, USER)
    monkeypatch.setenv(address.PASSWORD, PASSWORD)
    camera.play(sound((60, "rain")))
    finished = earmark("listen", f"{camera.url}?token=hush", "-m", tones.path, "--json", "--seconds", 1)
    assert (finished.status, [record["label"] for record in finished.records]) == (0, ["rain", "rain"])
    assert camera.url in finished.err
    assert not any(secret in finished.out + finished.err for secret in ("hush", "!42", "%2142"))


def test_a_wrong_password_is_named_but_not_shown(camera, open_board, tones):
    source = Source(url=camera.url.replace("//", f"//{USER}:hush@"))
    with pytest.raises(EarmarkError, match="password") as raised, open_source(open_board(tones), source):
        pass
    assert "hush" not in "".join(traceback.format_exception(raised.value)) + repr(source)


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:hush/hush@127.0.0.1:1/a",
        "rtsp://me:1/hush@127.0.0.1:1/a",
        "rtsp://me:1?hush@127.0.0.1:1/a",
        "rtsp://me:1#hush@127.0.0.1:1/a",
        "rtsp://me:hu[sh@127.0.0.1:1/hush",
        "ftp://me:hush@127.0.0.1:1/a",
    ],
)
def test_a_url_that_cannot_be_read_is_not_repeated(url):
    with pytest.raises(EarmarkError, match="Cannot read the stream's URL") as raised:
        Address.parse(url)
    assert "hush" not in "".join(traceback.format_exception(raised.value))


def test_a_stream_that_hangs_ends_its_events_and_is_connected_again(server, open_board, tones):
    server.play(sound((600, "rain")))
    with listening(open_board(tones), Source(url=f"{server.url}/live")) as updates:
        wait_for(lambda: events(updates))
        server.hang()
        wait_for(lambda: len(events(updates)) >= 3)
    assert events(updates)[:3] == [(1, "rain", False), (1, "rain", True), (2, "rain", False)]
    _, end, start, *_ = (event for update in updates for event in update.events)
    assert start.start - end.end > 2.5
    assert any(update.lost for update in updates)
    assert server.requests >= 2


@pytest.mark.parametrize("pause_s", [0, 0.7], ids=["fast", "slow"])
def test_a_recording_on_a_server_is_heard_once(server, earmark, tones, pause_s):
    wav = io.BytesIO()
    soundfile.write(wav, sound((1, "bark"), (9, None)), RATE, format="WAV")
    server.recording, server.pause_s = wav.getvalue(), pause_s
    finished = earmark("listen", f"{server.url}/a.wav", "-m", tones.path, "--json", "--seconds", 20)
    assert [(record["event"], "time" in record) for record in finished.records] == [
        ("start", False),
        ("end", False),
    ]


def test_the_looped_sample_is_live(open_board, tones):
    with listening(open_board(tones), Source(sample=True, looped=True, block_s=0.16)) as updates:
        wait_for(lambda: is_heard(updates))
    assert updates[0].began and updates[0].tags == {"synthetic": True}


@pytest.mark.parametrize("joint", "&_")
def test_a_password_in_the_path_is_not_shown_and_the_channel_is(joint):
    path = joint.join(["user=admin", "password=hush_hush", "channel=2", "stream=0.sdp"])
    address = Address.parse(url := f"rtsp://127.0.0.1:1/{path}")
    assert (address.secret, str(address)) == (url, url.replace("hush_hush", ""))
    assert "hush" not in address.key + repr(address)
