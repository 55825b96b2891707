"""A board behind a serial port or a pyserial URL, and how to find one."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from host.link.port import LinkLost, Port
from host.link.protocol import BASE_BAUD
from model.errors import EarmarkError

ST_VENDOR_ID = 0x0483
# The ST-LINK/V2-1 on both boards, with and without its drive; then the ST-LINK/V3 probes.
ST_LINK_IDS = frozenset({0x374A, 0x374B, 0x3752, 0x374E, 0x374F, 0x3753, 0x3754})
BURST_BYTES = 256
"""An ST-LINK can stall when it is given much more than this ahead of the wire."""
_POLL_S = 0.02
_WRITE_TIMEOUT_S = 2.0

if sys.platform == "win32":
    _PORT_ERRORS: tuple[type[Exception], ...] = (OSError,)
else:
    import termios

    _PORT_ERRORS = (OSError, termios.error)


def find_st_links() -> list[ListPortInfo]:
    return sorted(
        port for port in list_ports.comports() if port.vid == ST_VENDOR_ID and port.pid in ST_LINK_IDS
    )


def find_st_link() -> ListPortInfo | None:
    """The only ST-LINK that is plugged in, if any is."""
    found = find_st_links()
    if len(found) > 1:
        names = ", ".join(port.device for port in found)
        raise EarmarkError(f"Several boards are plugged in: {names}.", "choose one with --port.")
    return found[0] if found else None


def st_link_serial(device: str) -> str | None:
    """The serial number of the ST-LINK behind a port, which outlasts the port's name."""
    # macOS has two names for each port, and lists only the second.
    real = os.path.realpath(device.replace("/dev/tty.", "/dev/cu."))
    return next(
        (port.serial_number for port in find_st_links() if os.path.realpath(port.device) == real), None
    )


class SerialPort(Port):
    payload_bytes = 280  # one frame of 64 bands

    def __init__(self, name: str) -> None:
        self.name = name
        self._usb_serial = st_link_serial(name)
        self._wire_free_at = 0.0
        self._serial = _open(name)

    def write(self, data: bytes) -> None:
        """Paced, so that the ST-LINK never holds more than BURST_BYTES."""
        for first in range(0, len(data), BURST_BYTES):
            burst = data[first : first + BURST_BYTES]
            wait_s = self._wire_free_at - self.now() - self.wire_seconds(BURST_BYTES - len(burst))
            time.sleep(max(0.0, wait_s))
            with self._while_plugged():
                self._serial.write(burst)
            self._wire_free_at = max(self._wire_free_at, self.now()) + self.wire_seconds(len(burst))

    def read(self, timeout_s: float) -> bytes:
        # Changing pyserial's timeout sets the whole line up again, which can corrupt a byte on its way.
        deadline = self.now() + timeout_s
        with self._while_plugged():
            while not (data := self._serial.read(self._serial.in_waiting or 1)) and self.now() < deadline:
                pass
        return data

    def now(self) -> float:
        return time.perf_counter()  # on Windows, before Python 3.13, monotonic() moves in steps of 15.6 ms

    def set_baud(self, baud: int) -> None:
        if baud != self.baud:
            with self._while_plugged():
                self._serial.baudrate = baud
            self.baud = baud

    def reopen(self) -> None:
        """A board that is plugged in again may get another name."""
        self.close()
        same = (
            port.device
            for port in find_st_links()
            if self._usb_serial and port.serial_number == self._usb_serial
        )
        self.name = next(same, self.name)
        self._serial = _open(self.name)
        self.baud = BASE_BAUD

    def close(self) -> None:
        with suppress(*_PORT_ERRORS):
            self._serial.close()

    @contextmanager
    def _while_plugged(self) -> Iterator[None]:
        try:
            yield
        except (*_PORT_ERRORS, ValueError) as error:
            raise LinkLost(f"Lost the port {self.name}: {error}.", "check the USB cable.") from error


def _open(name: str) -> serial.Serial:
    try:
        return serial.serial_for_url(
            name, BASE_BAUD, timeout=_POLL_S, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
        )
    except (*_PORT_ERRORS, ValueError) as error:
        cause, hint = _explain(error)
        raise EarmarkError(f"Cannot open {name}: {cause}.", hint) from error


def _explain(error: Exception) -> tuple[str, str]:
    """On Windows pyserial keeps the cause only as text, and a busy port is one that denies access."""
    number = getattr(error, "errno", None)
    if number == errno.EACCES:
        return "permission denied", "add yourself to the dialout group (uucp on Arch), then log in again."
    if number in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in str(error):
        return "another program is using it", "close the serial monitor or the other Earmark command."
    hint = "plug the board in by its ST-LINK socket, or use --port virtual."
    if number == errno.ENOENT or "FileNotFoundError" in str(error):
        return "there is no such port", hint
    return str(error), hint
