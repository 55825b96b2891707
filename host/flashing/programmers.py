"""The three ways to get an image into a board through its ST-LINK. None of them is trusted to have worked."""

import ctypes
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

from host.build.firmware import Image
from host.link.serial_port import find_st_links, st_link_serial
from host.targets.boards import BOARDS, BoardType
from host.targets.chips import FLASH_ADDRESS
from model.errors import EarmarkError

_TOOL_TIMEOUT_S = 120


class Programmer(NamedTuple):
    name: str
    program: Callable[[Image], None]


def find_drives() -> list[tuple[Path, BoardType]]:
    """The mounted USB drives of the boards that we know."""
    mounts = [Path(partition.mountpoint) for partition in psutil.disk_partitions(all=True)]
    return [
        (mount, board)
        for mount in mounts
        for board in BOARDS.values()
        if _label(mount).startswith(board.drive_label)
    ]


def openocd_setup(serial: str | None = None) -> list[str]:
    """Its arguments for an ST-LINK's chip. `adapter serial` is new in 0.12, and replaces `hla_serial`."""
    choice = ["-c", f"if {{[catch {{adapter serial {serial}}}]}} {{hla_serial {serial}}}"] if serial else []
    reset = "reset_config srst_only srst_nogate connect_assert_srst"
    return ["-f", "interface/stlink.cfg", *choice, "-f", "target/stm32l4x.cfg", "-c", reset]


def find_programmers(board: BoardType, port: str) -> list[Programmer]:
    """Those that this PC has, best first. Both tools attach under reset: a sleeping core can refuse them."""
    probes, serial = len(find_st_links()), st_link_serial(port)
    # OpenOCD reads its arguments as Tcl, so nothing but letters and digits may reach it from outside.
    if probes and not (serial and serial.isalnum()):
        raise EarmarkError(
            f"Cannot tell which ST-LINK is behind {port}, and flashing the wrong board would erase it.",
            "name the board's own serial port with --port.",
        )
    chosen = serial if probes > 1 else None

    def openocd(image: Image) -> None:
        write = f"program {image.bin.name} verify reset exit {FLASH_ADDRESS:#x}"
        _run(image, "openocd", *openocd_setup(chosen), "-c", write)

    def st_flash(image: Image) -> None:
        choice = ["--serial", chosen] if chosen else []
        _run(
            image,
            "st-flash",
            "--connect-under-reset",
            "--reset",
            *choice,
            "write",
            image.bin.name,
            f"{FLASH_ADDRESS:#x}",
        )

    found = [
        Programmer(name, program)
        for name, program in (("openocd", openocd), ("st-flash", st_flash))
        if shutil.which(name)
    ]
    drives = [mount for mount, owner in find_drives() if owner == board]
    if len(drives) == 1 and probes <= 1:  # or there is no telling whose drive it is
        found.append(Programmer(f"the drive {drives[0]}", lambda image: _copy(image, drives[0])))
    return found


def _run(image: Image, tool: str, *arguments: str) -> None:
    try:
        done = subprocess.run(
            [shutil.which(tool) or tool, *arguments],
            cwd=image.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=_TOOL_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired as error:
        raise EarmarkError(f"{tool} did not finish.") from error
    if done.returncode:
        raise EarmarkError(f"{tool} failed:\n" + "\n".join(done.stdout.strip().splitlines()[-6:]))


def _copy(image: Image, drive: Path) -> None:
    try:
        with (drive / image.bin.name).open("wb") as file:
            file.write(image.bin.read_bytes())
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise EarmarkError(f"Cannot copy to {drive}: {error.strerror}.") from error


def _label(mount: Path) -> str:
    """Linux and macOS mount a drive under its label."""
    if sys.platform == "win32":
        label = ctypes.create_unicode_buffer(64)
        ctypes.windll.kernel32.GetVolumeInformationW(str(mount), label, len(label), None, None, None, None, 0)
        return label.value
    return mount.name
