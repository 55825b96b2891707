"""The labels that rules raise: the two alarm rhythms, and loudness."""

import numpy as np
import pytest

from host.device.board import Board
from host.device.listener import Listener
from host.device.verdict import verdict
from host.lesson import Lesson
from model.bundle import Bundle
from model.training.acoustics import random_room, reverberate
from tests.support.tones import ended
from tools.alarm_sounds import LABELS, RATE, STANDARDS, groups, play, rules_only

PITCHES = {"piezo": (3150, False), "lowest": (2800, False), "highest": (3600, False), "square": (520, True)}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return rules_only(tmp_path_factory.mktemp("rules") / "rules")


def in_a_room(alarm, above_db=0):
    """After two seconds, in noise that is this much quieter than its pulses."""
    random = np.random.default_rng(3)
    samples = np.pad(reverberate(alarm.samples, random_room(RATE, random)), 2 * RATE)
    return (0.02 * (samples + random.normal(0, 10 ** (-above_db / 20), len(samples)))).astype(np.float32)


def hear(bundle, samples, **detector):
    changed = bundle.settings.detector.model_copy(update=detector)
    return Listener(bundle).hear(bundle.front_end().feed(samples), changed)


@pytest.mark.parametrize("tempo", [0.9, 1, 1.1])
@pytest.mark.parametrize("pitch", PITCHES)
@pytest.mark.parametrize("rule", STANDARDS)
def test_an_alarm_is_one_event_from_its_first_pulse_and_is_known_in_its_second_cycle(
    bundle, rule, pitch, tempo
):
    pulses, *times_s = STANDARDS[rule]
    rhythm = groups(pulses, *np.multiply(times_s, tempo), cycles=5)
    cycle_s = np.sum(rhythm) / 5
    decisions = hear(bundle, in_a_room(play(rhythm, *PITCHES[pitch])))
    (event,) = ended(decisions)
    assert (event.label, event.confidence) == (LABELS[rule], 1)
    assert (event.start, event.end) == pytest.approx((2, 2 + 5 * cycle_s - rhythm[-1][1]), abs=0.3)
    assert 2 + cycle_s < next(decision.time for decision in decisions if decision.events) < 2 + 2 * cycle_s
    assert verdict(bundle.settings.labels, decisions, bundle.settings).label == LABELS[rule]


@pytest.mark.parametrize("above_db", [0, 40])
@pytest.mark.parametrize(
    ("rhythm", "hz"),
    [
        pytest.param(groups(3, 0.5, 0.5, 9, 1), 3000, id="a microwave's three beeps"),
        pytest.param(groups(3, 0.5, 0.5, 9, 3), 3000, id="and its reminders"),
        pytest.param(groups(5, 0.5, 0.5, 1.5, 3), 3000, id="a washer's five"),
        pytest.param(groups(4, 0.5, 0.5, 1.5, 3), 3000, id="fours in the tempo of T3"),
        pytest.param(groups(2, 0.5, 0.5, 1.5, 5), 3000, id="pairs"),
        pytest.param([(0.5, 0.5)] * 20, 3000, id="a lorry reversing"),
        pytest.param(groups(4, 0.1, 0.1, 0.5, 15), 3000, id="an alarm clock"),
        pytest.param(groups(3, 0.5, 0.5, 1.5, 3), 2000, id="T3 at a microwave's pitch"),
        pytest.param([(15, 1)], 3000, id="a steady tone"),
    ],
)
def test_other_beeps_are_no_alarm(bundle, rhythm, hz, above_db):
    assert not ended(hear(bundle, in_a_room(play(rhythm, hz), above_db)))


@pytest.mark.parametrize("pulses", [2, 3, 5, 6])
def test_with_no_echo_to_blur_them_other_counts_in_the_tempo_of_t4_are_no_alarm(bundle, pulses):
    samples = play(groups(pulses, 0.1, 0.1, 5, 3), 3000).samples
    assert not ended(hear(bundle, 0.02 * samples + np.random.default_rng(0).normal(0, 0.002, len(samples))))


def test_t4_is_held_through_digital_silence_and_followed_when_it_saves_its_battery(bundle):
    rhythm = groups(4, 0.1, 0.1, 5, 3) + groups(4, 0.1, 0.1, 60, 2)
    decisions = hear(bundle, 0.1 * play(rhythm, 3200).samples)
    assert [(event.label, round(event.start)) for event in ended(decisions)] == [
        ("co_alarm", 0),
        ("co_alarm", 78),
    ]
    assert {decision.label for decision in decisions if 7 < decision.time < 20} == {"co_alarm"}


def test_loud_noise_is_what_rises_far_above_the_room_and_is_muted_until_asked_for(bundle):
    levels_db = np.repeat([-30] * 50 + [-18] + [-30] * 50 + [-3] + [-30] * 20, RATE // 5)
    samples = np.random.default_rng(0).normal(0, 10 ** (levels_db / 20)).astype(np.float32)
    (event,) = ended(hear(bundle, samples, muted=[]))
    assert (event.label, event.start) == ("loud_noise", pytest.approx(20.2, abs=0.2))
    assert not ended(Listener(bundle).hear(bundle.front_end().feed(samples)))


def test_the_chip_and_the_pc_hear_the_same_alarm(bundle, open_board, tmp_path):
    samples = in_a_room(play(groups(*STANDARDS["t4"], cycles=2), 520, square=True))[: 10 * RATE]
    boards = (open_board(bundle), Board.open("pc", bundle, store=tmp_path / "store.bin"))
    on_chip, on_pc = (ended(board.listen([samples])) for board in boards)
    assert on_chip == on_pc
    assert [event.label for event in on_chip] == ["co_alarm"]


def test_frames_are_halved_only_on_a_link_that_float32_would_outrun(bundle, open_board):
    board, sent = open_board(bundle), []
    frames = bundle.front_end().feed(in_a_room(play(groups(*STANDARDS["t3"], cycles=2), 3000))[: 8 * RATE])
    port = board.link.port
    port.payload_bytes, write = 1, port.write  # one frame a packet, as on a serial port
    port.write = lambda data: (sent.append(len(data)), write(data))

    def wire_load():
        stream = board.stream()
        sent.clear()
        events = [(event.label, event.start) for event in ended(stream.hear(frames) + stream.finish())]
        return events, np.median(sent), port.wire_seconds(sum(sent)) / 8

    fast_events, fast_bytes, _ = wire_load()
    board.link.slow_down()
    slow_events, slow_bytes, load = wire_load()
    assert fast_events == slow_events != []
    assert fast_bytes > 4 * 65 > slow_bytes
    assert load < 0.7


@pytest.mark.parametrize("label", ["unknown", "my timer"])
def test_nothing_that_is_taught_silences_a_rhythm(tmp_path, label):
    samples = in_a_room(play(groups(*STANDARDS["t3"], cycles=3), 3150), above_db=30)
    with Board.open("pc", "home", store=tmp_path / "store.bin") as board:
        board.config.set_threshold("smoke_alarm", 1)
        board.save_config()
        lesson = Lesson(board, label)
        list(board.listen([samples]))
        assert lesson.learn().examples
        decisions = list(board.listen([samples]))
        assert verdict(board.labels, decisions, board.model.settings).label == "smoke_alarm"
    assert {decision.label for decision in decisions if 9 < decision.time < 13} == {"smoke_alarm"}


def test_the_network_cannot_call_the_first_burst_of_t4_smoke():
    home = Bundle.load("home")
    decisions = hear(home, in_a_room(play(groups(*STANDARDS["t4"], cycles=2), 3150), above_db=30))
    smoke = home.settings.labels.index("smoke_alarm")
    assert not any(
        step.probabilities[smoke] for step in decisions if 3.3 < step.time < 5 or 9.2 < step.time < 14
    )
    assert "co_alarm" in [event.label for event in ended(decisions)]
