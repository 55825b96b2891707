"""A board in Renode: its monitor, and its UART as a port."""

import os
import re
import select
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Self

from host.link.port import LinkLost, Port
from host.targets.boards import BoardType
from host.targets.chips import FLASH_ADDRESS
from model.errors import EarmarkError
from tools.renode import sandbox

_HERE = Path(__file__).parent
_PATIENCE_S = 600
_PROMPT = re.compile(rb"\((monitor|board)\) $")
_COMPLAINT = re.compile(r"There was an error|Could not|No such command|Error E\d+|Errors during")
_AIRCR_OFFSET, _SYSTEM_RESET = 0xD0C, 0x05FA_0004


class RenodePort(Port):
    name = "renode"
    _SLOWER = 20
    """Renode falls behind real time on a busy PC, so the link's timeouts are this much longer."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def write(self, data: bytes) -> None:
        self._connection.sendall(data)

    def read(self, timeout_s: float) -> bytes:
        if not select.select([self._connection], [], [], max(0.0, timeout_s) * self._SLOWER)[0]:
            return b""
        if data := self._connection.recv(4096):
            return data
        raise LinkLost("Renode closed the UART's socket.")

    def now(self) -> float:
        return time.monotonic() / self._SLOWER


class Renode:
    """One Renode process, which runs one board after another. Its log and settings go in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.log = folder / "renode.log"
        self._sandbox, inside = socket.socketpair()
        self._sandbox.settimeout(_PATIENCE_S)
        self._connections: list[socket.socket] = []
        with inside, self.log.open("wb") as log:
            self.process = subprocess.Popen(
                ["unshare", "--map-root-user", "--net", sys.executable, sandbox.__file__],
                stdin=inside.fileno(),
                stdout=log,
                stderr=log,
                env=os.environ | {"XDG_CONFIG_HOME": str(folder), "TMPDIR": str(folder)},
            )
        try:
            self._monitor = self._connect(sandbox.MONITOR_PORT)
            self._read_to_prompt()
            self.command(f'include "{_HERE / "peripherals.cs"}"')
        except BaseException:
            self.close()
            raise

    def boot(self, image: Path, board: BoardType) -> RenodePort:
        """Power up a new board with this .bin file in its flash."""
        uart_port = sandbox.UART_PORT + len(self._connections)
        for earlier_uart in self._connections[1:]:
            earlier_uart.close()
        note_reset = (
            f"if value & {_SYSTEM_RESET} == {_SYSTEM_RESET}: machine['sysbus.rcc'].NoteSoftwareReset()"
        )
        self.command(
            "Clear",
            'mach create "board"',
            f'machine LoadPlatformDescription "{_HERE / "stm32l496.repl"}"',
            f'sysbus SetHookBeforePeripheralWrite nvic "{note_reset}" <{_AIRCR_OFFSET:#x} 4>',
            f'sysbus LoadBinary "{image}" {FLASH_ADDRESS:#x}',
            "cpu VectorTableOffset 0",
            f'emulation CreateServerSocketTerminal {uart_port} "console" false',
            f"connector Connect {board.uart.lower()} console",
        )
        port = RenodePort(self._connect(uart_port))
        self.run_for(0.1)
        return port

    def run_for(self, seconds: float, then_go_on: bool = True) -> None:
        """Let this much of the board's time pass as quickly as it can, then go on in real time."""
        self.command(
            "pause",
            "emulation SetGlobalAdvanceImmediately true",
            f'emulation RunFor "{seconds}"',
            "emulation SetGlobalAdvanceImmediately false",
            *["start"] * then_go_on,
        )

    def command(self, *lines: str) -> str:
        """Give the monitor some commands, and return what the last one printed."""
        output = ""
        for line in lines:
            self._monitor.sendall(line.encode() + b"\n")
            output = self._read_to_prompt().partition("\n")[2].strip()
            if _COMPLAINT.search(output):
                raise EarmarkError(f"Renode refused `{line}`: {output}")
        return output

    def close(self) -> None:
        for connection in (*self._connections, self._sandbox):
            connection.close()
        self.process.wait(_PATIENCE_S)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self, port: int) -> socket.socket:
        try:
            self._sandbox.sendall(port.to_bytes(2, "little"))
            (descriptor,) = socket.recv_fds(self._sandbox, 2, 1)[1]
        except (OSError, ValueError) as error:
            raise EarmarkError(
                f"Renode did not start: {self.log.read_text(errors='replace').strip()}",
                "it needs Linux, with user namespaces allowed.",
            ) from error
        connection = socket.socket(fileno=descriptor)
        connection.settimeout(_PATIENCE_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._connections.append(connection)
        return connection

    def _read_to_prompt(self) -> str:
        text = b""
        while not (prompt := _PROMPT.search(text)):
            if not (more := self._monitor.recv(4096)):
                raise EarmarkError(f"Renode ended early; see {self.log}.")
            text += more
        return text[: prompt.start()].decode(errors="replace")
