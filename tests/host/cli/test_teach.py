"""`earmark teach`, `forget` and `rename`, on the virtual board."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from host.device.memory import Memory
from host.teaching.taught_file import read_export, write_export
from model.embedding_id import embedding_id
from tests.support.notes import RATE, chord, make_bundle

FIRST_EXPORT = Path(__file__).parents[1] / "fixtures/taught-version-1.json"


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return make_bundle(tmp_path_factory.mktemp("bundle") / "notes")


@pytest.fixture
def run(earmark, notes, own_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, played in {"bell": (21, 24), "buzzer": (27,), "bark": (2,), "quiet": ()}.items():
        soundfile.write(f"{name}.wav", chord(*played), RATE)
    return lambda *arguments, model=notes.path: earmark(*arguments, "--port", "virtual", "--model", model)


def labels(run, *names):
    return [
        record["label"] for record in run("classify", *(f"{name}.wav" for name in names), "--json").records
    ]


def flash(home):
    return [path.read_bytes() for path in home.rglob("*.bin") if "cache" not in path.parts]


def test_a_taught_sound_shows_in_classify_listen_info_and_config(run):
    assert run("teach", "Türklingel", "bell.wav", "--json").records == [
        {
            "board": "virtual",
            "label": "Türklingel",
            "examples": 3,
            "enough": True,
            "like": None,
            "heard_as": None,
        }
    ]
    (verdict,) = run("classify", "bell.wav", "--json").records
    assert verdict["label"] == max(verdict["probabilities"], key=verdict["probabilities"].get) == "Türklingel"
    assert [(event["event"], event["label"]) for event in run("listen", "bell.wav", "--json").records] == [
        ("start", "Türklingel"),
        ("end", "Türklingel"),
    ]
    assert run("info", "--json").records[0]["taught"] == ["Türklingel"]
    assert run("config", "--mute", "Türklingel").status == 0
    assert labels(run, "bell") == ["unknown"]


def test_a_name_may_hold_joiners_markup_and_quotes(run):
    name = '[b]"👩\N{ZERO WIDTH JOINER}🚒", ok[/]'
    assert name in run("teach", name, "bell.wav").out
    assert labels(run, "bell") == [name]


def test_it_says_when_a_sound_is_too_like_a_known_one(run):
    run("teach", "bell", "bell.wav")
    assert "too like what was taught as bell" in run("teach", "chime", "bell.wav").out
    assert "like the model's bark" in run("teach", "Rex", "bark.wav", "--source", "board").out


def test_forget_and_rename(run):
    run("teach", "bell", "bell.wav")
    run("teach", "UNKNOWN", "bark.wav")
    assert run("rename", "Bell", "front door").status == 0
    assert run("teach", "Front_Door", "bell.wav", "--json").records[0]["label"] == "front door"
    assert labels(run, "bell", "bark") == ["front door", "unknown"]
    for refused in (("rename", "front door", "Rain"), ("rename", "unknown", "x"), ("forget", "bell")):
        assert run(*refused).status == 1
    assert run("forget", "unknown").status == 0
    assert labels(run, "bell", "bark") == ["front door", "bark"]
    assert run("forget", "--all", "--json").records[0]["forgotten"] == ["front door"]
    assert labels(run, "bell") == ["unknown"]


def test_a_correction_is_listed_and_undone_by_its_id(run):
    (made,) = run("teach", "unknown", "bark.wav", "--json").records[0]["corrections"]
    assert (made["label"], labels(run, "bark")) == ("bark", ["unknown"])
    assert run("info", "--json").records[0]["corrections"] == [f"{made['id']} (not bark)"]
    assert "nothing has changed" in run("teach", "unknown", "bell.wav").out
    assert [run("forget", "--correction", made["id"]).status for _ in range(2)] == [0, 1]
    assert labels(run, "bark") == ["bark"]


def test_the_pc_microphone_is_heard_until_it_is_enough(run, monkeypatch):
    rings = iter(np.split(np.concatenate([chord(21, 24, seconds=0.3, pause_s=0.9)] * 20), 240))

    class Microphone:
        def __init__(self, *_): ...
        def __exit__(self, *_): ...
        def __enter__(self):
            return rings

    monkeypatch.setattr("host.listening.sources.Microphone", Microphone)
    monkeypatch.setattr("host.listening.sources.microphone_name", lambda _: "fake")
    assert "That is enough" in run("teach", "bell").out
    assert len(list(rings)) > 180
    assert labels(run, "bell") == ["bell"]


def test_one_bad_file_does_not_stop_the_others(run):
    Path("empty").mkdir()
    finished = run("teach", "bell", "missing.wav", "empty", "x" * 300, "quiet.wav", "bell.wav")
    assert "no audio file in empty" in finished.err
    assert finished.status == 1
    assert "missing.wav" in finished.err and "quiet.wav holds only silence" in finished.err
    assert labels(run, "bell") == ["bell"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("bell", "quiet.wav"), 1, "only silence"),
        (("bell", "missing.wav"), 1, "no audio"),
        (("silence", "bell.wav"), 1, "cannot be called"),
        (("é" * 23, "bell.wav"), 1, "45 bytes"),
        (("\N{ZERO WIDTH JOINER}", "bell.wav"), 1, "cannot be called"),
        (("a\nb", "bell.wav"), 1, "cannot be called"),
        (("bell.wav",), 2, "is a file"),
        (("--export", "out.json"), 1, "not been taught"),
        ((), 2, "one of"),
        (("bell", "--from", "1"), 2, "part of a file"),
        (("bell", "bell.wav", "--from", "2", "--to", "1"), 2, "must come after"),
        (("bell", "bell.wav", "--from", "nan"), 2, "0 or more"),
        (("bell", "bell.wav", "--from", "60"), 1, "ends at 1.2 s"),
        (("--export", "out.json", "--seconds", "3"), 2, "for a lesson"),
        (("bell", "--seconds", "nan"), 2, "above 0"),
    ],
)
def test_bad_input_is_refused_with_its_cause(run, own_home, arguments, status, cause):
    finished = run("teach", *arguments)
    assert (finished.status, cause in finished.err, flash(own_home)) == (status, True, [])


def test_it_never_falls_back_on_the_virtual_board(earmark):
    assert [earmark(*line).status for line in (("teach", "a"), ("forget", "a"), ("rename", "a", "b"))] == [
        1
    ] * 3


def test_an_export_joins_the_sounds_of_another_board_once(run, own_home):
    run("teach", "bell", "bell.wav")
    run("teach", "unknown", "bark.wav")
    assert run("teach", "--export", "bell.wav").status == 1
    assert run("teach", "--export", "out.json").status == 0
    shutil.rmtree(own_home)
    run("teach", "buzzer", "buzzer.wav")
    Path("edited.json").write_text(Path("out.json").read_text(), "utf-8-sig", newline="\r\n")
    exports = []
    for name in ("out.json", "edited.json"):
        assert run("teach", "--import", name, "--json").records[0]["imported"] == ["bell", "unknown"]
        run("teach", "--export", "again.json", "--force")
        exports.append(read_export(Path("again.json")))
    assert exports[0] == exports[1]
    assert labels(run, "bell", "buzzer", "bark") == ["bell", "buzzer", "unknown"]


def test_a_damaged_or_foreign_export_is_refused_with_the_store_untouched(run, own_home):
    run("teach", "bell", "bell.wav")
    run("teach", "--export", "out.json")
    before, text, (data,) = (
        flash(own_home),
        Path("out.json").read_text(),
        read_export(Path("out.json")).memories,
    )
    assert before
    texts = {
        "cut short": text[:-40],
        "damaged": text.replace("AAAA", "AABA", 1),
        "format version 2": json.dumps(json.loads(text) | {"format_version": 2}),
        "not an export": "[]",
    }
    for cause, spoilt in texts.items():
        Path("bad.json").write_text(spoilt)
        assert cause in run("teach", "--import", "bad.json").err
    memories = {
        "another model": bytes(8) + data[8:],
        "length is wrong": data[:-1],
        "belongs to no sound": data[:-2] + b"\5\0",
        "board finds it damaged": data[:-36] + bytes(36),
    }
    for cause, spoilt in memories.items():
        write_export(Path(f"{cause}.json"), [spoilt], [])
        finished = run("teach", "--import", f"{cause}.json")
        assert (finished.status, cause in finished.err.replace(f"{cause}.json", "")) == (1, True)
    assert flash(own_home) == before


def test_under_another_model_the_user_is_told_and_can_still_export(run, tmp_path):
    other = make_bundle(tmp_path / "other", sensitivity=0.2).path
    run("teach", "bell", "bell.wav")
    assert run("info", "--json", model=other).records[0]["other_model_taught"]
    assert run("teach", "--export", "out.json", model=other).status == 0
    assert run("forget", "--other-models", "--json", model=other).records[0]["other_models"] == 1
    assert labels(run, "bell") == ["unknown"]
    run("teach", "--import", "out.json")
    assert labels(run, "bell") == ["bell"]


def test_an_export_replaces_an_earlier_one_only_when_forced(run):
    run("teach", "bell", "bell.wav")
    run("teach", "--export", "out.json")
    earlier, sound = Path("out.json").read_bytes(), Path("bell.wav").read_bytes()
    run("teach", "buzzer", "buzzer.wav")
    refused = run("teach", "--export", "out.json")
    assert (refused.status, "--force" in refused.err, Path("out.json").read_bytes()) == (1, True, earlier)
    assert run("teach", "--export", "out.json", "--force").status == 0
    assert read_export(Path("out.json")).names == ["bell", "buzzer"]
    assert run("teach", "--export", "bell.wav", "--force").status == 1
    assert Path("bell.wav").read_bytes() == sound


def test_an_export_of_two_models_restores_both_under_the_names_in_it(run, own_home, tmp_path):
    other = make_bundle(tmp_path / "other", sensitivity=0.2).path
    run("teach", "buzzer", "buzzer.wav", model=other)
    run("teach", "bell", "bell.wav")
    run("teach", "Rex", "bark.wav")
    run("teach", "--export", "out.json")
    shutil.rmtree(own_home)
    fields = json.loads(Path("out.json").read_text())
    for names, cause in (
        (["a", "b", "c"], "not added or removed"),
        (["unknown", "Rex"], "must keep its name"),
    ):
        Path("out.json").write_text(json.dumps(fields | {"sounds": names}))
        assert cause in run("teach", "--import", "out.json").err
    Path("out.json").write_text(json.dumps(fields | {"sounds": ["front door", "Rex"]}))
    assert "1 other model " in run("teach", "--import", "out.json").out
    assert labels(run, "bell", "bark", "buzzer") == ["front door", "Rex", "unknown"]
    assert run("classify", "buzzer.wav", "--json", model=other).records[0]["label"] == "buzzer"


def test_nothing_is_learned_from_a_file_that_breaks_off(run):
    soundfile.write("cut.wav", np.append(chord(27, seconds=20), np.nan), RATE, "FLOAT")
    finished = run("teach", "bell", "cut.wav", "bell.wav")
    assert (finished.status, "Passed over 1 of 2 files" in finished.err) == (1, True)
    assert labels(run, "bell", "buzzer") == ["bell", "unknown"]


def test_nothing_is_learned_from_a_file_that_is_too_short(run):
    soundfile.write("blip.wav", 0.5 * np.sin(np.arange(round(0.045 * RATE))), RATE)
    refused = run("teach", "blip", "blip.wav")
    assert (refused.status, "blip.wav is too short" in refused.err) == (1, True)


def test_a_long_recording_is_refused_and_a_part_of_it_is_learned(run):
    soundfile.write("day.wav", np.concatenate([chord(27, pause_s=130), chord(21, 24) / 4, chord(2)]), RATE)
    refused = run("teach", "bell", "day.wav")
    assert (refused.status, "--from and --to" in refused.err) == (1, True)
    assert run("teach", "bell", "day.wav", "--from", 131, "--to", 132.4).status == 0
    assert labels(run, "bell", "buzzer", "bark") == ["bell", "unknown", "bark"]


def test_an_export_of_the_first_version_still_opens(run, notes):
    # The test model's id changes with the code that writes it, though what it hears does not.
    memory = replace(Memory.unpack(*read_export(FIRST_EXPORT).memories), embedding_id=embedding_id(notes))
    write_export(Path("first.json"), [memory.pack()], [])
    assert run("teach", "--import", "first.json").status == 0
    assert labels(run, "bell", "buzzer", "bark") == ["Türklingel", "rain", "unknown"]
