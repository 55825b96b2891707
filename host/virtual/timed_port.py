"""A virtual board on which work takes time: its estimated cycles drive the clock, and bytes take their turn.

The emulator cannot be stopped until the core sleeps, so the chip's clock runs ahead of the host's. Bytes
carry the time at which they arrive, and the host gets none sooner. The chip gets those of the host only
when it sleeps, which is later than a real one would, so what keeps up here has a margin.
"""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from host.build.firmware import Image
from host.link.port import BITS_PER_BYTE
from host.link.serial_port import SerialPort
from host.virtual.port import USB_FRAME_S, USB_PACKET_BYTES, VirtualPort
from host.virtual.uart import Wire, as_received

MARGIN = 1.25
"""How many times the estimated cycles a board must be able to bear."""


class _Piece(NamedTuple):
    arrives_at: float
    baud: float
    data: bytes


class _Line:
    """One direction of the cable."""

    def __init__(self) -> None:
        self.pieces: deque[_Piece] = deque()
        self.free_at = 0.0

    def send(self, data: bytes, baud: float, now: float, piece_bytes: int) -> None:
        for first in range(0, len(data), piece_bytes):
            piece = data[first : first + piece_bytes]
            self.free_at = max(self.free_at, now) + len(piece) * BITS_PER_BYTE / baud
            self.pieces.append(_Piece(self.free_at + USB_FRAME_S, baud, piece))

    def next_arrival(self, latest: float) -> float:
        return min(latest, self.pieces[0].arrives_at) if self.pieces else latest


class _TimedWire(Wire):
    def __init__(self, now: Callable[[], float], pass_time: Callable[[float], None]) -> None:
        super().__init__()
        self.line, self._now, self._pass_time = _Line(), now, pass_time

    def carry(self, data: bytes, chip_baud: float) -> None:
        self.line.send(data, chip_baud, self._now(), USB_PACKET_BYTES)

    def wait_until_sent(self) -> None:
        self._pass_time(max(0.0, self.line.free_at - self._now()))


class TimedPort(VirtualPort):
    payload_bytes, poll_s = SerialPort.payload_bytes, SerialPort.poll_s

    def __init__(self, image: Image, slowdown: float = MARGIN, store_file: Path | None = None) -> None:
        """Every estimated cycle counts as `slowdown` of them."""
        wire = _TimedWire(lambda: self.chip.seconds, lambda seconds: self.chip.pass_time(seconds))
        super().__init__(image, True, store_file, wire)
        self.chip.cycle_s = slowdown / image.board.chip.clock_hz
        self._upward, self._downward, self._now = _Line(), wire.line, self.chip.seconds

    def write(self, data: bytes) -> None:
        self._upward.send(data, self.baud, self._now, len(data))

    def read(self, timeout_s: float) -> bytes:
        chip, upward, downward = self.chip, self._upward, self._downward
        until = self._now + timeout_s
        while chip.seconds < (horizon := downward.next_arrival(until)):
            while upward.pieces and upward.pieces[0].arrives_at <= chip.seconds:
                piece = upward.pieces.popleft()
                chip.console.receive(piece.data, round(piece.baud))
            chip.sleep_once(upward.next_arrival(horizon))
        self._now = max(self._now, horizon)
        self._save_store()
        if not downward.pieces or downward.pieces[0].arrives_at > self._now:
            return b""
        piece = downward.pieces.popleft()
        return as_received(piece.data, piece.baud, self.baud)

    def now(self) -> float:
        return self._now
