"""The core's own registers, and the watchdog."""

from collections.abc import Callable
from typing import ClassVar

from host.virtual.clocks import SFTRSTF, Rcc
from host.virtual.peripheral import Peripheral, bit, bits, stop

SYSTEM_RESET = 0x05FA_0004
TRCENA = 24
LSI_HZ = 32_000
KEY_RELOAD, KEY_START, KEY_UNLOCK = 0xAAAA, 0xCCCC, 0x5555


class Core(Peripheral):
    """SysTick, the system control block and the debug unit, by their offset from 0xE0000000."""

    REGISTERS: ClassVar = {
        0x01000: "DWT_CTRL",
        0x01004: "DWT_CYCCNT",
        0x0E010: "SYSTICK_CTRL",
        0x0E014: "SYSTICK_LOAD",
        0x0E018: "SYSTICK_VAL",
        0x0ED08: "VTOR",
        0x0ED0C: "AIRCR",
        0x0ED88: "CPACR",
        0x0EDFC: "DEMCR",
        0x42008: "DBGMCU_APB1FZR1",
    }

    def __init__(self, rcc: Rcc, cycles: Callable[[], int], request_reset: Callable[[int], None]) -> None:
        super().__init__("core", 0xE000_0000)
        self._rcc, self._cycles, self._request_reset = rcc, cycles, request_reset

    @property
    def tick_hz(self) -> float:
        """How often SysTick interrupts; 0 if it does not."""
        control = self.values["SYSTICK_CTRL"]
        if bits(control, 0, 2) != 3:
            return 0
        return self._rcc.core_hz / (1 if bit(control, 2) else 8) / (self.values["SYSTICK_LOAD"] + 1)

    @property
    def fpu_on(self) -> bool:
        return bits(self.values["CPACR"], 20, 4) == 15

    def read_dwt_cyccnt(self) -> int:
        counting = bit(self.values["DEMCR"], TRCENA) and bit(self.values["DWT_CTRL"], 0)
        return self._cycles() & 0xFFFF_FFFF if counting else 0

    def write_aircr(self, value: int) -> None:
        if value == SYSTEM_RESET:
            self._request_reset(SFTRSTF)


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
