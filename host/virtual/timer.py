"""TIM2, as a counter that runs freely and is compared with one value."""

import math
from typing import ClassVar

from host.virtual.clocks import Rcc
from host.virtual.peripheral import Peripheral, bit

CEN = UG = 0
CC1 = 1
_COUNTS = 1 << 32
_SLIGHTLY = 1e-6  # of a count, so that rounding cannot leave a sleep just short of its end


class Timer(Peripheral):
    REGISTERS: ClassVar = {
        0x00: "CR1",
        0x0C: "DIER",
        0x10: "SR",
        0x14: "EGR",
        0x24: "CNT",
        0x28: "PSC",
        0x34: "CCR1",
    }
    irq = 28

    _count = 0.0
    _divider = 1

    def __init__(self, rcc: Rcc) -> None:
        super().__init__("TIM2", 0x4000_0000, rcc.gate("APB1ENR1", 0))
        self._rcc = rcc

    @property
    def interrupting(self) -> bool:
        return bit(self.values["SR"] & self.values["DIER"], CC1)

    @property
    def until_interrupt_s(self) -> float:
        if not (bit(self.values["CR1"], CEN) and bit(self.values["DIER"], CC1)):
            return math.inf
        return (self._until_match + _SLIGHTLY) * self._divider / self._rcc.core_hz

    def read_cnt(self) -> int:
        return int(self._count)

    def write_cnt(self, value: int) -> None:
        self._count = value

    def write_egr(self, value: int) -> None:
        """The prescaler takes a new value only at an update."""
        if bit(value, UG):
            self._count, self._divider = 0, (self.values["PSC"] & 0xFFFF) + 1

    def write_sr(self, value: int) -> None:
        self.values["SR"] &= value

    def pass_time(self, seconds: float) -> None:
        if bit(self.values["CR1"], CEN):
            counts = seconds * self._rcc.core_hz / self._divider
            self.values["SR"] |= (counts >= self._until_match) << CC1
            self._count = (self._count + counts) % _COUNTS

    @property
    def _until_match(self) -> float:
        return (self.values["CCR1"] - self._count) % _COUNTS or _COUNTS
