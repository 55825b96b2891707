"""`earmark listen`, which is also `python -m host.demo`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from host.cli.console import new_app, notice
from host.cli.options import Device, Json, Model, Port, Side, Trace, Whose, connect
from host.cli.signals import stop_on_interrupt
from host.outputs.events import FORMATS_BY_SUFFIX, Format

app = new_app()


@app.command()
def listen(
    file: Annotated[
        Path | None,
        typer.Argument(readable=False, help="A recording, or - for stdin; without one, a microphone."),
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
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="Publish events to mqtt://HOST or mqtts://HOST.")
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
    from host.listening.outputs import Outputs, listen_and_report
    from host.listening.sources import Source

    if sum((file is not None, sample, device is not None)) > 1:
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

    printed = Format.JSONL if json else None if output else format
    outputs = Outputs(printed, output, file_format, plot, mqtt, plain=trace)
    outputs.check(file, force)
    heard = Source(file, sample, source is Side.BOARD, device, math.inf if seconds is None else seconds)
    with connect(port, model, trace, not mqtt, cycles) as board, stop_on_interrupt() as interrupted:
        listen_and_report(board, heard, outputs, interrupted, notice)
