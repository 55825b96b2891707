"""The firmware as one flat folder for an STM32CubeMX project, with board.h on ST's HAL."""

import tempfile
from pathlib import Path

from host.build.firmware import CORE, FIRMWARE, write_sources
from host.build.network import compile_bundle
from host.build.xcubeai import ALIAS_HEADING, check_st_network, st_network
from host.link.protocol import Program
from model.bundle import Bundle
from model.compiler.folder import FIRMWARE_OWNER, write_folder

PORT = FIRMWARE / "boards/cubemx"


def export_cubemx(
    bundle: Bundle, folder: Path, xcubeai: Path | None = None, force: bool = False
) -> list[Path]:
    """Write the folder, or bring an earlier one up to date. Only `force` replaces the user's work.

    With `xcubeai`, the firmware calls the network that this project holds, in place of our compiler's.
    """
    return write_folder(folder, FIRMWARE_OWNER, _files(bundle, xcubeai), force)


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
