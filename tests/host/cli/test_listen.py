"""`earmark listen`, which is the demo."""

import csv
import json
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import soundfile

from host.build.firmware import build_firmware
from host.listening.sample import synthesise
from host.targets.boards import NUCLEO
from host.virtual.port import VirtualPort
from model.bundle import Bundle
from tests.support.ports import plugged_in
from tests.support.tones import RATE, sound

SAMPLE = ["rain", "clock_tick", "helicopter"]
SCENE = ((1, None), (0.3, "bark"), (1.7, None), (2, "rain"), (1, None))


@pytest.fixture
def recording(tmp_path):
    soundfile.write(tmp_path / "scene.wav", sound(*SCENE), RATE)
    return tmp_path / "scene.wav"


@pytest.fixture
def listen(earmark, tones):
    return lambda *arguments: earmark("listen", "--model", tones.path, *arguments)


def spans(records):
    return [
        (record["label"], record["start"], record["end"]) for record in records if record["event"] == "end"
    ]


def assert_is_the_scene(found):
    assert [label for label, *_ in found] == ["bark", "rain"]
    assert [float(time) for _, *times in found for time in times] == pytest.approx([1, 1.3, 3, 5], abs=0.15)


def test_the_sample_is_called_synthetic_and_its_three_sounds_are_named(earmark):
    finished = earmark("listen", "--sample", "--json", "-m", "esc10")
    assert [label for label, *_ in spans(finished.records)] == SAMPLE
    assert all(record["synthetic"] and record["board"] == "virtual" for record in finished.records)
    assert "synthetic" in finished.err
    assert "emulator" in finished.err


@pytest.mark.parametrize("source", ["pc", "board"])
def test_a_file_gives_a_start_and_an_end_for_each_sound(listen, recording, source):
    finished = listen(recording, "--json", "--source", source, "--port", "virtual")
    assert [(record["event"], record["id"]) for record in finished.records] == [
        ("start", 1),
        ("end", 1),
        ("start", 2),
        ("end", 2),
    ]
    assert set(finished.records[0]) == {
        "board",
        "event",
        "id",
        "label",
        "start",
        "end",
        "confidence",
        "peak_db",
    }
    assert_is_the_scene(spans(finished.records))


def test_a_nucleo_makes_its_own_frames_of_the_samples_that_it_is_sent(listen, recording, tones, tmp_path):
    with plugged_in(tmp_path / "tty", VirtualPort(build_firmware(tones, NUCLEO))) as socket:
        finished = listen(recording, "--json", "--source", "board", "--port", socket.path, "--trace")
    assert_is_the_scene(spans(finished.records))
    assert (" PCM " in finished.err, " FRAMES " in finished.err) == (True, False)


def test_in_a_terminal_a_file_gets_a_progress_bar_that_keeps_out_of_the_records(
    listen, recording, monkeypatch
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    finished = listen(recording, "--json")
    assert "100%" in finished.err
    assert_is_the_scene(spans(finished.records))


def test_listening_leaves_nothing_on_the_disk(listen, recording, own_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert listen(recording).status == 0
    assert list(tmp_path.rglob("*")) == [recording]


def test_in_a_pipe_it_prints_plain_lines_and_stops_when_told(listen, recording):
    lines = listen(recording, "--seconds", 3.5).out.splitlines()
    assert [line.split()[2:4] for line in lines] == [
        ["bark", "starts"],
        ["bark", "ends:"],
        ["rain", "starts"],
        ["rain", "ends:"],
    ]
    assert float(lines[-1].split()[0]) == pytest.approx(3.5, abs=0.05)


@pytest.mark.parametrize("source", ["pc", "board"])
def test_a_file_that_is_cut_short_ends_its_events_and_then_fails(listen, tmp_path, source):
    file = tmp_path / "cut.flac"
    soundfile.write(file, sound((20, "rain")), RATE)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    finished = listen(file, "--json", "--source", source)
    assert [record["event"] for record in finished.records] == ["start", "end"]
    assert (finished.status, "cut short after 10.0 s" in finished.err) == (1, True)


def test_sound_from_another_program_is_heard_as_it_comes(tones, recording):
    command = [sys.executable, "-m", "host.demo", "-", "--port", "virtual", "-m", tones.path, "--json"]
    wav = recording.read_bytes()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as running:
        running.stdin.write(wav[: len(wav) // 3])
        first = running.stdout.readline()
        rest, _ = running.communicate(wav[len(wav) // 3 :])
    assert_is_the_scene(spans(map(json.loads, [first, *rest.splitlines()])))


def test_events_are_written_in_the_format_that_the_name_says(listen, recording, tmp_path):
    for name in ("events.jsonl", "events.CSV", "labels.txt"):
        assert listen(recording, "-o", tmp_path / name).status == 0
    assert_is_the_scene(spans(map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines())))
    rows = csv.DictReader((tmp_path / "events.CSV").read_text().splitlines())
    assert_is_the_scene([(row["label"], row["start"], row["end"]) for row in rows])
    cells = [line.split("\t") for line in (tmp_path / "labels.txt").read_text().splitlines()]
    assert_is_the_scene([(label, start, end) for start, end, label in cells])


def test_labels_stay_text_in_every_output(earmark, tones, recording, tmp_path):
    labels = ['=HYPERLINK("x"),$\\bad$', "[/]pluie é", "unknown"]
    odd = Bundle(
        tmp_path / "odd", tones.settings.model_copy(update={"labels": labels}), tones.tflite, tones.filters
    )
    odd.write()
    finished = earmark(
        "listen", recording, "--model", odd.path, "--format", "csv", "--plot", tmp_path / "plot.svg"
    )
    assert [row["label"] for row in csv.DictReader(finished.out.splitlines())] == [f"'{labels[0]}", labels[1]]
    assert "$\\bad$" in (tmp_path / "plot.svg").read_text(encoding="utf-8")


def test_no_file_is_replaced_unasked_or_for_a_recording_that_cannot_be_read(listen, recording, tmp_path):
    kept = tmp_path / "events.csv"
    kept.write_text("mine")
    assert "exists already" in listen(recording, "-o", kept).err
    assert "no such file" in listen(tmp_path / "missing.wav", "-o", kept, "--force").err
    assert "the recording itself" in listen(recording, "-o", recording, "--format", "csv", "--force").err
    assert (
        "both"
        in listen(recording, "-o", tmp_path / "a.png", "--format", "csv", "--plot", tmp_path / "a.png").err
    )
    assert kept.read_text() == "mine"
    assert listen(recording, "-o", kept, "--force").status == 0
    assert "bark" in kept.read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        ("a.wav", "--sample"),
        ("--seconds", "-1"),
        ("--seconds", "nan"),
        ("-o", "a.doc"),
        ("--plot", "a.doc"),
        ("--json", "--format", "csv"),
    ],
)
def test_wrong_usage_has_status_2(earmark, arguments):
    assert earmark("listen", *arguments).status == 2


def test_publishing_does_not_fall_back_on_the_virtual_board(earmark):
    finished = earmark("listen", "--sample", "--mqtt", "mqtt://127.0.0.1:1")
    assert (finished.status, finished.err.splitlines()[0]) == (1, "No board is plugged in.")


@pytest.fixture
def demo(tmp_path):
    """Starts the demo on a microphone that ALSA feeds from a file."""
    try:
        import sounddevice  # noqa: F401
    except OSError:
        pytest.skip("needs PortAudio")
    if sys.platform != "linux":
        pytest.skip("needs ALSA")
    mono = np.concatenate([synthesise(RATE), np.zeros(600 * RATE, np.float32)])
    (np.column_stack([0 * mono, mono]) * 32767).astype("<i2").tofile(tmp_path / "in.raw")
    device = f'type file; slave.pcm {{ type null }}; file "/dev/null"; infile "{tmp_path}/in.raw"; format raw'
    (tmp_path / "alsa.conf").write_text(f"pcm.!default {{ {device} }}")
    command = [sys.executable, "-m", "host.demo", "--port", "virtual", "--json", "-m", "esc10"]
    environment = os.environ | {"ALSA_CONFIG_PATH": str(tmp_path / "alsa.conf")}
    return lambda *more: subprocess.Popen([*command, *more], env=environment, stdout=-1, stderr=-1, text=True)


def test_a_live_microphone_gives_events_with_the_time_of_day(demo):
    began = datetime.now(UTC)
    out, err = demo("--seconds", "40").communicate(timeout=900)
    records = [json.loads(line) for line in out.splitlines()]
    assert [label for label, *_ in spans(records)] == SAMPLE
    # This microphone runs ahead of the clock, so a sound can seem to be from before the start.
    assert began - timedelta(seconds=60) < datetime.fromisoformat(records[0]["time"]) <= datetime.now(UTC)
    assert "pure silence" in err


def test_ctrl_c_stops_it_cleanly(demo):
    with demo() as running:
        assert json.loads(running.stdout.readline())["label"] == SAMPLE[0]
        running.send_signal(signal.SIGINT)
        _, err = running.communicate(timeout=900)
    assert running.returncode == 0
    assert "Traceback" not in err
