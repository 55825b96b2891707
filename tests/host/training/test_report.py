from pathlib import Path

import pytest

from host.device.verdict import Verdict
from host.training.report import choose_path, write_report
from host.training.results import Evaluation, Round
from host.training.scoring import Score
from model.errors import EarmarkError


def evaluation(classes, *answers):
    """Each answer is the truth, the likeliest class and the verdict."""
    scores = [Score("<b>.wav", truth, Verdict(heard, 0.9, {top: 1.0})) for truth, top, heard in answers]
    peaks = [[0.9 * (label == top) for label in classes] for _, top, _ in answers]
    return Evaluation("a model", "by hand", classes, [Round(None, [], scores, peaks, {})])


TWO = evaluation(
    ["a", "b"],
    ("a", "a", "a"),
    ("a", "a", "unknown"),
    ("a", "b", "b"),
    ("b", "b", "b"),
    ("unknown", "b", "b"),
    ("unknown", "a", "silence"),
)


def test_the_figures_are_those_worked_out_by_hand():
    assert list(TWO.headlines().values()) == [(3, 4), (2, 4), (1, 2)]
    assert TWO.by_class() == [("a", (2, 3), (1, 1), (1, 3)), ("b", (1, 1), (1, 3), (1, 1))]
    assert TWO.confusion()[1].tolist() == [[1, 1, 1], [0, 1, 0], [0, 1, 1]]
    assert TWO.trade_off()[0] == (0.2, 1, 3 / 4)
    assert TWO.trade_off()[-1] == (0.99, 0, 0)
    assert [score.truth for score in TWO.worst()] == ["a", "unknown", "a"]


def test_a_lone_class_is_not_said_to_be_always_right():
    assert evaluation(["a"], ("a", "a", "unknown")).headlines() == {"recall of the verdict": (0, 1)}


def test_a_report_keeps_the_notes_as_text_and_replaces_only_a_report_that_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_report(TWO, "caf\udce9", ["<b> is too good"], choose_path(None))
    page = Path("report.html").read_text("utf-8")
    assert "&lt;b&gt; is too good" in page
    assert "<b>" not in page
    assert choose_path(None) == Path("report-2.html")
    assert choose_path(Path("report.html")) == Path("report.html")
    Path("list.csv").write_text("filename,category")
    with pytest.raises(EarmarkError, match="not a report"):
        choose_path(Path("list.csv"))
