"""`earmark listen` through unplugged boards, stalled pipes, signals and restarts."""

import csv
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
import soundfile

from host.build.firmware import build_firmware
from host.virtual.microphone import Room
from host.virtual.port import VirtualPort
from tests.support.cameras import endless_wav, pcm
from tests.support.listening import wait_for
from tests.support.mosquitto import on
from tests.support.ports import plugged_in
from tests.support.tones import RATE, sound

PIPE_RATE = 12_000


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.mark.parametrize("mode", ["terminal", "pipe", "json", "mqtt"])
@pytest.mark.parametrize("fault", ["unplugged", "reset"])
def test_every_output_survives_the_loss_of_the_board(
    earmark, tones, tmp_path, monkeypatch, request, mode, fault
):
    options = ["--json"] if mode == "json" else []
    if mode == "terminal":
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("TERM", "xterm")
    if mode == "mqtt":
        broker = request.getfixturevalue("mosquitto")
        broker.start()
        broker.collect()
        options = ["--mqtt", broker.url]
    with plugged_in(tmp_path / "tty", VirtualPort(build_firmware(tones))) as socket:
        chip, write, events = socket.port.chip, socket.port.write, tmp_path / "events.jsonl"
        chip.room, socket.meanwhile = Room([sound((60, "rain"))]), socket.plug

        def fail_once_it_rains(data):
            if events.exists() and events.read_text():
                socket.port.write = write
                (socket.unplug if fault == "unplugged" else chip.press_reset)()
            write(data)

        socket.port.write = fail_once_it_rains
        command = ["listen", "--source", "board", "--port", socket.path, "--seconds", 6, "-o", events]
        finished = earmark(*command, *options)
    records = [json.loads(line) for line in events.read_text().splitlines()]
    assert [(record["id"], record["event"]) for record in records] == [
        (1, "start"),
        (1, "end"),
        (2, "start"),
        (2, "end"),
    ]
    assert (finished.status, "The board is back" in finished.out + finished.err) == (0, True)
    assert ("Ctrl-C stops" in finished.out) == ("\x1b[2K" in finished.out) == (mode == "terminal")
    if mode == "mqtt":
        assert on("/sound/rain", broker.collect()[1]) == ["OFF", "ON", "OFF", "ON", "OFF"]


@pytest.fixture
def pipe(tones):
    """Starts the command on a pipe that gives two seconds of rain, and then stalls."""
    with ExitStack() as stack:

        def start(*options, stdout=subprocess.PIPE):
            command = [
                sys.executable,
                "-m",
                "host.demo",
                "-",
                "--port",
                "virtual",
                "-m",
                tones.path,
                "--json",
            ]
            running = subprocess.Popen([*command, *options], stdin=-1, stdout=stdout, stderr=-1, bufsize=0)
            stack.enter_context(running)
            stack.callback(running.kill)
            running.stdin.write(endless_wav(PIPE_RATE) + pcm(sound((2, "rain"), rate=PIPE_RATE)).tobytes())
            return running

        yield start


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_stops_a_stalled_pipe_with_its_files_written(pipe, tmp_path, name):
    running = pipe("-o", tmp_path / "events.csv", "--plot", tmp_path / "plot.svg")
    assert "time" in json.loads(running.stdout.readline())
    running.send_signal(signal.Signals[name])
    assert running.wait(120) == 0
    assert json.loads(running.stdout.read())["event"] == "end"
    assert [row["label"] for row in rows(tmp_path / "events.csv")] == ["rain"]
    assert "rain" in (tmp_path / "plot.svg").read_text(encoding="utf-8")
    assert all(line.startswith((b"Listening", b"No sound")) for line in running.stderr.read().splitlines())


def test_a_signal_stops_it_though_nobody_reads_what_it_prints(pipe, tmp_path):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    os.write(writer, bytes(1 << 22))
    os.set_blocking(writer, True)
    events = tmp_path / "events.jsonl"
    running = pipe("-o", events, stdout=writer)
    wait_for(lambda: events.exists() and events.read_text())
    running.terminate()
    assert running.wait(120) == 0
    assert [json.loads(line)["event"] for line in events.read_text().splitlines()] == ["start", "end"]
    os.close(reader)
    os.close(writer)


def test_two_pipes_have_a_node_each_which_goes_offline_when_they_stall(pipe, mosquitto):
    mosquitto.start()
    mosquitto.collect()
    seen, both = [], [pipe("--mqtt", mosquitto.url) for _ in range(2)]
    for running in both:
        assert [json.loads(running.stdout.readline())["event"] for _ in range(2)] == ["start", "end"]

    def nodes():
        seen.extend(mosquitto.collect()[1])
        states = {topic: on(topic, seen) for topic, _ in seen if topic.endswith("/status")}
        return [topic for topic, shown in states.items() if "online" in shown and shown[-1] == "offline"]

    wait_for(lambda: len(nodes()) == 2)
    assert sorted(topic.partition("-stdin")[2] for topic in nodes()) == ["-2/status", "/status"]
    assert on("/sound/rain", mosquitto.collect()[0].items()) == ["OFF", "OFF"]
    both[0].stdin.write(pcm(sound((2, "bark"), rate=PIPE_RATE)).tobytes())
    _, err = both[0].communicate(timeout=120)
    assert b"No sound comes from standard input" in err and b"is back" in err


@pytest.fixture
def listen(earmark, tones, tmp_path):
    for label in ("bark", "rain"):
        soundfile.write(tmp_path / f"{label}.wav", sound((1, None), (1, label)), RATE)
    return lambda *given: earmark(
        "listen", "-m", tones.path, *(tmp_path / part if "." in part else part for part in given)
    )


def test_several_files_are_heard_in_turn_and_a_bad_one_stops_no_other(listen, tmp_path):
    finished = listen("missing.wav", "bark.wav", "rain.wav", "-o", "events.csv")
    assert (finished.status, "missing.wav" in finished.err) == (1, True)
    assert [(row["file"], row["label"], float(row["start"])) for row in rows(tmp_path / "events.csv")] == [
        (str(tmp_path / f"{label}.wav"), label, pytest.approx(1, abs=0.15)) for label in ("bark", "rain")
    ]
    assert "rain.wav" in finished.out.splitlines()[-1]
    assert listen("bark.wav", "rain.wav", "--plot", "a.png").status == 2


@pytest.mark.parametrize(
    "resave",
    [bytes, bytes.rstrip, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")],
    ids=["as written", "no last line break", "BOM and CRLF"],
)
def test_a_restarted_run_adds_to_its_history(listen, tmp_path, resave):
    events = tmp_path / "events.csv"
    assert listen("bark.wav", "-o", "events.csv", "--append").status == 0
    events.write_bytes(resave(events.read_bytes()))
    assert listen("rain.wav", "-o", "events.csv", "--append").status == 0
    assert [row["label"] for row in rows(events)] == ["bark", "rain"]


def test_events_are_not_added_to_another_table(listen, tmp_path):
    (tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    assert "something other" in listen("bark.wav", "-o", "mine.csv", "--append").err
    assert (tmp_path / "mine.csv").read_text() == "a,b\n1,2\n"


def test_a_file_that_is_too_short_to_judge_says_so(listen, tmp_path):
    soundfile.write(tmp_path / "click.wav", sound((0.045, "bark")), RATE)
    assert "too short to judge" in listen("click.wav").err
