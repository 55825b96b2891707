"""An evaluation or a sweep as one HTML file that needs nothing else."""

import io
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, zip_longest
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from host.training.excerpts import data_url, excerpts
from host.training.matching import LONG_EVENT_S, SLACK_S, Listened
from host.training.metrics import false_alarms, recall
from host.training.pages import render
from host.training.results import WORST, Evaluation
from host.training.sweep import PENALTY, Size, Sweep
from model.datasets.spans import Place
from model.errors import EarmarkError
from model.files import check_writable, write_whole

_TRAINING, _VALIDATION, _CHOSEN = "#8a8f98", "#1f6feb", "#cf222e"
_MARGIN_S = 1.0
_MOST_TICKS = 7
_THRESHOLD_MARKERS = {0.3: "v", 0.5: "s", 0.7: "D", 0.9: "^"}
_MARK = b'<meta name="generator" content="Earmark">'


def choose_path(output: Path | None) -> Path:
    """A named file may be an earlier report, but nothing else. With no name, a free one is taken."""
    if output is None:
        names = (Path(f"report-{number}.html" if number > 1 else "report.html") for number in count(1))
        output = next(name for name in names if not name.exists())
    if output.is_dir():
        raise EarmarkError(f"{output} is a folder.", "name the report's HTML file.")
    if output.is_file() and output.stat().st_size:
        with output.open("rb") as file:
            if _MARK not in file.read(1024):
                raise EarmarkError(f"{output} exists, and is not a report.", "choose another name.")
    if output.is_file() or not output.exists():
        check_writable(output)
    return output


def write_report(
    result: Evaluation | Listened | Sweep,
    data_name: str,
    notes: Sequence[str],
    path: Path,
    players: bool = False,
) -> None:
    """`notes` are the notices about the data, which whoever reads the report needs too."""
    if isinstance(result, Sweep):
        template, values = "sweep.html", {"penalty": PENALTY, "plot": _sizes(result.sizes, result.best)}
    elif isinstance(result, Listened):
        template, values = "recordings.html", _mistakes(result, players)
    else:
        template, values = "evaluation.html", {"curves": _curves(result), "trade_off": _trade_off(result)}
        values["excerpts"] = excerpts([score.place for score in result.worst() if score.place], players)
    page = render(template, result=result, data_name=data_name, notes=notes, **values)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, page.encode())


def _mistakes(result: Listened, players: bool) -> dict[str, Any]:
    """The false events that it was most sure of, and misses of each class in turn."""

    def row(path: Path, start: float, end: float, label: str) -> tuple[Place, float, str]:
        return Place(path, start - _MARGIN_S, end + _MARGIN_S), start, label

    events = [(event, each.path) for each in result.recordings for event, _ in each.false]
    events.sort(key=lambda pair: -pair[0].confidence)
    false = [row(path, event.start, event.end, event.label) for event, path in events[:WORST]]
    misses: dict[str, list[tuple[Place, float, str]]] = defaultdict(list)
    for each in result.recordings:
        for (start, end, label, _), delay_s in each.sounds:
            misses[label] += [row(each.path, start, end, label)] if delay_s is None else []
    missed = [miss for turn in zip_longest(*misses.values()) for miss in turn if miss][:WORST]
    return {
        "wrong": false,
        "missed": missed,
        "excerpts": excerpts([place for place, *_ in false + missed], players),
        "slack_s": SLACK_S,
        "long_event_s": LONG_EVENT_S,
    }


def _embed(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    handles, names = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, names, frameon=False, loc="outside upper center", ncols=3)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return data_url("image/png", image.getvalue())


def _from_zero(axes: Axes) -> None:
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])


def _curves(evaluation: Evaluation) -> str | None:
    curves = [result.curve for result in evaluation.rounds if result.curve]
    if not curves:
        return None
    figure = Figure((9, 3.4), layout="constrained")
    losses, errors = figure.subplots(1, 2)
    for axes, measure, title in ((losses, "loss", "Cross-entropy"), (errors, "error", "Error rate")):
        for part, colour in (("training", _TRAINING), ("validation", _VALIDATION)):
            for curve in curves:
                values = [check[f"{part}_{measure}"] for check in curve]
                axes.plot(
                    [check["step"] for check in curve],
                    values,
                    color=colour,
                    linewidth=1,
                    label=part if curve is curves[0] else None,
                )
        axes.set(xlabel="Step", ylabel=title)
        _from_zero(axes)
    errors.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return _embed(figure)


def _trade_off(evaluation: Evaluation) -> str | None:
    """Thresholds are told apart in the legend, since their points often coincide."""
    if not (points := evaluation.trade_off()):
        return None
    figure = Figure((6.5, 4.2), layout="constrained")
    axes = figure.subplots()
    _, alarms, recalls = zip(*points, strict=True)
    axes.plot(alarms, recalls, color=_VALIDATION, label="one threshold for all classes")
    for level, alarm, heard in points:
        if marker := _THRESHOLD_MARKERS.get(level):
            axes.plot(alarm, heard, marker, color=_VALIDATION, fillstyle="none", ms=9, label=f"at {level:g}")
    axes.plot(
        false_alarms(evaluation.scores).share or 0,
        recall(evaluation.scores).share or 0,
        "o",
        color=_CHOSEN,
        label="calibrated thresholds",
    )
    axes.set(xlabel="Unrelated sounds given a class", ylabel="Recall")
    axes.margins(0.08)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _embed(figure)


def _sizes(sizes: Sequence[Size], best: Size) -> str:
    figure = Figure((9, 3.4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, measure, title in zip(
        panels,
        ("parameters", "cycles"),
        ("Parameters", "Estimated cycles for a second of audio"),
        strict=True,
    ):
        shown = [size for size in sizes if getattr(size, measure)]
        places = [getattr(size, measure) for size in shown]
        axes.plot(places, [size.training_error for size in shown], "o-", color=_TRAINING, label="training")
        axes.plot(
            places, [size.validation_error for size in shown], "o-", color=_VALIDATION, label="validation"
        )
        if best in shown:
            axes.axvline(getattr(best, measure), color=_CHOSEN, linestyle=":", label="chosen")
        axes.set(xlabel=title, xscale="log")
        axes.set_xticks(_spaced_ticks(places))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.minorticks_off()
    panels[0].set(ylabel="Error rate")
    _from_zero(panels[0])
    panels[0].yaxis.set_major_formatter(PercentFormatter(1, 0))
    return _embed(figure)


def _spaced_ticks(places: Sequence[float]) -> list[float]:
    """Those places on a logarithmic axis that leave room for each other's labels."""
    ticks: list[float] = []
    for place in sorted(places):
        if not ticks or place / ticks[-1] > (max(places) / min(places)) ** (1 / _MOST_TICKS):
            ticks.append(place)
    return sorted({float(f"{tick:.2g}") for tick in ticks})
