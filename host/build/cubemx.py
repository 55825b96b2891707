"""The firmware as one flat folder for an STM32CubeMX project, with board.h on ST's HAL."""

import hashlib
import json
import tempfile
from pathlib import Path

from host.build.firmware import CORE, FIRMWARE, write_sources
from host.build.network import compile_bundle
from host.build.xcubeai import ALIAS_HEADING, check_st_network, st_network
from host.link.protocol import Program
from model.bundle import Bundle
from model.errors import EarmarkError

PORT = FIRMWARE / "boards/cubemx"
MANIFEST = "earmark-files.json"
FORMAT_VERSION = 1


def export_cubemx(bundle: Bundle, folder: Path, xcubeai: Path | None = None) -> list[Path]:
    """Write the folder, or bring an earlier one up to date. No file of the user's is ever lost.

    With `xcubeai`, the firmware calls the network that this project holds, in place of our compiler's.
    """
    files = _files(bundle, xcubeai)
    digests = {name: _digest(data) for name, data in files.items()}
    earlier = _read_manifest(folder / MANIFEST)
    present = [path for path in folder.glob("*") if path.name in earlier | digests]
    if foreign := sorted(
        path.name
        for path in present
        if _digest(path.read_bytes()) not in (earlier.get(path.name), digests.get(path.name))
    ):
        raise EarmarkError(
            f"Writing to {folder} would lose your changes to {', '.join(foreign)}.",
            "move them away, or choose another folder.",
        )
    folder.mkdir(parents=True, exist_ok=True)
    for path in present:
        path.unlink()
    manifest = {"format_version": FORMAT_VERSION, "sha256": digests}
    for name, data in ({MANIFEST: json.dumps(manifest, indent=2).encode()} | files).items():
        (folder / name).write_bytes(data)
    return [folder / name for name in files]


def _files(bundle: Bundle, xcubeai: Path | None) -> dict[str, bytes]:
    network = st_network(xcubeai) if xcubeai else compile_bundle(bundle)
    if xcubeai:
        check_st_network(network, bundle)
    with tempfile.TemporaryDirectory() as scratch:
        sources = write_sources(Path(scratch), bundle, network, Program.LISTEN)
        sources += [FIRMWARE / name for name in CORE]
        headers = [header for source in sources for header in source.parent.glob("*.h")]
        paths = {*sources, *headers, FIRMWARE / "boards/board.h", *PORT.iterdir()}
        files = {path.name: path.read_bytes() for path in sorted(paths)}
    text = b"".join(files.values())
    files = {name: data for name, data in files.items() if name[-2:] != ".h" or f'"{name}"'.encode() in text}
    if xcubeai:  # the project builds ST's own files already
        for name, data in network.files.items():
            if not data.startswith(ALIAS_HEADING):
                files.pop(name, None)
    return files


def _digest(data: bytes) -> str:
    """Line ends do not count, since git changes them on Windows."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def _read_manifest(path: Path) -> dict[str, str]:
    """The digest of each file that was written last time."""
    if not path.exists():
        return {}
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format_version"] == FORMAT_VERSION:
            return dict(manifest["sha256"])
    except (ValueError, LookupError, TypeError):
        pass
    raise EarmarkError(f"{path} is damaged, or from another version of Earmark.", "choose an empty folder.")
