"""The Discovery's left microphone, and the sigma-delta filter that reads it."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from host.link.protocol import MICROPHONE_GAIN, MICROPHONE_HZ
from host.targets.boards import Pin
from host.virtual import sinc
from host.virtual.clocks import Rcc
from host.virtual.dma import Dma, Request
from host.virtual.gpio import Gpio
from host.virtual.peripheral import Peripheral, bit, bits, stop

POWER, CLOCK, DATA, ALTERNATE_FUNCTION = Pin("H", 1), Pin("C", 2), Pin("C", 7), 6
CHANNEL, REQUEST = 3, Request("DMA1", 4, 0)
LOWEST_CLOCK_HZ, HIGHEST_CLOCK_HZ = 1_000_000, 3_250_000
OFFSET = 0.03
"""Of full scale. A real microphone has one too."""
CHEN, CKOUTSRC, DFSDMEN = 7, 30, 31
DFEN, RSWSTART, RCONT, RDMAEN, FAST = 0, 17, 18, 21, 29
RDATAR = 0x11C


class Room:
    """What the microphone hears: some blocks of samples, at their level after the gain, and then silence."""

    def __init__(self, blocks: Iterable[NDArray[np.float32]] = (), factor: int = 1) -> None:
        """The blocks' rate is `factor` times the microphone's."""
        self._blocks, self._factor = iter(blocks), factor
        self._unheard: NDArray[np.float32] = np.zeros(sinc.REACH * factor, np.float32)
        self.fallen_silent = False

    def take(self, count: int, order: int) -> NDArray[np.float32]:
        """The next samples, through a sinc filter of this order."""
        needed = (count + 2 * sinc.REACH) * self._factor
        while len(self._unheard) < needed:
            block = next(self._blocks, None)
            self.fallen_silent = block is None
            more = np.zeros(needed - len(self._unheard), np.float32) if block is None else block
            self._unheard = np.concatenate([self._unheard, more])
        taken, self._unheard = self._unheard[:needed], self._unheard[count * self._factor :]
        return sinc.decimate(taken, self._factor, order)


class Dfsdm(Peripheral):
    REGISTERS: ClassVar = {0x00: "CH0CFGR1", 0x60: "CH3CFGR1", 0x100: "FLT0CR1", 0x114: "FLT0FCR"}

    irq = 14
    """That of its DMA channel."""

    _rate_hz = 0.0
    _owed = 0.0

    def __init__(
        self,
        rcc: Rcc,
        gpios: Mapping[str, Gpio],
        dmas: Mapping[str, Dma],
        room: Callable[[], Room],
        wired: bool,
    ) -> None:
        """`wired` says whether the board has a microphone."""
        super().__init__("DFSDM1", 0x4001_6000, rcc.gate("APB2ENR", 24))
        self._rcc, self._gpios, self._dmas, self._room, self._wired = rcc, gpios, dmas, room, wired

    def write_ch0cfgr1(self, value: int) -> None:
        self._write_guarded("CH0CFGR1", value, DFSDMEN)

    def write_ch3cfgr1(self, value: int) -> None:
        self._write_guarded("CH3CFGR1", value, CHEN)

    def write_flt0fcr(self, value: int) -> None:
        if bit(self.values["FLT0CR1"], DFEN):
            stop("DFSDM1_FLT0FCR was written while the filter was enabled")
        self.values["FLT0FCR"] = value

    def write_flt0cr1(self, value: int) -> None:
        starting = bit(value, RSWSTART) and bit(self.values["FLT0CR1"], DFEN)
        self._write_guarded("FLT0CR1", value & ~(1 << RSWSTART), DFEN)
        if starting:
            self._rate_hz = self._check_set_up()
        elif not bit(value, DFEN):
            self._rate_hz = 0

    @property
    def interrupting(self) -> bool:
        return self._dmas[REQUEST.controller].interrupting(REQUEST.channel)

    @property
    def until_interrupt_s(self) -> float:
        if not self._rate_hz:
            return math.inf
        samples = self._dmas[REQUEST.controller].items_until_flag(REQUEST.channel)
        return (samples + 0.5 - self._owed) / self._rate_hz if samples else math.inf

    def pass_time(self, seconds: float) -> None:
        self._owed += seconds * self._rate_hz
        if count := int(self._owed):
            self._owed -= count
            heard = self._room().take(count, self._order)
            samples = np.clip(heard / MICROPHONE_GAIN + OFFSET, -1, 1) * self._full_scale
            words = np.round(samples).astype("<i4") << 8 | CHANNEL
            dma = self._dmas[REQUEST.controller]
            dma.to_memory(REQUEST, self.address + RDATAR, words.tobytes(), "DFSDM1_FLT0", item_bytes=4)

    @property
    def _oversampling(self) -> int:
        return bits(self.values["FLT0FCR"], 16, 10) + 1

    @property
    def _order(self) -> int:
        return bits(self.values["FLT0FCR"], 29, 3)

    @property
    def _full_scale(self) -> int:
        return int(self._oversampling**self._order)

    def _write_guarded(self, register: str, value: int, enable: int) -> None:
        if bit(self.values[register], enable) and (value ^ self.values[register]) & ~(1 << enable):
            stop(f"DFSDM1_{register} was changed while its enable bit was set")
        self.values[register] = value

    def _check_set_up(self) -> float:
        """The sample rate, if sound can reach the filter."""
        gpios = self._gpios
        output, channel, control = (self.values[name] for name in ("CH0CFGR1", "CH3CFGR1", "FLT0CR1"))
        if not self._wired:
            stop("DFSDM1 was started, but this board has no microphone")
        if not gpios[POWER.port].output(POWER.number):
            stop(f"the microphone has no power, because {POWER} is not high")
        for pin, signal in ((CLOCK, "DFSDM1_CKOUT"), (DATA, "DFSDM1_DATIN3")):
            gpios[pin.port].require_alternate(pin.number, ALTERNATE_FUNCTION, signal)
        if not (bit(output, DFSDMEN) and bit(channel, CHEN) and bits(channel, 0, 4) == 0b0100):
            stop("DFSDM1 channel 3 is not reading rising edges of the internal clock")
        if bits(control, 24, 3) != CHANNEL or not all(bit(control, flag) for flag in (RCONT, RDMAEN, FAST)):
            stop("DFSDM1 filter 0 is not converting channel 3 without a pause, by DMA")
        source_hz = self._rcc.audio_hz() if bit(output, CKOUTSRC) else self._rcc.core_hz
        clock_hz = source_hz / (bits(output, 16, 8) + 1)
        rate_hz = clock_hz / self._oversampling
        if not LOWEST_CLOCK_HZ <= clock_hz <= HIGHEST_CLOCK_HZ or abs(rate_hz / MICROPHONE_HZ - 1) > 0.01:
            stop(f"the microphone is clocked at {clock_hz:.0f} Hz, and sampled at {rate_hz:.0f} Hz")
        if self._full_scale >= 1 << 23:
            stop("the DFSDM's filter overflows its 24 bits")
        return rate_hz
