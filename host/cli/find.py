"""`earmark find`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from host.cli.console import notice, record
from host.cli.options import Json, Model
from host.cli.progress import progress

app = typer.Typer()


@app.command()
def find(
    example: Annotated[
        Path,
        typer.Argument(metavar="EXAMPLE", help="A clip of the sound, or a folder of a few.", readable=False),
    ],
    recordings: Annotated[
        list[Path], typer.Argument(metavar="RECORDING...", help="Files or folders to search.", readable=False)
    ],
    more: Annotated[
        list[Path] | None, typer.Option("--example", "-e", metavar="FILE", help="One more. May be repeated.")
    ] = None,
    from_s: Annotated[
        float, typer.Option("--from", metavar="S", min=0, help="Where the sound starts in the example.")
    ] = 0,
    to_s: Annotated[float | None, typer.Option("--to", metavar="S", help="Where it ends.")] = None,
    top: Annotated[int, typer.Option(min=1, help="How many places to list.")] = 20,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Write Audacity labels here.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="Their text.", show_default="the example's name")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace label files that exist.")] = False,
    model: Model = None,
    json: Json = False,
) -> None:
    """List the places in recordings that are most like an example, best first."""
    if not from_s < (math.inf if to_s is None else to_s):
        raise typer.BadParameter("--to must come after --from.")
    from host.listening import find as search
    from model.bundle import Bundle
    from model.datasets.regions import clean_label

    query = search.make_query(Bundle.load(model), [example, *(more or [])], from_s, to_s)
    files, failures = search.recordings_in(recordings)
    targets = search.label_files(files, output, force) if output else {}
    text = clean_label(label or example.resolve().stem) if output else ""
    with progress() as report:
        found = search.find(query, files, top, report)
    for written in search.write_labels(found.matches, text, targets) if output else []:
        notice(f"Wrote {written}.")
    for file, start, end, score in found.matches:
        if json:
            record(
                {"file": str(file), "start": round(start, 2), "end": round(end, 2), "score": round(score, 4)}
            )
        else:
            print(f"{score:5.2f}  {_clock(start)} to {_clock(end)}  {file}")
    for failure in (failures := failures + found.failures):
        notice(failure)
    if failures:
        notice(f"Could not search all of it: {len(failures)} failed.")
    raise typer.Exit(int(bool(failures)))


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
