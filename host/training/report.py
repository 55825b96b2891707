"""An evaluation or a sweep as one HTML file that needs nothing else."""

import base64
import io
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from host.training.metrics import false_alarms, recall
from host.training.pages import render
from host.training.results import Evaluation
from host.training.sweep import PENALTY, Size, Sweep
from model.errors import EarmarkError
from model.files import check_writable, write_whole

_TRAINING, _VALIDATION, _CHOSEN = "#8a8f98", "#1f6feb", "#cf222e"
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


def write_report(result: Evaluation | Sweep, data_name: str, notes: Sequence[str], path: Path) -> None:
    """`notes` are the notices about the data, which whoever reads the report needs too."""
    if isinstance(result, Sweep):
        template, values = "sweep.html", {"penalty": PENALTY, "plot": _sizes(result.sizes, result.best)}
    else:
        template, values = "evaluation.html", {"curves": _curves(result), "trade_off": _trade_off(result)}
    page = render(template, result=result, data_name=data_name, notes=notes, **values)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, page.encode())


def _embed(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.axes[0].legend(frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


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
    if not (points := evaluation.trade_off()):
        return None
    figure = Figure((6, 3.8), layout="constrained")
    axes = figure.subplots()
    _, alarms, recalls = zip(*points, strict=True)
    axes.plot(alarms, recalls, color=_VALIDATION, label="one threshold for all classes")
    for level, alarm, heard in points:
        if level in (0.3, 0.5, 0.7, 0.9):
            axes.plot(alarm, heard, ".", color=_VALIDATION)
            axes.annotate(f"{level:g}", (alarm, heard), xytext=(4, -12), textcoords="offset points")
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
        axes.set(xlabel=title, xscale="log", xticks=[float(f"{place:.2g}") for place in places])
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.minorticks_off()
    panels[0].set(ylabel="Error rate")
    _from_zero(panels[0])
    panels[0].yaxis.set_major_formatter(PercentFormatter(1, 0))
    return _embed(figure)
