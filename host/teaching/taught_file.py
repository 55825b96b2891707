"""A backup of what a board was taught, under every model that it has run."""

import base64
import json
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from model.errors import EarmarkError
from model.files import write_whole

FORMAT = "earmark taught sounds"
FORMAT_VERSION = 1
_MAX_BYTES = 1 << 20


def write_export(path: Path, memories: Sequence[bytes], names: Sequence[str], force: bool = False) -> None:
    """`names` are the first memory's, for a user to edit. `force` replaces an export, but no other file."""
    if os.path.isfile(path) and path.stat().st_size:  # noqa: PTH113 (Path raises on a long name)
        if _read_fields(path) is None:
            raise EarmarkError(
                f"{path} exists, and is not an export of taught sounds.", "choose another name."
            )
        if not force:
            raise EarmarkError(f"{path} holds an earlier export.", "choose another name, or add --force.")
    fields = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "sounds": list(names),
        "memories": [
            {"crc32": zlib.crc32(data), "data": base64.b64encode(data).decode()} for data in memories
        ],
    }
    try:
        write_whole(path, (json.dumps(fields, indent=2, ensure_ascii=False) + "\n").encode())
    except OSError as error:
        raise EarmarkError(f"Cannot write {path}: {error.strerror}.", "choose another file.") from error


class Export(NamedTuple):
    memories: list[bytes]
    names: list[str]


def read_export(path: Path) -> Export:
    fields = _read_fields(path)
    if fields is None:
        raise damaged(path, "it is cut short, or is not an export of taught sounds")
    if (version := fields.get("format_version")) != FORMAT_VERSION:
        raise EarmarkError(
            f"{path} has format version {version!r}, and this Earmark reads {FORMAT_VERSION}.",
            "upgrade Earmark.",
        )
    try:
        memories = [(base64.b64decode(memory["data"]), memory["crc32"]) for memory in fields["memories"]]
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, "it is damaged") from error
    if not memories or any(zlib.crc32(data) != crc for data, crc in memories):
        raise damaged(path, "it is damaged")
    names = fields.get("sounds", [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise damaged(path, 'its "sounds" must be a list of names')
    return Export([data for data, _ in memories], names)


def damaged(path: Path, cause: str) -> EarmarkError:
    return EarmarkError(
        f"Cannot import {path}: {cause}.",
        "make it again with `earmark teach --export`. The board is unchanged.",
    )


def _read_fields(path: Path) -> dict[str, Any] | None:
    """None for any other kind of file."""
    try:
        with path.open("rb") as file:
            fields = json.loads(file.read(_MAX_BYTES))
    except OSError as error:
        raise EarmarkError(f"Cannot read {path}: {error.strerror}.", "check the file's name.") from error
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) and fields.get("format") == FORMAT else None
