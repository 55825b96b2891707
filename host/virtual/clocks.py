"""The reset and clock controller, and the power controller."""

from collections.abc import Callable
from typing import ClassVar

from host.targets.chips import MHZ, STM32L496
from host.virtual.peripheral import Gate, Peripheral, bit, bits, stop

MSI_HZ, HSI_HZ, MAX_HZ = 4 * MHZ, 16 * MHZ, STM32L496.clock_hz
HZ_PER_WAIT_STATE = 16 * MHZ

# Each oscillator's ready flag, by the bit that turns it on. Neither board has a fast crystal.
MSION, HSION, PLLON, PLLSAI2ON = 0, 8, 24, 28
READY_FLAGS = {MSION: 1, HSION: 10, PLLON: 25, PLLSAI2ON: 29}
SOURCE_MSI, SOURCE_HSI, SOURCE_PLL = 0, 1, 3
PLLREN, RMVF, IOSV = 24, 23, 9
PINRSTF, BORRSTF, SFTRSTF, IWDGRSTF = 26, 27, 28, 29


class Rcc(Peripheral):
    REGISTERS: ClassVar = {
        0x00: "CR",
        0x08: "CFGR",
        0x0C: "PLLCFGR",
        0x14: "PLLSAI2CFGR",
        0x48: "AHB1ENR",
        0x4C: "AHB2ENR",
        0x58: "APB1ENR1",
        0x5C: "APB1ENR2",
        0x60: "APB2ENR",
        0x88: "CCIPR",
        0x94: "CSR",
    }
    RESET_VALUES: ClassVar = {"CR": 0x63, "PLLCFGR": 0x1000, "AHB1ENR": 0x100, "APB1ENR1": 0x400}

    core_hz = MSI_HZ
    """The clock of the core and of both peripheral buses."""

    def __init__(self, wait_states: Callable[[], int]) -> None:
        super().__init__("RCC", 0x4002_1000)
        self._wait_states = wait_states

    def gate(self, register: str, position: int) -> Gate:
        return lambda: bit(self.values[register], position)

    def write_cr(self, value: int) -> None:
        for on, ready in READY_FLAGS.items():
            value = value & ~(1 << ready) | bit(value, on) << ready
        self.values["CR"] = value
        if bit(value, PLLON):
            self._pll_hz()

    def write_pllcfgr(self, value: int) -> None:
        if bit(self.values["CR"], PLLON):
            stop("the PLL was set up while it was running")
        self.values["PLLCFGR"] = value

    def write_cfgr(self, value: int) -> None:
        source = bits(value, 0, 2)
        if value >> 4:
            stop("a bus prescaler was set, and the virtual board has none")
        oscillator = {SOURCE_MSI: MSION, SOURCE_HSI: HSION, SOURCE_PLL: PLLON}.get(source)
        if oscillator is None or not bit(self.values["CR"], oscillator):
            stop("the system clock was switched to an oscillator that is not running")
        if source == SOURCE_PLL and not bit(self.values["PLLCFGR"], PLLREN):
            stop("the system clock was switched to the PLL, whose R output is off")
        self.core_hz = {SOURCE_MSI: MSI_HZ, SOURCE_HSI: HSI_HZ}.get(source) or self._pll_hz()
        self.values["CFGR"] = source | source << 2
        self.check_wait_states()

    def write_csr(self, value: int) -> None:
        if bit(value, RMVF):
            self.values["CSR"] = 0

    def check_wait_states(self) -> None:
        needed, actual = (self.core_hz - 1) // HZ_PER_WAIT_STATE, self._wait_states()
        if actual < needed:
            stop(f"flash has {actual} wait states, and needs {needed} at {self.core_hz / MHZ:g} MHz")

    def audio_hz(self) -> float:
        """SAI1's clock, which the DFSDM uses too."""
        settings = self.values["PLLSAI2CFGR"]
        if bits(self.values["CCIPR"], 22, 2) != 1 or not (
            bit(self.values["CR"], PLLSAI2ON) and bit(settings, 16)
        ):
            stop("the audio clock does not come from the P output of a running PLLSAI2")
        return self._vco_hz(settings) / (bits(settings, 27, 5) or (17 if bit(settings, 17) else 7))

    def _pll_hz(self) -> int:
        settings = self.values["PLLCFGR"]
        output_hz = self._vco_hz(settings) // (2 * bits(settings, 25, 2) + 2)
        if output_hz > MAX_HZ:
            stop(f"the PLL is out of range, at {output_hz / MHZ:g} MHz")
        return output_hz

    def _vco_hz(self, settings: int) -> int:
        """All the PLLs share the main one's source and first divider."""
        shared = self.values["PLLCFGR"]
        oscillator, source_hz = {1: (MSION, MSI_HZ), 2: (HSION, HSI_HZ)}.get(bits(shared, 0, 2), (None, 0))
        if oscillator is None or not bit(self.values["CR"], oscillator):
            stop("a PLL was started from an oscillator that is not running")
        input_hz = source_hz // (bits(shared, 4, 3) + 1)
        vco_hz = input_hz * bits(settings, 8, 7)
        if not (4 * MHZ <= input_hz <= 16 * MHZ and 64 * MHZ <= vco_hz <= 344 * MHZ):
            stop(
                f"a PLL is out of range, with {input_hz / MHZ:g} MHz going in and {vco_hz / MHZ:g} MHz inside"
            )
        return vco_hz


class Power(Peripheral):
    REGISTERS: ClassVar = {0x04: "CR2"}

    def __init__(self, rcc: Rcc) -> None:
        super().__init__("PWR", 0x4000_7000, rcc.gate("APB1ENR1", 28))

    @property
    def vddio2_on(self) -> bool:
        return bit(self.values["CR2"], IOSV)
