"""Users' files: writing one whole or not at all, reading one of bounded size, and naming one safely."""

import os
import re
import secrets
import tempfile
from pathlib import Path

from model.errors import EarmarkError


def write_whole(path: Path, content: bytes, wait: bool = True) -> None:
    """Neither an interruption, a full disk nor a second writer leaves half a file.

    Nor does a power cut, if it may `wait` for the disk.
    """
    if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
        path.write_bytes(content)
        return
    target = path.resolve()
    partial = target.with_name(f".earmark-{secrets.token_hex(8)}")
    try:
        with partial.open("xb") as file:
            file.write(content)
            if wait:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Fail now, and not after a long job, if `path` and any missing folders above it cannot be made."""
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise EarmarkError(f"Cannot write {path}: {error.strerror}.", "choose another place.") from error


def read_bounded(path: Path, most_bytes: int) -> bytes:
    """A file that is far too large for what it should be is refused before it fills the memory."""
    with path.open("rb") as file:
        content = file.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise EarmarkError(
            f"Cannot read {path}: it is larger than the limit of {most_bytes / 2**20:g} MiB.",
            "check that it is the file that you meant.",
        )
    return content


def printable(text: object) -> str:
    """With control characters spelt out, so that a file's name cannot command the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", str(text))
