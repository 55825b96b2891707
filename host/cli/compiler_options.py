"""The options of `analyze`, `generate` and `validate`. Those that ST's `stedgeai` has are spelled its way."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from host.targets.chips import STM32L496

FLASH_KIB, RAM_KIB = STM32L496.flash_bytes // 1024, STM32L496.ram_bytes // 1024


class Goal(StrEnum):
    TIME = "time"
    RAM = "ram"
    BALANCED = "balanced"

    @property
    def own_name(self) -> str:
        """ST's middle setting is what `time` does here, which already bounds the RAM."""
        return "ram" if self is Goal.RAM else "time"


class BackendName(StrEnum):
    CORTEX_M4 = "cortex-m4"
    PORTABLE = "portable"


class Api(StrEnum):
    LEGACY = "legacy"
    ST_AI = "st-ai"


class Mode(StrEnum):
    HOST = "host"
    EMULATOR = "emulator"
    TARGET = "target"


def _check_target(target: str) -> str:
    if not re.fullmatch("stm32([flg]4|f3|wb|f7|h[57]|l5|u5)?", target.lower()):
        raise typer.BadParameter("use stm32, or a series with DSP instructions, such as stm32l4.")
    return target


Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        "-m",
        metavar="MODEL",
        help="A .tflite, .keras or .h5 file, or a bundle.",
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
Target = Annotated[str, typer.Option(callback=_check_target, help="Accepted for ST's scripts.")]
Report = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="DIR", help="Also save the result there, as JSON.")
]
FlashLimit = Annotated[int, typer.Option("--flash", metavar="KIB", min=1, help="The chip's flash.")]
RamLimit = Annotated[int, typer.Option("--ram", metavar="KIB", min=1, help="The chip's RAM.")]
WaitStates = Annotated[int, typer.Option(min=0, max=15, help="Of the flash: 4 on an STM32L496 at 80 MHz.")]
Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Backend = Annotated[BackendName, typer.Option(help="portable is plain C99, for any chip.")]
CApi = Annotated[Api, typer.Option(help="Which of ST's two APIs to offer.")]
Where = Annotated[
    Mode | None,
    typer.Option(
        help="Portable C on this PC, or the Cortex-M4 kernels in the emulator or on a board.",
        show_default="host, or target with a port",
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
