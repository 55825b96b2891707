"""A DMA controller, whose transfers take no time."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

from host.virtual.clocks import Rcc
from host.virtual.peripheral import Peripheral, bit, bits, stop

CHANNELS = range(1, 8)
EN, DIR, CIRC, MINC, PSIZE, MSIZE = 0, 4, 5, 7, 8, 10
FULL, HALF = 1 << 1, 1 << 2  # as a channel's flags, and as their enables
_CHANNEL_REGISTERS = ("CCR", "CNDTR", "CPAR", "CMAR")


class Request(NamedTuple):
    """Where a peripheral's DMA request is wired."""

    controller: str
    channel: int
    number: int


class Dma(Peripheral):
    REGISTERS: ClassVar = {0x00: "ISR", 0x04: "IFCR", 0xA8: "CSELR"} | {
        0x08 + 20 * (channel - 1) + 4 * index: f"{register}{channel}"
        for channel in CHANNELS
        for index, register in enumerate(_CHANNEL_REGISTERS)
    }

    def __init__(
        self,
        index: int,
        rcc: Rcc,
        read_memory: Callable[[int, int], bytes],
        write_ram: Callable[[int, bytes], None],
        on_enabled: Callable[[], None],
    ) -> None:
        super().__init__(f"DMA{index + 1}", 0x4002_0000 + 0x400 * index, rcc.gate("AHB1ENR", index))
        self._read_memory, self._write_ram, self._on_enabled = read_memory, write_ram, on_enabled

    def write(self, register: str, value: int) -> None:
        if register in ("CSELR", "IFCR"):
            super().write(register, value)
            return
        kind, channel = register[:-1], int(register[-1])
        was_enabled = self._enabled(channel)
        if was_enabled and kind != "CCR":
            stop(f"{self.name}_{register} was written while its channel was enabled")
        super().write(register, value & 0xFFFF if kind == "CNDTR" else value)
        if self._enabled(channel) and not was_enabled:
            self.values[f"length{channel}"] = self.values[f"CNDTR{channel}"]
            self._on_enabled()

    def write_ifcr(self, value: int) -> None:
        """The lowest of a channel's four bits clears them all."""
        self.values["ISR"] &= ~(value | (value & 0x111_1111) * 0xF)

    def interrupting(self, channel: int) -> bool:
        return bool(
            bits(self.values["ISR"], 4 * (channel - 1), 4) & self.values[f"CCR{channel}"] & (FULL | HALF)
        )

    def items_until_flag(self, channel: int) -> int:
        half, left = self.values[f"length{channel}"] // 2, self.values[f"CNDTR{channel}"]
        return left - half if left > half else left

    def to_memory(self, request: Request, source: int, data: bytes, signal: str, item_bytes: int = 1) -> None:
        """Store what a peripheral received. What comes after a buffer that is not circular is lost."""
        channel = request.channel
        self._check(request, source, signal, False, item_bytes)
        length, left = self.values[f"length{channel}"], self.values[f"CNDTR{channel}"]
        while data and left:
            moved, data = data[: left * item_bytes], data[left * item_bytes :]
            self._write_ram(self.values[f"CMAR{channel}"] + (length - left) * item_bytes, moved)
            before, left = left, left - len(moved) // item_bytes
            flags = HALF * (before > length // 2 >= left) | FULL * (not left)
            self.values["ISR"] |= flags << 4 * (channel - 1)
            if not left and bit(self.values[f"CCR{channel}"], CIRC):
                left = length
        self.values[f"CNDTR{channel}"] = left

    def from_memory(self, request: Request, target: int, signal: str) -> bytes:
        """All that any channel has waiting for a peripheral's register."""
        waiting = [
            channel
            for channel in CHANNELS
            if self.values[f"CPAR{channel}"] == target
            and self._enabled(channel)
            and self.values[f"CNDTR{channel}"]
        ]
        if not waiting:
            return b""
        self._check(request, target, signal, True, 1)
        count, self.values[f"CNDTR{request.channel}"] = self.values[f"CNDTR{request.channel}"], 0
        return bytes(self._read_memory(self.values[f"CMAR{request.channel}"], count))

    def _enabled(self, channel: int) -> bool:
        return bit(self.values[f"CCR{channel}"], EN)

    def _check(
        self, request: Request, register: int, signal: str, to_peripheral: bool, item_bytes: int
    ) -> None:
        channel = request.channel
        where = f"{signal} is wired to {request.controller} channel {channel}"
        if self.name != request.controller or not self.clocked or not self._enabled(channel):
            stop(f"{where}, which is not running")
        selected = bits(self.values["CSELR"], 4 * (channel - 1), 4)
        if selected != request.number:
            stop(f"{where} as request {request.number}, but request {selected} is selected")
        control = self.values[f"CCR{channel}"]
        if self.values[f"CPAR{channel}"] != register or bit(control, DIR) != to_peripheral:
            stop(f"{where}, which is set up for another register or direction")
        sizes = {1 << bits(control, field, 2) for field in (PSIZE, MSIZE)}
        if sizes != {item_bytes} or not bit(control, MINC):
            stop(f"{where}, which is not set up to move a run of {8 * item_bytes}-bit values")
