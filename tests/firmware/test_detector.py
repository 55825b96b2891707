"""From probabilities to events, through the real listener."""

import pytest

from host.device.listener import Listener
from host.device.verdict import verdict
from tests.support.tones import QUIET_DB, ended, script

PAUSE = (2, QUIET_DB, {})


@pytest.fixture
def hear(tones):
    listener = Listener(tones)
    return lambda *parts: listener.hear(script(*parts))


def test_one_bark_is_one_event_with_its_own_start_end_and_peak(hear):
    decisions = hear(PAUSE, (0.2, -12, {"bark": 1}), PAUSE)
    start, end = (event for decision in decisions for event in decision.events)
    assert (start.id, start.label, start.start, start.end) == (1, "bark", pytest.approx(2.0), None)
    assert (end.id, end.start, end.end, end.peak_db) == (1, start.start, pytest.approx(2.2), -12)
    assert end.confidence > 0.95


def test_ten_minutes_of_wavering_rain_are_one_event(hear):
    wavering = [(8, -30, {"rain": 0.9}), (1.4, -30, {"rain": 0.4}), (0.6, -30, {"unknown": 0.9})]
    (event,) = ended(hear(*wavering * 60))
    assert (event.label, event.start) == ("rain", 0)
    assert event.end == pytest.approx(600, abs=0.6)


def test_a_probability_between_release_and_threshold_starts_nothing(hear):
    decisions = hear((5, -30, {"rain": 0.5}))
    assert not ended(decisions)
    assert decisions[20].label == "unknown"


def test_barks_apart_are_events_apart_and_barks_together_are_one(hear):
    bark = (0.2, -12, {"bark": 1})
    events = ended(hear(bark, PAUSE, bark, (0.5, QUIET_DB, {}), bark, PAUSE))
    assert [(event.id, event.start, event.end) for event in events] == [
        (1, 0, pytest.approx(0.2)),
        (2, pytest.approx(2.2), pytest.approx(3.1)),
    ]


def test_a_bark_in_the_rain_leaves_the_rain_one_event(hear):
    rain = (3, -40, {"rain": 0.8})
    events = ended(hear(rain, (0.2, -10, {"bark": 1}), rain))
    assert [(event.label, round(event.start, 1)) for event in events] == [("bark", 3.0), ("rain", 0)]


def test_a_sound_in_the_last_frames_is_heard_and_ends_with_the_stream(hear):
    (event,) = ended(hear(PAUSE, (0.06, -12, {"bark": 1})))
    assert (event.start, event.end) == (pytest.approx(2.0), pytest.approx(2.06))


@pytest.mark.parametrize(
    ("part", "label"),
    [((3, QUIET_DB, {"bark": 1}), "silence"), ((3, -20, {"unknown": 1, "bark": 0.7}), "unknown")],
)
def test_silence_and_background_raise_no_event(hear, tones, part, label):
    decisions = hear(part)
    assert not ended(decisions)
    assert verdict(tones.settings.labels, decisions).label == label


def test_nothing_carries_over_from_one_stream_to_the_next(hear):
    hear((1, -10, {"bark": 1}))
    assert not any(decision.probabilities.any() for decision in hear((1, -10, {})))


def test_a_stream_can_bring_its_own_thresholds(tones):
    lenient = tones.settings.detector.model_copy(update={"thresholds": [0.6, 0.3, 0.6]})
    assert [
        event.label for event in ended(Listener(tones).hear(script((2, -30, {"rain": 0.5})), lenient))
    ] == ["rain"]


def with_smoothing(tones, **seconds):
    return tones.settings.detector.model_copy(update={"label_smoothing_s": seconds})


def test_a_label_with_long_smoothing_waits_for_a_sound_that_goes_on(tones):
    listener, detector = Listener(tones), with_smoothing(tones, rain=1.0, bark=0.0)

    def reported_at(label, seconds):
        decisions = listener.hear(script((seconds, -30, {label: 1}), PAUSE), detector)
        return next((decision.time for decision in decisions if decision.events), None)

    assert reported_at("bark", 0.2) == pytest.approx(0.1)
    assert reported_at("rain", 0.2) is None
    assert reported_at("rain", 3) == pytest.approx(1.0)  # The first step after -ln(1 - 0.6) seconds.


def test_a_slow_average_does_not_hide_the_sound_that_follows(tones):
    frames = script((9, -40, {"rain": 1}), (0.3, -40, {}), (0.1, -10, {"bark": 0.7}), PAUSE)
    events = ended(Listener(tones).hear(frames, with_smoothing(tones, rain=3.0, bark=0.0)))
    assert sorted(event.label for event in events) == ["bark", "rain"]
