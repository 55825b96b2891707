"""The firmware's own listener, built for this PC: a board's answers at many times its speed."""

import ctypes
import threading
from pathlib import Path

from host.build.firmware import build_for_pc
from host.device.stream import Stream
from host.link.link import Link
from host.link.messages import Decision
from host.link.port import Port
from model.bundle import Bundle, DetectorSettings
from model.frontend import Frames

# The library's state is static, and every Listener of one bundle loads the same copy of it.
_one_at_a_time = threading.Lock()


class PcPort(Port):
    """The UART of firmware/boards/pc."""

    name = "pc"

    def __init__(self, library: Path) -> None:
        self._library = ctypes.CDLL(str(library))
        self._library.pc_reset()
        self._replies = ctypes.create_string_buffer(1 << 16)
        self._unread = b""
        self._milliseconds = 0

    def write(self, data: bytes) -> None:
        self._exchange(0, data)

    def read(self, timeout_s: float) -> bytes:
        if not self._unread:
            self._exchange(int(timeout_s * 1000) + 1, b"")
        data, self._unread = self._unread, b""
        return data

    def now(self) -> float:
        return self._milliseconds / 1000

    def _exchange(self, elapsed_ms: int, data: bytes) -> None:
        self._milliseconds += elapsed_ms
        count = self._library.pc_exchange(elapsed_ms, data, len(data), self._replies, len(self._replies))
        self._unread += ctypes.string_at(self._replies, count)


class Listener:
    def __init__(self, bundle: Bundle) -> None:
        self._settings = bundle.settings
        with _one_at_a_time:
            self._link = Link(PcPort(build_for_pc(bundle)))

    def hear(self, frames: Frames, detector: DetectorSettings | None = None) -> list[Decision]:
        """Every decision on one whole recording. `detector` replaces the bundle's settings."""
        with _one_at_a_time:
            self._link.hello()
            stream = Stream(self._link, self._settings, detector)
            return stream.hear(frames) + stream.finish()
