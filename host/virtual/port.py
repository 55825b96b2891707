"""The virtual board's serial port. Its clock is the chip's, so a timeout costs no real time."""

from pathlib import Path

from host.build.firmware import Image
from host.link.port import Port
from host.virtual.chip import Chip
from host.virtual.flash import StorePages
from host.virtual.store_file import StoreFile


class VirtualPort(Port):
    name = "virtual"
    poll_s = 0.1  # each question costs the emulator time, and an answer is no later for the wait

    def __init__(self, image: Image, estimate_cycles: bool = False, store_file: Path | None = None) -> None:
        """The store's pages are kept in `store_file`; without one they start erased and are forgotten."""
        self._store = StoreFile(store_file)
        self._saved_operations = 0
        self.chip = Chip(image.bin.read_bytes(), image.board, estimate_cycles, StorePages(self._store.data))
        self._unheard = False

    def write(self, data: bytes) -> None:
        """The core does not run until the host reads, so a burst can overrun it as on a busy board."""
        self.chip.console.receive(data)
        self._unheard = True

    def read(self, timeout_s: float) -> bytes:
        wire = self.chip.wire
        if self._unheard:
            self._unheard = False
            self.chip.run()
        self.chip.wait(timeout_s)
        if self.chip.store.operations != self._saved_operations:
            self._saved_operations = self.chip.store.operations
            self._store.save(bytes(self.chip.store.data))
        data = bytes(wire.to_host)
        wire.to_host.clear()
        return data

    def now(self) -> float:
        return self.chip.seconds

    def set_baud(self, baud: int) -> None:
        self.baud = self.chip.wire.baud = baud

    def changed_elsewhere(self) -> bool:
        return self._store.changed_elsewhere()

    def reload(self) -> None:
        self._store.reload()
        self.chip.store.data[:] = self._store.data
        self.chip.power_cycle()
