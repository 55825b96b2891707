"""Checks of everything that Earmark needs, each of which may fail without stopping the others."""

import importlib.metadata
import importlib.util
import platform
import shutil
import subprocess
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from host.build.firmware import build_firmware
from host.device.board import Board
from host.device.connect import AUTO, PC, VIRTUAL, resolve_port
from host.flashing.backup import describe_waiting
from host.flashing.programmers import find_drives
from host.link.description import model_id
from host.listening.microphone import Microphone, microphone_name
from host.targets.boards import BOARDS, DISCOVERY
from host.virtual.port import VirtualPort
from model.bundle import Bundle
from model.errors import EarmarkError, LiteRtMissing

_PACKAGES = ("earmark", "numpy", "unicorn", "pyserial", "platformio")
_LISTEN_S = 0.5


class Health(StrEnum):
    OK = "ok"
    MISSING = "missing"
    """Something that not everyone needs."""
    FAILED = "FAILED"


class Finding(NamedTuple):
    check: str
    health: Health
    detail: str


class Doctor:
    def __init__(self, port: str, model: str | None, device: str | None) -> None:
        self._port, self._model, self._device = port, model, device
        self._bundle = Bundle.load(model)
        self.board_name: str | None = None

    def examine(self) -> Iterator[Finding]:
        yield _attempt("system", _system)
        yield _attempt("toolchain", self._toolchain)
        yield _attempt("gcc", _gcc, Health.MISSING)
        yield _attempt("flashing", _programmers, Health.MISSING)
        yield _attempt("microphone", self._microphone, Health.MISSING)
        try:
            name = resolve_port(self._port, emulate=True)
            board = Board.open(name, self._model, estimate_cycles=name != PC)
        except EarmarkError as error:
            yield Finding("port", Health.FAILED, str(error))
            return
        with board:
            self.board_name = board.name
            if (name, self._port) == (VIRTUAL, AUTO):
                yield Finding("port", Health.MISSING, "no ST-LINK is plugged in, so the rest is emulated")
            else:
                yield Finding("port", Health.OK, f"{name} opens, and runs at {board.baud} baud")
            yield Finding(
                "board", Health.OK, f"{board.name}, model {board.model.name}, last reset: {board.reset_cause}"
            )
            if waiting := describe_waiting(board.identity):
                yield Finding("backup", Health.MISSING, waiting)
            yield from self._network(board)

    def _toolchain(self) -> str:
        flash_bytes, ram_bytes = build_firmware(self._bundle).sizes()
        version = importlib.metadata.version("ziglang")
        return f"zig {version} builds an image of {flash_bytes} bytes, which needs {ram_bytes} of RAM"

    def _microphone(self) -> str:
        rate, heard = self._bundle.settings.front_end.sample_rate, np.zeros(0, np.float32)
        with Microphone(rate, self._device) as microphone:
            for block in microphone:
                heard = np.concatenate([heard, block])
                if len(heard) >= _LISTEN_S * rate:
                    break
        name = microphone_name(self._device)
        if not heard.std():
            raise EarmarkError(f"{name} gives pure silence.", "unmute it, or allow this terminal to use it.")
        return f"{name}, at {20 * np.log10(heard.std()):.0f} dBFS"

    def _network(self, board: Board) -> Iterator[Finding]:
        if bytes(board.identity.model_id) != model_id(self._bundle):
            yield Finding(
                "known vector", Health.MISSING, f"give the board's model, {board.model.name}, with --model"
            )
            return
        if not importlib.util.find_spec("ai_edge_litert"):
            yield Finding("known vector", Health.MISSING, str(LiteRtMissing()))
            return
        from host.build.known_vector import known_vector

        vector = known_vector(self._bundle)
        result = board.infer(vector.spectrogram)
        error = np.abs(list(result.probabilities.values()) - vector.probabilities).max()
        health = Health.OK if error <= vector.tolerance else Health.FAILED
        yield Finding("known vector", health, f"the probabilities differ from LiteRT's by {error:g}")
        if board.port_name == PC:
            return
        if board.is_virtual:
            yield Finding(
                "cycles", Health.OK, f"{result.cycles} estimated for one window; no board to measure"
            )
            return
        image = build_firmware(
            self._bundle, BOARDS.get(board.identity.board.decode(errors="replace"), DISCOVERY)
        )
        with Board(VirtualPort(image, estimate_cycles=True), self._bundle) as twin:
            estimated = twin.infer(vector.spectrogram).cycles
        yield Finding(
            "cycles", Health.OK, f"{result.cycles or 'none'} measured for one window, {estimated} estimated"
        )


def _attempt(check: str, run: Callable[[], str], on_failure: Health = Health.FAILED) -> Finding:
    try:
        return Finding(check, Health.OK, run())
    except EarmarkError as error:
        return Finding(check, on_failure, str(error))


def _system() -> str:
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES)
    return f"{platform.platform()}, Python {platform.python_version()}, {versions}"


def _gcc() -> str:
    if not (gcc := shutil.which("arm-none-eabi-gcc")):
        raise EarmarkError("there is no arm-none-eabi-gcc, which only X-CUBE-AI builds need")
    return subprocess.run([gcc, "--version"], capture_output=True, text=True).stdout.partition("\n")[0]


def _programmers() -> str:
    found = [
        *filter(shutil.which, ("openocd", "st-flash")),
        *(f"the drive {mount}" for mount, _ in find_drives()),
    ]
    if not found:
        raise EarmarkError("there is no OpenOCD, no st-flash and no board's USB drive")
    return ", ".join(found)
