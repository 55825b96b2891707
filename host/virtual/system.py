"""The core's own registers, and the watchdog."""

from collections.abc import Callable
from typing import ClassVar

from host.virtual.clocks import SFTRSTF
from host.virtual.peripheral import Peripheral, bit, bits, stop

SYSTEM_RESET = 0x05FA_0004
TRCENA = 24
LSI_HZ = 32_000
KEY_RELOAD, KEY_START, KEY_UNLOCK = 0xAAAA, 0xCCCC, 0x5555


class Core(Peripheral):
    """The system control block and the debug unit, by their offset from 0xE0000000."""

    REGISTERS: ClassVar = {
        0x01000: "DWT_CTRL",
        0x01004: "DWT_CYCCNT",
        0x0ED08: "VTOR",
        0x0ED0C: "AIRCR",
        0x0ED88: "CPACR",
        0x0EDFC: "DEMCR",
        0x42008: "DBGMCU_APB1FZR1",
    }

    def __init__(self, cycles: Callable[[], int], request_reset: Callable[[int], None]) -> None:
        super().__init__("core", 0xE000_0000)
        self._cycles, self._request_reset = cycles, request_reset

    @property
    def fpu_on(self) -> bool:
        return bits(self.values["CPACR"], 20, 4) == 15

    def read_dwt_cyccnt(self) -> int:
        counting = bit(self.values["DEMCR"], TRCENA) and bit(self.values["DWT_CTRL"], 0)
        return self._cycles() & 0xFFFF_FFFF if counting else 0

    def write_aircr(self, value: int) -> None:
        if value == SYSTEM_RESET:
            self._request_reset(SFTRSTF)


class Nvic(Peripheral):
    """Only which interrupts are enabled. One is pending for as long as its peripheral's flag is up."""

    REGISTERS: ClassVar = {
        offset + 4 * index: f"{row}{index}"
        for row, offset in (("ISER", 0), ("ICER", 0x80), ("ICPR", 0x180))
        for index in range(3)
    }

    enabled = 0
    """A bit for each interrupt."""

    def __init__(self) -> None:
        super().__init__("NVIC", 0xE000_E100)

    def write(self, register: str, value: int) -> None:
        row, marked = register[:-1], value << 32 * int(register[-1])
        if row == "ISER":
            self.enabled |= marked
        elif row == "ICER":
            self.enabled &= ~marked


class Watchdog(Peripheral):
    REGISTERS: ClassVar = {0x00: "KR", 0x04: "PR", 0x08: "RLR", 0x0C: "SR"}
    RESET_VALUES: ClassVar = {"RLR": 0xFFF}

    running = False
    _fed_at = 0.0

    def __init__(self, seconds: Callable[[], float]) -> None:
        super().__init__("IWDG", 0x4000_3000)
        self._seconds = seconds

    @property
    def expired(self) -> bool:
        timeout_s = (4 << min(6, self.values["PR"])) * (self.values["RLR"] + 1) / LSI_HZ
        return self.running and self._seconds() - self._fed_at > timeout_s

    def write(self, register: str, value: int) -> None:
        if register != "KR" and self.values["KR"] != KEY_UNLOCK:
            stop(f"IWDG_{register} was written while it was protected")
        self.values[register] = value
        if register == "KR" and value in (KEY_START, KEY_RELOAD):
            self.running |= value == KEY_START
            self._fed_at = self._seconds()


class UniqueId(Peripheral):
    REGISTERS: ClassVar = {0: "UID0", 4: "UID1", 8: "UID2"}
    RESET_VALUES: ClassVar = {
        "UID0": int.from_bytes(b"virt", "little"),
        "UID1": int.from_bytes(b"ual", "little"),
    }
