"""The file that holds a virtual board's store from one command to the next."""

from pathlib import Path

from host.targets.chips import STM32L496
from model.errors import EarmarkError
from model.files import write_whole

_FIRST_BYTES = 36 * 1024  # of a store of version 1, which are the last of today's


class StoreFile:
    def __init__(self, path: Path | None) -> None:
        """With no path, the store starts erased and is forgotten."""
        self._path = path
        self.data = self._read()
        """What was last read or saved."""

    def changed_elsewhere(self) -> bool:
        return self._path is not None and self._read() != self.data

    def reload(self) -> None:
        self.data = self._read()

    def save(self, data: bytes) -> None:
        """Call it before the reply that says it is done. It never replaces another command's work."""
        if not self._path:
            return
        from filelock import FileLock

        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock")):
            if self.changed_elsewhere():
                raise EarmarkError(
                    "Another command changed the virtual board meanwhile, so this change was not kept.",
                    "run the command again.",
                )
            write_whole(self._path, data)
            self.data = data

    def _read(self) -> bytes:
        data = (
            self._path.read_bytes() if self._path and self._path.exists() else b"\xff" * STM32L496.store_bytes
        )
        if len(data) not in (_FIRST_BYTES, STM32L496.store_bytes):
            raise EarmarkError(
                f"{self._path} is not a virtual board's flash.", "move it away to start with an empty one."
            )
        return data.rjust(STM32L496.store_bytes, b"\xff")
