"""Putting a new bundle in place at once, and only where nothing would be lost."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from model.audio import is_hidden
from model.bundle import NETWORK_FILE, REFERENCES_FILE, SETTINGS_FILE, WEIGHTS_FILE
from model.errors import EarmarkError
from model.files import check_writable

_OF_ONE_NETWORK = (WEIGHTS_FILE, REFERENCES_FILE)
_OTHER_NAME = "choose another name for the output."


def check_output(output: Path, force: bool) -> None:
    """`output` must be absent, empty, or with `force` a bundle."""
    if output.exists():
        if not output.is_dir():
            raise EarmarkError(f"{output} exists and is not a bundle.", _OTHER_NAME)
        if output.samefile(".") or output.is_mount():
            raise EarmarkError(
                f"{output} is in use, so it cannot be replaced.", "name a new folder inside it."
            )
        if any(not is_hidden(path.name) for path in output.iterdir()):
            if not ((output / SETTINGS_FILE).is_file() and (output / NETWORK_FILE).is_file()):
                raise EarmarkError(f"{output} exists and is not a bundle.", _OTHER_NAME)
            if not force:
                raise EarmarkError(
                    f"The bundle {output} exists already.",
                    "choose another name, or add --force to replace it.",
                )
        if any(path.is_dir() for path in output.iterdir()):
            raise EarmarkError(f"{output} holds folders, which a bundle does not.", _OTHER_NAME)
    check_writable(output)


@contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """Gives a folder to make, which then takes the place of `output` and keeps its other files."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".earmark-") as scratch:
        new, old = Path(scratch) / "new", Path(scratch) / "old"
        yield new
        try:
            if output.exists():
                for path in output.iterdir():
                    if not (new / path.name).exists() and path.name not in _OF_ONE_NETWORK:
                        shutil.copy2(path, new, follow_symlinks=False)
                output.rename(old)
            new.rename(output)
        finally:
            if old.exists() and not output.exists():
                old.rename(output)
