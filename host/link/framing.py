"""Packets as bytes on the wire: a header, a payload and a CRC-32, COBS-encoded between zeros."""

import ctypes
import zlib
from typing import NamedTuple

from host.link.protocol import MAX_PAYLOAD, VERSION, Header

HEADER_BYTES = ctypes.sizeof(Header)
CRC_BYTES = 4
_LONGEST_RUN = 254
_LONGEST_KEPT = 2 * MAX_PAYLOAD  # of a run with no zero, which by then cannot be a packet


class Packet(NamedTuple):
    message: int
    sequence: int
    payload: bytes = b""
    version: int = VERSION


def encode(packet: Packet) -> bytes:
    """The leading zero ends whatever noise came before."""
    body = bytes(Header(packet.version, packet.message, packet.sequence)) + packet.payload
    return b"\0" + _stuff(body + _checksum(body)) + b"\0"


class Decoder:
    """Finds packets in a byte stream, however it is cut up."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> list[Packet | None]:
        """The packets that `data` completes, with None for each damaged one."""
        *finished, rest = (self._unfinished + data).split(b"\0")
        self._unfinished = rest[:_LONGEST_KEPT]
        return [_decode(encoded) for encoded in finished if encoded]


def _decode(encoded: bytes) -> Packet | None:
    decoded = _unstuff(encoded)
    body, crc = decoded[:-CRC_BYTES], decoded[-CRC_BYTES:]
    if len(body) < HEADER_BYTES or crc != _checksum(body):
        return None
    header = Header.from_buffer_copy(body)
    return Packet(header.message, header.sequence, body[HEADER_BYTES:], header.version)


def _stuff(body: bytes) -> bytes:
    """COBS, a run of bytes at a time. The cobs package takes each byte in turn, which is slow."""
    stuffed = bytearray()
    runs = body.split(b"\0")
    for run in runs:
        while len(run) >= _LONGEST_RUN:
            stuffed.append(_LONGEST_RUN + 1)
            stuffed += run[:_LONGEST_RUN]
            run = run[_LONGEST_RUN:]
        stuffed.append(len(run) + 1)
        stuffed += run
    return bytes(stuffed[:-1] if runs[-1] and not run else stuffed)  # a last run that is full ends it


def _unstuff(encoded: bytes) -> bytes:
    """Each code says how far the next is, and is a zero unless a full run came before. Empty if damaged."""
    body, at, end = bytearray(encoded), 0, len(encoded)
    dropped = [0]
    while at < end:
        body[at], code = 0, encoded[at]
        at += code
        if code > _LONGEST_RUN and at < end:
            dropped.append(at)
    for place in reversed(dropped):
        del body[place]
    return bytes(body) if at == end else b""


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(CRC_BYTES, "little")
