"""Gathers C sources, and the headers that they need, for one flat folder."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from host.build.firmware import FIRMWARE, INCLUDES
from host.build.includes import included_names, with_headers


def flatten(
    sources: Mapping[str, bytes], headers: Mapping[str, bytes], rename: Callable[[str], str] = str
) -> dict[str, bytes]:
    """Headers that are not given are the firmware's. Only the names in `#include` lines ever change."""
    folders = (flag.removeprefix("-I") for flag in INCLUDES)
    files = read_files(path for folder in folders for path in (FIRMWARE / folder).glob("*.h"))
    files |= {**headers, **sources}
    needed = with_headers(sources, lambda name: [one for one in included_names(files[name]) if one in files])
    renamed = {_include(name): _include(rename(name)) for name in needed}
    return {
        rename(name): b"\n".join(renamed.get(line, line) for line in files[name].splitlines()) + b"\n"
        for name in needed
    }


def read_files(paths: Iterable[Path]) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(paths)}


def _include(name: str) -> bytes:
    return f'#include "{name}"'.encode()
