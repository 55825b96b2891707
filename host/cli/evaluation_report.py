"""What `earmark evaluate` prints."""

from typing import TYPE_CHECKING

from host.cli import console
from host.cli.console import notice

if TYPE_CHECKING:
    from host.training.matching import Figures, Listened
    from host.training.results import Evaluation
    from host.training.sweep import Sweep


def show_listened(result: "Listened", json: bool) -> None:
    whole = result.figures()
    parts = {"label": result.by_label(), "series": result.by_series()}
    if json:
        console.record({"mean_recall": result.mean_recall, **_fields(whole)})
        for kind, rows in parts.items():
            for name, figures in rows.items():
                console.record({kind: name, **_fields(figures)})
    else:
        for kind, rows in parts.items():
            width = max(map(len, [kind, *rows]))
            if rows:
                print(f"{kind:{width}}  {'heard':>11}  false an hour   delay")
                print(*(f"{name:{width}}  {_cells(figures)}" for name, figures in rows.items()), "", sep="\n")
        if result.mean_recall is not None:
            print(f"recall: {whole.recall}; the classes' mean is {result.mean_recall:.1%}")
        print(f"false events an hour: {whole.false_events}")
        if whole.delay_s is not None:
            print(f"median delay: {whole.delay_s:.2f} s")
    for doubt in result.doubts():
        notice(doubt)


def _fields(figures: "Figures") -> dict[str, object]:
    recall, false_events, delay_s = figures
    return {
        "recall": recall.share,
        "heard": recall.hits,
        "sounds": recall.total,
        "false_events_per_hour": false_events.value,
        "false_events": false_events.events,
        "seconds": round(false_events.seconds, 2),
        "delay": delay_s and round(delay_s, 3),
    }


def _cells(figures: "Figures") -> str:
    recall, false_events, delay_s = figures
    heard = f"{recall.hits} of {recall.total}" if recall.total else "-"
    return f"{heard:>11}  {false_events.value:13.1f}  {'-' if delay_s is None else f'{delay_s:.2f} s':>6}"


def show_evaluation(evaluation: "Evaluation", json: bool) -> None:
    for measure, rate in evaluation.headlines().items():
        if json:
            console.record(
                {"measure": measure, "value": rate.share, "interval": rate.interval, "clips": rate.total}
            )
        else:
            print(f"{measure}: {rate}")


def show_sweep(sweep: "Sweep", json: bool) -> None:
    for size in sweep.sizes:
        chosen = size == sweep.best
        if json:
            console.record({**vars(size), "chosen": chosen})
        else:
            mark = " (chosen)" if chosen else ""
            print(
                f"width {size.width:g}: {size.parameters:,} parameters, "
                f"{size.validation_error:.1%} validation error{mark}"
            )
