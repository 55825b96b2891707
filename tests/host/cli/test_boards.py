"""`earmark config`, `info`, `events` and `doctor`."""

import pytest
import soundfile

from host.build.firmware import build_firmware
from host.device.board import Board
from host.virtual.microphone import Room
from host.virtual.port import VirtualPort
from model.errors import EarmarkError
from tests.support.ports import plugged_in
from tests.support.tones import RATE, sound


@pytest.fixture
def config(earmark, tones, own_home):
    return lambda *arguments: earmark(
        "config", "--port", "virtual", "--model", tones.path, "--json", *arguments
    )


def test_settings_last_from_one_command_to_the_next(config, earmark, tones):
    config("--name", "Küche", "--mute", "rain", "--threshold", "bark=0.8")
    (kept,) = config().records
    assert kept == {
        "board": "Küche (virtual)",
        "name": "Küche",
        "thresholds": {"bark": 0.8, "rain": 0.6},
        "muted": ["rain"],
    }
    assert earmark("info", "--json", "--model", tones.path).records[0]["muted"] == ["rain"]
    (changed,) = config("--unmute", "rain", "--threshold", "bark=default").records
    assert (changed["name"], changed["thresholds"]["bark"], changed["muted"]) == ("Küche", 0.6, [])
    assert config("--reset").records[0]["board"] == "virtual"


def test_settings_for_another_models_labels_are_kept_and_not_misapplied(config, earmark):
    config("--mute", "bark")
    assert earmark("config", "--port", "virtual", "--mute", "dog", "--json", "-m", "esc10").records[0][
        "muted"
    ] == ["dog"]
    assert config().records[0]["muted"] == ["bark"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("--mute", "cat"), 1, "has no class cat"),
        (("--threshold", "bark=1.5"), 1, "cannot be 1.5"),
        (("--threshold", "bark=nan"), 1, "cannot be nan"),
        (("--threshold", "bark"), 2, "not of the form"),
        (("--name", "é" * 40), 1, "up to 64 bytes"),
        (("--name", "a\nb"), 1, "printable"),
    ],
)
def test_a_bad_setting_is_refused_and_changes_nothing(config, arguments, status, cause):
    before = config("--name", "porch").records
    finished = config("--mute", "rain", *arguments)
    assert (finished.status, cause in finished.err) == (status, True)
    assert config().records == before


def test_config_does_not_fall_back_on_the_virtual_board(earmark):
    assert earmark("config", "--name", "x").status == 1


def test_two_commands_at_once_cannot_undo_each_other(tones, own_home):
    first, second = Board.open("virtual", tones), Board.open("virtual", tones)
    first.config.name, second.config.name = "first", "second"
    first.save_config()
    with pytest.raises(EarmarkError, match="Another command changed the virtual board"):
        second.save_config()
    assert Board.open("virtual", tones).config.name == "first"


def test_events_and_info_report_what_a_board_did_alone(earmark, tones, tmp_path):
    port = VirtualPort(build_firmware(tones))
    port.chip.raise_fault()
    port.chip.room = Room([sound((1, None), (0.5, "bark"))])
    port.chip.wait(4)
    with plugged_in(tmp_path / "tty", port) as socket:
        (event,) = earmark("events", "--port", socket.path, "--json").records
        (info,) = earmark("info", "--port", socket.path, "--json").records
    assert (event["label"], event["end"] - event["start"]) == ("bark", pytest.approx(0.5, abs=0.2))
    assert (info["last_reset"], info["model"], info["microphone"], info["events"]) == (
        "fault",
        "tones",
        "alone",
        1,
    )


def test_the_doctor_runs_a_known_vector_and_goes_on_past_a_dead_port(earmark, tmp_path):
    findings = {record["check"]: record for record in earmark("doctor", "--json").records}
    assert findings["toolchain"]["health"] == findings["known vector"]["health"] == "ok"
    assert "estimated" in findings["cycles"]["detail"]
    finished = earmark("doctor", "--port", tmp_path / "ttyNone")
    assert finished.status == 1
    assert "FAILED  port" in finished.out


def test_the_doctor_puts_a_boards_cycles_beside_the_estimate(earmark, tones, tmp_path):
    with plugged_in(tmp_path / "tty", VirtualPort(build_firmware(tones), estimate_cycles=True)) as socket:
        *_, cycles = earmark("doctor", "--port", socket.path, "--model", tones.path, "--json").records
    measured, estimated = (int(word) for word in cycles["detail"].split() if word.isdecimal())
    assert measured == pytest.approx(estimated, rel=0.2)


def test_only_mutes_every_other_class_and_unmutes_what_the_default_model_mutes(earmark, own_home):
    def muted(*arguments):
        (shown,) = earmark("config", "--port", "pc", "--json", *arguments).records
        return set(shown["muted"]), set(shown["thresholds"])

    context, labels = muted()
    assert {"speech", "loud_noise"} <= context
    assert not {"smoke_alarm", "co_alarm", "doorbell"} & context
    assert muted("--only", "doorbell", "speech")[0] == muted()[0] == labels - {"doorbell", "speech"}
    assert earmark("config", "--port", "pc", "--only", "doorbel").status == 1
    assert [earmark("config", "--port", "pc", word).status for word in ("--only", "doorbell")] == [2, 2]
    assert muted("--reset")[0] == context


def test_a_board_with_sounds_taught_under_esc10_says_how_to_get_them_back(earmark, own_home, tmp_path):
    soundfile.write(tmp_path / "bell.wav", sound((0.5, None), (1, "bark"), (0.5, None)), RATE)
    assert earmark("teach", "Türklingel", tmp_path / "bell.wav", "--port", "pc", "-m", "esc10").status == 0
    assert (
        "taught under esc10, which home cannot use. To hear them again, add `-m esc10`" in earmark("info").err
    )
    again = earmark("info", "-m", "esc10", "--json")
    assert "Türklingel" in again.records[0]["taught"]
    assert "cannot use" not in again.err
