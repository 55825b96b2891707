"""What the models of all peripherals share."""

from collections.abc import Callable
from typing import ClassVar, NoReturn

from model.errors import EarmarkError

Gate = Callable[[], bool]
"""Whether a peripheral's clock is on."""


class SiliconFault(EarmarkError):
    """The firmware did something that would fail on a real chip."""


def stop(cause: str) -> NoReturn:
    raise SiliconFault(f"The virtual board stopped: {cause}.", "this would fail on a real board too.")


def bit(value: int, position: int) -> bool:
    return bool(value >> position & 1)


def bits(value: int, position: int, width: int) -> int:
    return value >> position & (1 << width) - 1


class Peripheral:
    """Registers that keep what is written. A `read_NAME` or `write_NAME` method gives one a behaviour."""

    REGISTERS: ClassVar[dict[int, str]]
    """Names by offset. Any other offset stops the board."""
    RESET_VALUES: ClassVar[dict[str, int]] = {}

    def __init__(self, name: str, address: int, gate: Gate = lambda: True) -> None:
        self.name, self.address, self._gate = name, address, gate
        self.values = dict.fromkeys(self.REGISTERS.values(), 0) | self.RESET_VALUES

    @property
    def clocked(self) -> bool:
        return self._gate()

    def require_clock(self) -> None:
        if not self.clocked:
            stop(f"{self.name} was used with its clock off")

    def read(self, register: str) -> int:
        self.require_clock()
        behaviour = getattr(self, f"read_{register.lower()}", None)
        return behaviour() if behaviour else self.values[register]

    def write(self, register: str, value: int) -> None:
        self.require_clock()
        if behaviour := getattr(self, f"write_{register.lower()}", None):
            behaviour(value)
        else:
            self.values[register] = value
