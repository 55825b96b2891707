"""`earmark classify`."""

from pathlib import Path
from typing import Annotated

import typer

from host.cli.console import notice, record
from host.cli.options import Json, Model, Port, Trace, connect
from model.errors import EarmarkError

app = typer.Typer()


@app.command()
def classify(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE|FOLDER...", readable=False)],
    port: Port = "auto",
    model: Model = None,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, help="How many virtual boards to run at once.", show_default="one a core"),
    ] = None,
    json: Json = False,
    trace: Trace = False,
) -> None:
    """Give one verdict for each file."""
    from host.listening.classify import classify_paths

    failed = False
    with connect(port, model, trace) as board:
        for path, outcome in classify_paths(board, paths, model, 1 if trace else jobs):
            head = {"board": board.name, "file": str(path)}
            if isinstance(outcome, EarmarkError):
                failed = True
                notice(outcome)
                if json:
                    record(head | {"error": outcome.message})
            elif json:
                probabilities = {label: round(share, 6) for label, share in outcome.probabilities.items()}
                record(
                    {
                        **head,
                        "label": outcome.label,
                        "confidence": round(outcome.confidence, 4),
                        **({"also": outcome.also} if board.model.settings.independent else {}),
                        "probabilities": probabilities,
                    }
                )
            else:
                also = f"  (also {', '.join(outcome.also)})" if outcome.also else ""
                print(f"{outcome.label:<15} {outcome.confidence:4.0%}  {path}{also}", flush=True)
    raise typer.Exit(int(failed))
