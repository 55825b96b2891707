"""The options of `analyze`, `generate` and `validate`. Those that ST's `stedgeai` has are spelled its way."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from host.targets.cores import CORES
from host.targets.target import MOST_WAIT_STATES, find_target
from model import backends
from model.errors import EarmarkError


class Goal(StrEnum):
    TIME = "time"
    RAM = "ram"
    BALANCED = "balanced"

    @property
    def own_name(self) -> str:
        """ST's middle setting is what `time` does here, which already bounds the RAM."""
        return "ram" if self is Goal.RAM else "time"


class Api(StrEnum):
    LEGACY = "legacy"
    ST_AI = "st-ai"


class Mode(StrEnum):
    HOST = "host"
    EMULATOR = "emulator"
    TARGET = "target"


def _check_target(target: str) -> str:
    try:
        find_target(target)
    except EarmarkError as error:
        raise typer.BadParameter(error.hint or error.message) from error
    return target


Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        "-m",
        metavar="MODEL",
        help="A .tflite, .keras, .h5 or .onnx file, or a bundle.",
        show_default="the shipped bundle",
    ),
]
Name = Annotated[str, typer.Option("--name", "-n", help="Replaces `network` in files, functions and macros.")]
Stream = Annotated[bool, typer.Option("--stream", help="Compute only what each step's new frames add.")]
Optimization = Annotated[Goal, typer.Option("--optimization", "-O", help="What to save most of.")]
Calibration = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Typical inputs (.npy, .npz, .csv), to quantise a Keras model to int8."
    ),
]
Target = Annotated[
    str,
    typer.Option(
        callback=_check_target, help=f"One of ST's families, such as stm32h7, or {', '.join(CORES)}."
    ),
]
Clock = Annotated[
    float | None,
    typer.Option(metavar="MHZ", min=0.001, max=5000, help="The core's clock.", show_default="the target's"),
]
Report = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="DIR", help="Also save the result there, as JSON.")
]
FlashLimit = Annotated[
    int | None,
    typer.Option("--flash", metavar="KIB", min=1, help="The chip's flash.", show_default="the target's"),
]
RamLimit = Annotated[
    int | None,
    typer.Option("--ram", metavar="KIB", min=1, help="The chip's RAM.", show_default="the target's"),
]
WaitStates = Annotated[
    int | None,
    typer.Option(
        min=0, max=MOST_WAIT_STATES, help="Of a Cortex-M4's flash.", show_default="the target's at its clock"
    ),
]
Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Backend = Annotated[
    backends.Backend | None,
    typer.Option(help="portable is plain C99, for any chip.", show_default="the target's quickest"),
]
Force = Annotated[bool, typer.Option("--force", help="Replace files even if you wrote or edited them.")]
Taught = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Build in the sounds that `teach --export` saved.")
]
CApi = Annotated[Api, typer.Option(help="Which of ST's two APIs to offer.")]
Where = Annotated[
    Mode | None,
    typer.Option(
        help="Portable C on this PC, or the target's code in the emulator or on a board.",
        show_default="host; emulator with a --target; target with a port",
    ),
]
BoardPort = Annotated[
    str | None,
    typer.Option(
        "--port",
        "--desc",
        "-d",
        metavar="PORT",
        help="The board, which is flashed: auto, virtual, a serial port, or serial[:PORT][:BAUD].",
    ),
]
Inputs = Annotated[
    list[Path] | None,
    typer.Option(
        "--valinput", "-vi", metavar="FILE", help="Inputs (.npy, .npz, .csv), a file for each of the model's."
    ),
]
Batches = Annotated[
    int, typer.Option("--batches", "-b", min=1, max=10_000, help="How many random inputs to try.")
]
Seed = Annotated[int, typer.Option(min=0, help="For the random inputs.")]


def port_name(description: str) -> str:
    """ST spells a port serial[:NAME][:BAUD]. The link settles its own speed, so the rate is not needed."""
    match = re.fullmatch(r"serial(?::(?!\d+$)(.+?))?(?::\d+)?", description)
    return (match[1] or "auto") if match else description
