"""`earmark train` and `evaluate`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from host.cli import console
from host.cli.console import notice
from host.cli.options import Json, Model
from host.cli.progress import progress
from model.errors import EarmarkError

if TYPE_CHECKING:
    from host.training.results import Evaluation
    from host.training.sweep import Sweep

app = typer.Typer()

_TRAINING_PACKAGES = ("joblib", "keras", "librosa", "scipy", "tensorflow", "threadpoolctl")

Data = Annotated[Path, typer.Argument(help="A folder of class folders, or a data set with a CSV file.")]
RecipeName = Annotated[
    str | None,
    typer.Option("--recipe", metavar="NAME|FILE", help="default, finetune, baseline or a TOML file."),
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
    json: Json = False,
) -> None:
    """Train a model on your own recordings."""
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

        trained = workflow.train(data, output, recipe, background or [], seed, force, report)
    settings, accuracy = trained.bundle.settings, trained.validation.share
    if json:
        console.record(
            {"bundle": str(trained.bundle.path), "labels": settings.labels, "validation_accuracy": accuracy}
        )
        return
    print(f"Wrote {output}: {', '.join(settings.labels)}.")
    if accuracy is not None:
        print(f"The pilot run was right on {accuracy:.1%} of {trained.validation.total} held-out clips.")
    notice(f'Try it with: earmark listen --model "{output}"')


@app.command()
def evaluate(
    data: Data,
    recipe: RecipeName = None,
    model: Model = None,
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
    jobs: Annotated[int, typer.Option(min=1, help="How many processes share the work.")] = 1,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to train on.")
    ] = None,
    sweep: Annotated[
        str | None, typer.Option(metavar="WIDTHS", help="Compare widths instead, such as 0.25,0.5,1.")
    ] = None,
    keep: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep each fold's bundle here.")] = None,
    json: Json = False,
) -> None:
    """Cross-validate a recipe, or score a model, and write a report."""
    if model is not None and (recipe or sweep or keep or cluster):
        raise typer.BadParameter(
            "--model trains nothing, so it goes with none of --recipe, --sweep, --keep, --cluster."
        )
    if sweep and keep:
        raise typer.BadParameter("--sweep has no folds to --keep.")
    widths = _widths(sweep) if sweep is not None else None
    with _training_extra(), _noting() as notes, progress() as report:
        from host.training import evaluate as workflow
        from host.training.dataset import Dataset
        from host.training.report import choose_path, write_report
        from host.training.sweep import Sweep
        from host.training.sweep import sweep as sweep_widths
        from host.training.workers import Workers
        from model.bundle import Bundle

        output = choose_path(output)
        if keep:
            workflow.check_keep(keep)
        dataset, workers = Dataset.find(data, background or []), Workers(jobs, cluster)
        result: Evaluation | Sweep
        if model is not None:
            result = workflow.evaluate_model(dataset, Bundle.load(model), seed, workers, report)
        elif widths:
            result = sweep_widths(dataset, recipe, widths, seed, workers, report)
        else:
            result = workflow.cross_validate(dataset, recipe, folds, seed, workers, report)
            if keep:
                workflow.keep_bundles(result, keep)
    if isinstance(result, Sweep):
        _show_sweep(result, json)
    else:
        _show_evaluation(result, json)
    write_report(result, data.resolve().name, notes, output)
    notice(f"Wrote {output}.")


def _widths(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise typer.BadParameter(
            "--sweep takes numbers with commas between them, such as 0.25,0.5,1."
        ) from None


def _show_evaluation(evaluation: "Evaluation", json: bool) -> None:
    for measure, rate in evaluation.headlines().items():
        if json:
            console.record(
                {"measure": measure, "value": rate.share, "interval": rate.interval, "clips": rate.total}
            )
        else:
            print(f"{measure}: {rate}")


def _show_sweep(sweep: "Sweep", json: bool) -> None:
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
