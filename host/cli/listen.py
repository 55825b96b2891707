"""`earmark listen`, which is also `python -m host.demo`."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from host.cli.console import new_app
from host.cli.options import Device, Json, Model, Port, Side, Trace, Whose, connect
from host.cli.signals import stop_on_interrupt
from host.outputs.events import FORMATS_BY_SUFFIX, Format

app = new_app()

_URL = re.compile(r"\s*[a-z][a-z0-9+.-]+://", re.IGNORECASE)


@app.command()
def listen(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE...|-|URL]",
            help="Recordings, - for stdin, or an rtsp:// or http(s):// stream; without any, a microphone.",
        ),
    ] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Hear a few seconds of synthetic sound.")] = False,
    source: Whose = Side.PC,
    device: Device = None,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write events to a .jsonl, .csv or .txt (Audacity) file."),
    ] = None,
    format: Annotated[Format | None, typer.Option(help="Of the output file, or else of stdout.")] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the spectrogram and its events in a .png, .svg or .pdf.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace output files that exist.")] = False,
    append: Annotated[bool, typer.Option("--append", help="Add to the output file if it exists.")] = False,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="Publish events to mqtt://HOST or mqtts://HOST.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="What to call the source on the broker, where it gets its own node.")
    ] = None,
    cycles: Annotated[
        bool, typer.Option("--cycles", help="Estimate the virtual board's load, which is slower.")
    ] = False,
    port: Port = "auto",
    model: Model = None,
    json: Json = False,
    trace: Trace = False,
) -> None:
    """Tell each sound as it starts and ends."""
    from host.listening.report import Outputs, listen_and_report
    from host.listening.sources import Source

    inputs = inputs or []
    if sum((bool(inputs), sample, device is not None)) > 1:
        raise typer.BadParameter("give only one of a file, --sample and --device.")
    if seconds is not None and math.isnan(seconds):
        raise typer.BadParameter("it is not a number.", param_hint="--seconds")
    if plot and (source is Side.BOARD or plot.suffix.lower() not in (".png", ".svg", ".pdf")):
        raise typer.BadParameter("it needs --source pc, and a .png, .svg or .pdf file.", param_hint="--plot")
    file_format = format or (FORMATS_BY_SUFFIX.get(output.suffix.lower()) if output else Format.TEXT)
    if not file_format:
        raise typer.BadParameter("name a .jsonl, .csv or .txt file, or give --format.", param_hint="--output")
    if json and format and not output and format is not Format.JSONL:
        raise typer.BadParameter("give only one of --json and --format.")

    if append and not output:
        raise typer.BadParameter("it needs --output.", param_hint="--append")
    if name is not None and not (mqtt and name.strip()):
        raise typer.BadParameter("it needs --mqtt, and some text.", param_hint="--name")
    common = Source(
        sample=sample,
        on_board=source is Side.BOARD,
        device=device,
        seconds=math.inf if seconds is None else seconds,
    )
    sources = [
        replace(common, url=text) if _URL.match(text) else replace(common, file=Path(text)) for text in inputs
    ]
    if len(sources) > 1 and any(heard.url for heard in sources):
        raise typer.BadParameter("give a URL alone. `earmark serve` hears several streams at once.")
    if len(sources) > 1 and (plot or file_format is Format.AUDACITY):
        raise typer.BadParameter("a plot or an Audacity track holds one recording.")

    printed = Format.JSONL if json else None if output else format
    outputs = Outputs(printed, output, file_format, plot, mqtt, trace, append, name)
    outputs.check(sources, force)
    with connect(port, model, trace, not mqtt, cycles, sample) as board, stop_on_interrupt() as interrupted:
        all_heard = listen_and_report(board, sources or [common], outputs, interrupted)
    raise typer.Exit(int(not all_heard))
