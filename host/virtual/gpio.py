"""A port of sixteen pins."""

from collections.abc import Callable
from typing import ClassVar

from host.targets.boards import Pin
from host.virtual.clocks import Power, Rcc
from host.virtual.peripheral import Peripheral, bit, bits, stop

PORTS = "ABCDEFGHI"
INPUT, OUTPUT, ALTERNATE = 0, 1, 2
PULL_DOWN = 2


class Gpio(Peripheral):
    REGISTERS: ClassVar = {
        0x00: "MODER",
        0x04: "OTYPER",
        0x08: "OSPEEDR",
        0x0C: "PUPDR",
        0x10: "IDR",
        0x14: "ODR",
        0x18: "BSRR",
        0x20: "AFRL",
        0x24: "AFRH",
    }
    RESET_VALUES: ClassVar = {"MODER": 0xFFFF_FFFF}

    def __init__(self, port: str, rcc: Rcc, power: Power, button: Pin, pressed: Callable[[], bool]) -> None:
        index = PORTS.index(port)
        super().__init__(f"GPIO{port}", 0x4800_0000 + 0x400 * index, rcc.gate("AHB2ENR", index))
        self._power, self._button, self._pressed = power, button, pressed

    def read_idr(self) -> int:
        """Only the button is wired to an input. Nothing but the chip pulls it down."""
        port, number = self._button
        if self.name[-1] != port or self._mode(number) != INPUT:
            return 0
        if bits(self.values["PUPDR"], 2 * number, 2) != PULL_DOWN:
            stop(f"{self._button} was read with no pull-down, so it floats")
        return self._pressed() << number

    def write_bsrr(self, value: int) -> None:
        self.values["ODR"] = self.values["ODR"] & ~(value >> 16) | value & 0xFFFF

    def output(self, number: int) -> bool | None:
        """The level that a pin drives, if it is an output."""
        return bit(self.values["ODR"], number) if self._mode(number) == OUTPUT else None

    def require_alternate(self, number: int, function: int, signal: str) -> None:
        pin = f"P{self.name[-1]}{number}"
        if self._mode(number) != ALTERNATE:
            stop(f"{signal} is wired to {pin}, which is not set to an alternate function")
        chosen = bits(self.values["AFRH"] << 32 | self.values["AFRL"], 4 * number, 4)
        if chosen != function:
            stop(f"{signal} needs alternate function {function} on {pin}, which has {chosen}")
        if self.name == "GPIOG" and number >= 2 and not self._power.vddio2_on:
            stop(f"{pin} has no power, because VDDIO2 was left off (PWR_CR2.IOSV)")

    def _mode(self, number: int) -> int:
        return bits(self.values["MODER"], 2 * number, 2)
