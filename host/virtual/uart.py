"""A UART, and the wire between it and the ST-LINK."""

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from host.link.protocol import BASE_BAUD, FAST_BAUDS
from host.targets.boards import BoardType
from host.virtual.clocks import Rcc
from host.virtual.dma import Dma, Request
from host.virtual.gpio import Gpio
from host.virtual.peripheral import Peripheral, bit, stop

UE, RE, TE, DMAR, DMAT, CMIE, CMCF = 0, 2, 3, 6, 7, 14, 17
RDR, TDR = 0x24, 0x28
READY_TO_SEND = 1 << 6 | 1 << 7  # TC and TXE
NOT_8N1 = 1 << 10 | 1 << 12 | 1 << 15 | 1 << 28  # PCE, M0, OVER8 and M1
TOLERANCE = 0.02
"""A receiver bears about 3%, of which the internal oscillator may take 1%."""


@dataclass(frozen=True)
class UartType:
    address: int
    clock: tuple[str, int]
    alternate_function: int
    rx_request: Request
    tx_request: Request
    divider_scale: int
    irq: int


UARTS = {
    "USART2": UartType(0x4000_4400, ("APB1ENR1", 17), 7, Request("DMA1", 6, 2), Request("DMA1", 7, 2), 1, 38),
    "LPUART1": UartType(
        0x4000_8000, ("APB1ENR2", 0), 8, Request("DMA2", 7, 4), Request("DMA2", 6, 4), 256, 70
    ),
}


class Wire:
    """The host's side of the serial line, which outlasts a reset of the chip."""

    def __init__(self) -> None:
        self.baud = BASE_BAUD
        self.to_host = bytearray()

    def carry(self, data: bytes, chip_baud: float) -> None:
        """Bytes from the chip."""
        self.to_host += as_received(data, chip_baud, self.baud)

    def wait_until_sent(self) -> None:
        """They take no time here."""


def agree(baud: float, other: float) -> bool:
    return abs(baud / other - 1) <= TOLERANCE


def as_received(data: bytes, chip_baud: float, host_baud: int) -> bytes:
    if agree(chip_baud, host_baud):
        return data
    if host_baud not in (BASE_BAUD, *FAST_BAUDS):
        stop(f"baud mismatch: the UART runs at {chip_baud:.0f}, and the host at {host_baud}")
    return random.Random(data).randbytes(len(data))


class Uart(Peripheral):
    REGISTERS: ClassVar = {0x00: "CR1", 0x08: "CR3", 0x0C: "BRR", 0x1C: "ISR", 0x20: "ICR", TDR: "TDR"}

    until_interrupt_s = math.inf
    _matched = False

    def __init__(
        self,
        name: str,
        board: BoardType,
        wire: Wire,
        rcc: Rcc,
        gpios: Mapping[str, Gpio],
        dmas: Mapping[str, Dma],
    ) -> None:
        self._type = UARTS[name]
        self.irq, self._has_started = self._type.irq, False
        self._board, self._wire, self._rcc, self._gpios, self._dmas = board, wire, rcc, gpios, dmas
        super().__init__(name, self._type.address, rcc.gate(*self._type.clock))

    @property
    def baud(self) -> float:
        return self._rcc.core_hz * self._type.divider_scale / max(1, self.values["BRR"])

    @property
    def interrupting(self) -> bool:
        return self._matched and bit(self.values["CR1"], CMIE)

    def read_isr(self) -> int:
        self._wire.wait_until_sent()
        return READY_TO_SEND

    def write_icr(self, value: int) -> None:
        self._matched &= not bit(value, CMCF)

    def write_brr(self, value: int) -> None:
        if bit(self.values["CR1"], UE):
            stop(f"{self.name}_BRR was written while the UART was enabled")
        self.values["BRR"] = value

    def write_cr1(self, value: int) -> None:
        self.values["CR1"] = value
        if not bit(value, UE):
            return
        if self.name != self._board.uart:
            stop(f"{self.name} was started, but this board's ST-LINK is wired to {self._board.uart}")
        if value & NOT_8N1:
            stop(f"{self.name} is not set to eight data bits with no parity")
        # While a change of rate is under way the two ends may differ, but only by rates of the protocol.
        expected = (BASE_BAUD, *FAST_BAUDS) if self._has_started else (BASE_BAUD,)
        if not any(agree(self.baud, baud) for baud in expected):
            stop(f"baud mismatch: {self.name} runs at {self.baud:.0f}, and the host at {self._wire.baud}")
        self._has_started = True

    def write_tdr(self, value: int) -> None:
        self._transmit(bytes([value & 0xFF]))

    def receive(self, data: bytes, host_baud: int | None = None) -> None:
        """Bytes from the host, at its present rate unless they were sent at another."""
        self._require(RE, "receiver", "RX")
        if not bit(self.values["CR3"], DMAR):
            stop(f"{self.name} received bytes, but DMA is not taking them")
        request = self._type.rx_request
        dma = self._dmas[request.controller]
        data = as_received(data, self.baud, host_baud or self._wire.baud)
        dma.to_memory(request, self.address + RDR, data, f"{self.name}_RX")
        self._matched |= 0 in data  # the character to match is 0 from reset

    def pump(self) -> None:
        """Send whatever DMA has been given."""
        for dma in self._dmas.values():
            if data := dma.from_memory(self._type.tx_request, self.address + TDR, f"{self.name}_TX"):
                if not bit(self.values["CR3"], DMAT):
                    stop(f"DMA has bytes for {self.name}, which is not asking for them")
                self._transmit(data)

    def _transmit(self, data: bytes) -> None:
        self._require(TE, "transmitter", "TX")
        self._wire.carry(data, self.baud)

    def _require(self, enable: int, part: str, signal: str) -> None:
        self.require_clock()
        if not (bit(self.values["CR1"], UE) and bit(self.values["CR1"], enable)):
            stop(f"the {part} of {self.name} is off")
        pin = self._board.rx if enable == RE else self._board.tx
        port = self._gpios[pin.port]
        port.require_alternate(pin.number, self._type.alternate_function, f"{self.name}_{signal}")
