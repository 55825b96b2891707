"""The boards that Earmark supports, as their schematics wire them."""

from dataclasses import dataclass
from typing import NamedTuple

from host.targets.chips import STM32L496, ChipType
from model.errors import EarmarkError


class Pin(NamedTuple):
    port: str
    number: int

    def __str__(self) -> str:
        return f"P{self.port}{self.number}"


@dataclass(frozen=True)
class BoardType:
    name: str
    title: str
    drive_label: str
    """The name of the USB drive that its ST-LINK shows."""
    uart: str
    tx: Pin
    rx: Pin
    led: Pin
    led_active_high: bool
    has_microphone: bool
    button: Pin = Pin("C", 13)  # noqa: RUF009
    chip: ChipType = STM32L496


DISCOVERY = BoardType(
    "disco_l496ag",
    "32L496GDISCOVERY",
    "DIS_L496ZG",
    "USART2",
    Pin("A", 2),
    Pin("D", 6),
    Pin("B", 13),
    led_active_high=False,
    has_microphone=True,
)
NUCLEO = BoardType(
    "nucleo_l496zg",
    "NUCLEO-L496ZG",
    "NODE_L496ZG",
    "LPUART1",
    Pin("G", 7),
    Pin("G", 8),
    Pin("C", 7),
    led_active_high=True,
    has_microphone=False,
)
BOARDS = {board.name: board for board in (DISCOVERY, NUCLEO)}


def find_board_type(name: str) -> BoardType:
    if name not in BOARDS:
        raise EarmarkError(f"There is no board called {name}.", f"choose one of: {', '.join(BOARDS)}.")
    return BOARDS[name]
