"""`earmark train` and `evaluate`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from host.cli import console
from host.cli.console import notice
from host.cli.evaluation_report import show_evaluation, show_listened, show_sweep
from host.cli.options import Json, Model, connect
from host.cli.progress import progress
from model.errors import EarmarkError

if TYPE_CHECKING:
    from host.training.results import Evaluation

app = typer.Typer()

_TRAINING_PACKAGES = ("joblib", "keras", "librosa", "scipy", "tensorflow")

Data = Annotated[
    Path,
    typer.Argument(help="Class folders, recordings with Audacity labels, or a data set with a CSV file."),
]
RecipeName = Annotated[
    str | None,
    typer.Option("--recipe", metavar="NAME|FILE", help="head, finetune, default, baseline or a TOML file."),
]
Backgrounds = Annotated[
    list[Path] | None,
    typer.Option("--background", metavar="DIR", help="Sounds of no class. May be repeated."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="The same seed gives the same result.")]


@contextmanager
def _training_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAINING_PACKAGES:
            raise
        raise EarmarkError(
            f"This command needs {error.name}, which comes with the extra `train`.",
            'in Earmark\'s folder, run: pip install ".[train]"',
        ) from error
    except KeyboardInterrupt:
        notice("Interrupted. Run the same command to resume.")
        raise typer.Exit(1) from None


class _Notes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.notes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.notes.append(record.getMessage())


@contextmanager
def _noting() -> Iterator[list[str]]:
    """Collects the notices about the data, for the report."""
    handler, loggers = _Notes(), [logging.getLogger(name) for name in ("host.training", "model")]
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield handler.notes
    finally:
        for logger in loggers:
            logger.removeHandler(handler)


@app.command()
def train(
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="BUNDLE", help="The folder to write.")],
    recipe: RecipeName = None,
    background: Backgrounds = None,
    teacher: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Distil a whole new model from this one: YAMNet.")
    ] = None,
    seed: Seed = 0,
    force: Annotated[bool, typer.Option("--force", help="Replace the bundle if it exists.")] = False,
    drop_alerts: Annotated[
        bool, typer.Option("--drop-alerts", help="Keep only your classes, and none of the home model's.")
    ] = False,
    json: Json = False,
) -> None:
    """Add your own classes to the home model, or train a whole one."""
    if teacher:
        with _training_extra(), progress() as report:
            from host.training.distil import distil

            bundle = distil(data, output, recipe or "home", teacher, background or [], seed, force, report)
        if json:
            console.record({"bundle": str(bundle.path), "labels": bundle.settings.labels})
        else:
            print(f"Wrote {output}: {', '.join(bundle.settings.labels)}.")
        return
    with _training_extra(), progress() as report:
        from host.training import train as workflow

        trained = workflow.train(data, output, recipe, background or [], seed, force, report, not drop_alerts)
    labels, held_out = trained.bundle.settings.labels, trained.held_out
    if json:
        console.record(
            {
                "bundle": str(trained.bundle.path),
                "labels": labels,
                "validation_accuracy": held_out.share,
                "held_out_recordings": held_out.recordings,
                "false_events_per_hour": held_out.false_events.value,
                "enough_data": held_out.is_enough,
            }
        )
        return
    kept = len(set(labels) - {*held_out.shares, "unknown"})
    others = f"beside {kept} labels of the home model" if kept else "and none of the home model's alerts"
    print(f"Wrote {output}: {', '.join(held_out.shares)}, {others}.")
    print(*held_out.sentences(), sep="\n")
    notice(f'Try it with: earmark listen --model "{output}"')


@app.command()
def evaluate(
    data: Data,
    recipe: RecipeName = None,
    model: Model = None,
    port: Annotated[
        str | None,
        typer.Option(
            "--port", metavar="PORT", help="Score this board, with its settings and what it was taught."
        ),
    ] = None,
    same: Annotated[
        list[str] | None,
        typer.Option("--same", metavar="LABEL=OTHER", help="Score one label as another. May be repeated."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="REPORT", help="The HTML file to write. [default: report.html]"
        ),
    ] = None,
    background: Backgrounds = None,
    folds: Annotated[
        int, typer.Option(min=2, max=100, help="How many, if the data has no official ones.")
    ] = 5,
    seed: Seed = 0,
    jobs: Annotated[int | None, typer.Option(min=1, help="How many cores share the work.")] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to train on.")
    ] = None,
    sweep: Annotated[
        str | None, typer.Option(metavar="WIDTHS", help="Compare widths instead, such as 0.25,0.5,1.")
    ] = None,
    keep: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep each fold's bundle here.")] = None,
    players: Annotated[
        bool, typer.Option("--players", help="Put the worst clips' sound in the report.")
    ] = False,
    json: Json = False,
) -> None:
    """Score a model or a board, or cross-validate a recipe, and write a report."""
    trains = bool(recipe or sweep or keep or cluster)
    if trains and (model is not None or port):
        raise typer.BadParameter(
            "--model and --port train nothing, so they go with none of --recipe, --sweep, --keep, --cluster."
        )
    if sweep and keep:
        raise typer.BadParameter("--sweep has no folds to --keep.")
    widths = _widths(sweep) if sweep is not None else None
    synonyms = _synonyms(same or [])
    with _training_extra(), _noting() as notes, progress() as report:
        from host.training import evaluate as workflow
        from host.training import recordings
        from host.training.dataset import Dataset
        from host.training.matching import Listened
        from host.training.report import choose_path, write_report
        from host.training.sweep import Sweep
        from host.training.sweep import sweep as sweep_widths
        from host.training.workers import Workers
        from model.bundle import Bundle

        output = choose_path(output)
        if keep:
            workflow.check_keep(keep)
        dataset, workers = Dataset.find(data, background or []), Workers(jobs or 1, cluster)
        result: Evaluation | Listened | Sweep
        if port:
            with connect(port, model, trace=False) as board:
                result = recordings.evaluate_board(dataset.clips, board, synonyms, report)
        elif dataset.has_regions and not trains:
            result = recordings.evaluate_bundle(dataset.clips, Bundle.load(model), synonyms, jobs, report)
        elif synonyms:
            raise typer.BadParameter("--same is for scoring a model or a board on labelled recordings.")
        elif model is not None:
            result = workflow.evaluate_model(dataset, Bundle.load(model), seed, workers, report)
        elif widths:
            result = sweep_widths(dataset, recipe, widths, seed, workers, report)
        else:
            result = workflow.cross_validate(dataset, recipe, folds, seed, workers, report)
            if keep:
                workflow.keep_bundles(result, keep)
    if isinstance(result, Sweep):
        show_sweep(result, json)
    elif isinstance(result, Listened):
        show_listened(result, json)
    else:
        show_evaluation(result, json)
    write_report(result, data.resolve().name, notes, output, players)
    notice(f"Wrote {output}.")


def _widths(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise typer.BadParameter(
            "--sweep takes numbers with commas between them, such as 0.25,0.5,1."
        ) from None


def _synonyms(pairs: list[str]) -> dict[str, str]:
    found = {label: other for label, _, other in (pair.partition("=") for pair in pairs)}
    if not all((*found, *found.values())):
        raise typer.BadParameter("--same takes two labels, such as co_alarm=smoke_alarm.")
    return found
