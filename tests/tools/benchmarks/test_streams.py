import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from model.bundle import Bundle
from model.datasets.layouts import Clip
from tools.benchmarks.streams import Outcome, Placed, Report, held_out, place, poisson_interval, score


def test_a_clip_is_placed_at_its_ratio_above_the_background_with_its_true_onset():
    rate = 1000
    beep = np.concatenate(
        [np.zeros(rate), np.resize([0.3, -0.3], rate // 2), np.zeros(rate)], dtype=np.float32
    )
    stream, (placed,) = place([("beep", beep)], np.zeros(7, np.float32), rate, snr_db=10, seed=0)
    assert placed.onset_s == pytest.approx(np.flatnonzero(stream)[0] / rate)
    assert placed.end_s == pytest.approx(placed.onset_s + 1.5)
    assert 20 * np.log10(stream.max()) == pytest.approx(-35)


def test_only_an_event_of_the_right_label_after_the_onset_counts():
    placed = [Placed("dog", 10, 15), Placed("rain", 30, 35)]
    reports = [("dog", 9.9), ("dog", 10.5), ("dog", 14), ("dog", 31), ("rain", 37.1)]
    assert score(placed, [Report(*report) for report in reports]) == [
        Outcome("dog", 0.5, 0),
        Outcome("rain", None, 1),
    ]


@pytest.mark.parametrize(("count", "interval"), [(0, (0, 3.689)), (1, (0.025, 5.572)), (10, (4.795, 18.39))])
def test_poisson_intervals_match_the_published_tables(count, interval):
    assert poisson_interval(count) == pytest.approx(interval, abs=0.001)


def test_a_model_hears_only_the_files_that_it_lists(tmp_path):
    (tmp_path / "held_out.json").write_text(json.dumps(["/elsewhere/dog/1.ogg"]))
    clips = [Clip(Path(name), "", "") for name in ("data/dog/1.ogg", "data/dog/2.ogg", "data/rain/1.ogg")]
    assert held_out(replace(Bundle.load("esc10"), path=tmp_path), clips) == clips[:1]
