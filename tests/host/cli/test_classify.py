"""`earmark classify`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from host.listening.classify import count_workers
from host.listening.sample import synthesise
from tests.support.tones import RATE, sound


def test_a_folder_is_searched_and_one_bad_file_does_not_stop_the_rest(earmark, tones, tmp_path):
    (tmp_path / "deep er").mkdir()
    soundfile.write(tmp_path / "deep er/Bellen ä.WAV", sound((0.1, "bark")), RATE)
    soundfile.write(tmp_path / "quiet.flac", sound((1, None)), RATE)
    soundfile.write(tmp_path / "other.wav", sound((1, "unknown")), RATE)
    soundfile.write(tmp_path / "no-samples.wav", np.zeros(0), RATE)
    soundfile.write(tmp_path / "nan.wav", np.full(999, np.nan), RATE, "FLOAT")
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not a sound")
    (tmp_path / "notes.txt").write_text("stray")
    (tmp_path / "bare").mkdir()
    finished = earmark(
        "classify", tmp_path / "gone.wav", tmp_path, tmp_path / "bare", "--json", "--model", tones.path
    )
    outcomes = [record.get("label") or record["error"] for record in finished.records]
    expected = [
        "no such file",
        "bark",
        "is empty",
        "NaN",
        "no samples",
        "unknown",
        "silence",
        "as audio",
        "no audio file",
    ]
    assert finished.status == 1
    assert [part for part, outcome in zip(expected, outcomes, strict=True) if part not in outcome] == []
    assert finished.records[1]["probabilities"] == {
        "bark": pytest.approx(1, abs=0.4),
        "rain": pytest.approx(0, abs=0.4),
    }
    assert "Traceback" not in finished.err
    assert f"Passed over 1 file in {tmp_path}, not named as audio or video: notes.txt." in finished.err


def test_a_folder_that_may_not_be_read_does_not_hide_its_neighbours(earmark, tones, tmp_path, monkeypatch):
    for name in ("closed", "open", "System Volume Information"):
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / "bark.wav", sound((0.2, "bark")), RATE)

    def iterdir(folder, real=Path.iterdir):
        if folder.name == "closed":
            raise PermissionError(13, "Permission denied", str(folder))
        return real(folder)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    finished = earmark("classify", tmp_path, "--json", "--model", tones.path)
    heard, closed = finished.records
    assert (finished.status, heard["label"], closed["file"]) == (1, "bark", str(tmp_path / "closed"))


def test_several_cores_give_the_same_answers_in_the_same_order(earmark, tones, tmp_path):
    for index in range(14):
        soundfile.write(
            tmp_path / f"{index:02}.wav", sound((0.1 * index + 2, ("bark", "rain")[index % 2])), RATE
        )
    (tmp_path / "07.wav").write_text("spoilt")
    alone, shared = (
        earmark("classify", tmp_path, "--json", "--model", tones.path, "--jobs", jobs) for jobs in (1, 2)
    )
    assert alone == shared
    assert [record.get("label") for record in shared.records[5:9]] == ["rain", "bark", None, "bark"]


@pytest.mark.parametrize("origin", ["synthetic", "recorded"])
def test_one_recording_gives_the_same_verdict_however_it_is_saved(earmark, tmp_path, request, origin):
    rain, own_rate = synthesise(RATE)[: 4 * RATE], RATE
    if origin == "recorded":
        file = request.getfixturevalue("shared") / "data/field/rain/heavy-rain.ogg"
        channels, own_rate = soundfile.read(file, frames=200_000, always_2d=True)
        rain = channels[:, 0]
    kinds = [("wav", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT")]
    kinds += [("flac", "PCM_16"), ("ogg", "VORBIS"), ("mp3", "MPEG_LAYER_III"), ("aiff", "PCM_16")]
    layouts = [(16_000, [1]), (44_100, [1, 1]), (48_000, [0, 1]), (96_000, [1, 0])]
    for suffix, subtype in kinds:
        for rate, channels in layouts[: 3 if suffix == "mp3" else 4]:  # MP3 stops at 48 kHz
            samples = np.outer(soxr.resample(rain, own_rate, rate), channels)
            soundfile.write(tmp_path / f"{subtype}-{rate}.{suffix}", samples, rate, subtype)
    records = earmark("classify", tmp_path, "--json", "--jobs", 1, "-m", "esc10").records
    assert [record["label"] for record in records] == ["rain"] * 31


def test_a_file_shorter_than_the_window_gets_the_verdict_of_a_longer_one(earmark, tones, tmp_path):
    soundfile.write(tmp_path / "long.wav", sound((1, None), (0.1, "bark"), (1, None)), RATE)
    for name, rate in (("short.wav", RATE), ("short.flac", 96_000), ("short.mp3", 44_100)):
        soundfile.write(tmp_path / name, sound((0.1, "bark"), rate=rate), rate)
    soundfile.write(tmp_path / "under a frame.wav", sound((0.001, "bark")), RATE)
    records = earmark("classify", tmp_path, "--json", "--model", tones.path).records
    assert [record["label"] for record in records[:4]] == ["bark"] * 4
    assert "too short to judge: 1 ms" in records[4]["error"]


def test_real_recordings_from_other_sources_are_named(earmark, shared):
    files = sorted((shared / "data/field/crying_baby").iterdir())[:10]
    records = earmark(
        "classify", *files, shared / "data/field/rain/heavy-rain.ogg", "--json", "-m", "esc10"
    ).records
    assert records[-1]["label"] == "rain"
    assert sum(record["label"] == "crying_baby" for record in records) >= 7
    assert sum(records[-1]["probabilities"].values()) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("seconds", "workers"), [([5], 0), ([5] * 8, 1), ([5] * 99, 4), ([90] * 2, 2)])
def test_the_work_and_not_the_number_of_files_decides_how_many_cores_are_used(tmp_path, seconds, workers):
    files = [tmp_path / f"{index}.wav" for index in range(len(seconds))]
    for file, length in zip(files, seconds, strict=True):
        soundfile.write(file, np.zeros(1000 * length), 1000)
    assert count_workers(files, jobs=4) == workers


def test_no_worker_outlives_a_command_that_is_killed(tones, tmp_path):
    for index in range(40):
        soundfile.write(tmp_path / f"{index:02}.wav", sound((5, "bark")), RATE)
    command = [sys.executable, "-c", "from host.cli.main import main; main()", "classify", tmp_path]
    options = ["--port", "virtual", "--model", tones.path, "--jobs", "2"]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as running:
        assert running.stdout.readline().startswith(b"bark")
        running.kill()
        running.communicate(timeout=600)  # Workers share its stdout, which ends only when they all have.


def test_the_demo_imports_nothing_that_only_training_needs():
    heavy = "{'tensorflow', 'keras', 'librosa', 'scipy', 'sklearn', 'matplotlib', 'ai_edge_litert'}"
    code = f"import atexit, runpy, sys; atexit.register(lambda: print({heavy} & set(sys.modules)))\n"
    code += "runpy.run_module('host.demo', run_name='__main__')"
    arguments = ["--sample", "--seconds", "1", "--port", "virtual"]
    finished = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    )
    assert finished.stdout.splitlines()[-1] == "set()"
