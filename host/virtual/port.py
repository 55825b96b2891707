"""The virtual board's serial port. Its clock is the chip's, so a timeout costs no real time."""

from pathlib import Path

from host.build.firmware import Image
from host.link.port import Port
from host.virtual.chip import Chip
from host.virtual.flash import ERASED, STORE_BYTES, StorePages
from model.errors import EarmarkError
from model.files import write_whole


class VirtualPort(Port):
    name = "virtual"
    poll_s = 0.1  # each question costs the emulator time, and an answer is no later for the wait

    def __init__(self, image: Image, estimate_cycles: bool = False, store_file: Path | None = None) -> None:
        """The store's pages are kept in `store_file`; without one they start erased and are forgotten."""
        self._store_file = store_file
        self._saved = _read_store(store_file)
        self._saved_operations = 0
        self.chip = Chip(image.bin.read_bytes(), image.board, estimate_cycles, StorePages(self._saved))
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
        if self._store_file and self.chip.store.operations != self._saved_operations:
            self._save(self._store_file)
        data = bytes(wire.to_host)
        wire.to_host.clear()
        return data

    def now(self) -> float:
        return self.chip.seconds

    def set_baud(self, baud: int) -> None:
        self.baud = self.chip.wire.baud = baud

    def changed_elsewhere(self) -> bool:
        return self._store_file is not None and _read_store(self._store_file) != self._saved

    def reload(self) -> None:
        self.chip.store.data[:] = self._saved = _read_store(self._store_file)
        self.chip.power_cycle()

    def _save(self, file: Path) -> None:
        """Before the reply that says it is done, and never over what another command has written."""
        from filelock import FileLock

        self._saved_operations = self.chip.store.operations
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock")):
            if _read_store(file) != self._saved:
                raise EarmarkError(
                    "Another command changed the virtual board meanwhile, so this change was not kept.",
                    "run the command again.",
                )
            self._saved = bytes(self.chip.store.data)
            write_whole(file, self._saved)


def _read_store(file: Path | None) -> bytes:
    data = file.read_bytes() if file and file.exists() else ERASED * STORE_BYTES
    if len(data) != STORE_BYTES:
        raise EarmarkError(
            f"{file} is not a virtual board's flash.", "move it away to start with an empty one."
        )
    return data
