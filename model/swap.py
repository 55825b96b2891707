"""Changing several files of a folder, so that no interruption leaves old ones beside new ones."""

import ctypes
import errno
import os
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

# Linux's AT_FDCWD and RENAME_EXCHANGE, which has the value of macOS's RENAME_SWAP.
_HERE, _EXCHANGE = -100, 2
_UNFINISHED = ".earmark-unfinished"


def change_files(folder: Path, written: Mapping[str, bytes], removed: Collection[str]) -> None:
    """A full disk changes nothing, and a kill leaves the folder as it was or as it should be.

    Where the whole folder cannot be exchanged in one step, a kill may leave files missing, which no
    build overlooks. The first of `written` then changes after the last old file has gone.
    """
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Their names are always the same, so that what a killed command left is cleared away.
    beside, inside = folder.parent / f".{folder.name}{_UNFINISHED}", folder / _UNFINISHED
    for scratch in (beside, inside):
        shutil.rmtree(scratch, ignore_errors=True)
    if not (written or removed):
        return
    try:
        with _scratch(beside):
            _as_a_whole(folder, beside, written, removed)
    except OSError:
        with _scratch(inside):
            _one_by_one(folder, inside, written, removed)


def _as_a_whole(folder: Path, new: Path, written: Mapping[str, bytes], removed: Collection[str]) -> None:
    if folder == Path.cwd():  # the user's shell would stay in the old one
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
    kept = {path.name for path in folder.iterdir()} - {*written, *removed} if folder.exists() else set()
    for name in kept:  # fails for a folder, and so a whole project is never moved
        os.link(folder / name, new / name, follow_symlinks=sys.platform == "win32")
    for name, data in written.items():
        (new / name).write_bytes(data)
    if not folder.exists():
        new.rename(folder)
        return
    shutil.copymode(folder, new)
    if sys.platform != "win32":
        os.chown(new, folder.stat().st_uid, folder.stat().st_gid)
    _exchange(new, folder)


def _one_by_one(folder: Path, scratch: Path, written: Mapping[str, bytes], removed: Collection[str]) -> None:
    # Under names that no build takes for sources.
    staged = {name: scratch / str(index) for index, name in enumerate(written)}
    for name, data in written.items():
        staged[name].write_bytes(data)
    for name in (*removed, *list(written)[1:]):
        (folder / name).unlink(missing_ok=True)
    for name, path in staged.items():
        path.replace(folder / name)


@contextmanager
def _scratch(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True)
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _exchange(first: Path, second: Path) -> None:
    libc = None if sys.platform == "win32" else ctypes.CDLL(None)
    if exchange := getattr(libc, "renameat2", None):
        failed = exchange(_HERE, bytes(first), _HERE, bytes(second), _EXCHANGE)
    else:
        exchange = getattr(libc, "renamex_np", None)
        failed = not exchange or exchange(bytes(first), bytes(second), _EXCHANGE)
    if failed:
        raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))
