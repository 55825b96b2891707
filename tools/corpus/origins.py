"""Where clips come from. Each origin gives a file by its git blob id, which is a hash of its content."""

import hashlib
import subprocess
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from model.errors import EarmarkError

Reader = Callable[[str, str], bytes]
"""Is given a file's blob id and its path."""

GITHUB = "https://github.com"


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()


@contextmanager
def repository(name: str, downloads: Path, server: str = GITHUB) -> Iterator[Reader]:
    """A repository such as OWNER/NAME, which is cloned unless `downloads` has it as OWNER+NAME."""
    clone = downloads / name.replace("/", "+")
    if not clone.exists():
        _run("git", "clone", "--quiet", "--bare", f"{server}/{name}", clone.resolve(), cwd=downloads)
    yield lambda blob, _: _run("git", "cat-file", "blob", blob, cwd=clone)


@contextmanager
def debian_package(name: str, downloads: Path) -> Iterator[Reader]:
    """A package, which is downloaded unless `downloads` has it unpacked. A path may go on inside a zip."""
    unpacked = downloads / name
    if not unpacked.exists():
        _run("apt-get", "download", name, cwd=downloads)
        package = next(downloads.glob(f"{name}_*.deb"))
        _run("dpkg-deb", "--extract", package.name, f"{name}.partial", cwd=downloads)
        (downloads / f"{name}.partial").rename(unpacked)
        package.unlink()
    archives: dict[str, zipfile.ZipFile] = {}

    def read(_: str, path: str) -> bytes:
        archive, zipped, member = path.partition(".zip/")
        if not zipped:
            return (unpacked / path).read_bytes()
        if archive not in archives:
            archives[archive] = zipfile.ZipFile(unpacked / f"{archive}.zip")
        return archives[archive].read(member)

    try:
        yield read
    finally:
        for archive in archives.values():
            archive.close()


def _run(*command: str | Path, cwd: Path) -> bytes:
    done = subprocess.run(command, cwd=cwd, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise EarmarkError(f"`{' '.join(map(str, command))}` failed: {done.stderr.decode().strip()}")
    return done.stdout
