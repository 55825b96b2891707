"""`earmark fetch` and `record`."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from host.cli.console import notice
from host.cli.options import Device, Port, Side, Whose, connect
from host.cli.progress import progress
from host.cli.signals import stop_on_interrupt

if TYPE_CHECKING:
    from model.audio import Samples

app = typer.Typer()

DataFolder = Annotated[Path, typer.Option("--output", "-o", metavar="DATA", help="The data set's folder.")]


class DataSet(StrEnum):
    ESC10 = "esc10"


@app.command()
def fetch(
    name: Annotated[DataSet, typer.Argument(help="The data set.")],
    output: DataFolder,
    url: Annotated[str | None, typer.Option(help="A mirror of the ESC-10 repository.")] = None,
) -> None:
    """Download a public data set (42 MB)."""
    from host.training.fetch import ESC10_URL, fetch_esc10

    with progress() as report:
        count = fetch_esc10(output, url or ESC10_URL, report)
    print(f"{output} holds the {count} clips of {name}, by Karol J. Piczak. LICENSE.txt credits each one.")


@app.command()
def record(
    label: Annotated[str, typer.Argument(help="What the sound is, or `unknown` for background.")],
    output: DataFolder,
    clips: Annotated[int, typer.Option(min=1, help="How many clips. Ctrl-C stops sooner.")] = 10,
    seconds: Annotated[float, typer.Option(min=0.5, max=3600, help="The length of each clip.")] = 5,
    device: Device = None,
    source: Whose = Side.PC,
    port: Port = "auto",
) -> None:
    """Record labelled clips into a data set."""
    from host.listening import record as workflow

    if math.isnan(seconds):
        raise typer.BadParameter("--seconds must be a number.")
    if source is Side.BOARD and device is not None:
        raise typer.BadParameter("--device chooses one of the PC's microphones, not the board's.")
    folder = workflow.class_folder(output, label)
    with stop_on_interrupt() as stopped, _sound(source, device, port) as (blocks, rate):
        notice(f"Recording {clips} clips of {seconds:g} s. Make the sound at least once in each.")
        for take in islice(
            workflow.record(takewhile(lambda _: not stopped(), blocks), rate, folder, seconds), clips
        ):
            print(f"{take.path}  peak {take.peak_db:.0f} dBFS", flush=True)
            if take.clipped:
                notice("That clip is distorted. Move away, or turn the microphone down.")


@contextmanager
def _sound(source: Side, device: str | None, port: str) -> "Iterator[tuple[Iterable[Samples], int]]":
    """A microphone's blocks, and their sample rate."""
    from host.link.protocol import MICROPHONE_HZ
    from host.listening.microphone import Microphone
    from host.listening.record import SAMPLE_RATE

    if source is Side.BOARD:
        with connect(port, None, trace=False, allow_virtual=False) as board:
            yield board.record(), MICROPHONE_HZ
        return
    with Microphone(SAMPLE_RATE, device) as microphone:
        yield microphone, SAMPLE_RATE
    if microphone.lost_s:
        notice(f"{microphone.lost_s:.1f} s of sound was lost.")
