"""The firmware as one flat folder for an STM32CubeMX project, with board.h on ST's HAL."""

import tempfile
from pathlib import Path

from host.build.aliases import ALIAS_HEADING
from host.build.firmware import CORE, FIRMWARE, write_sources
from host.build.flatten import flatten, read_files
from host.build.network import compile_bundle
from host.build.xcubeai import check_st_network, st_network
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
        sources += [*(FIRMWARE / name for name in CORE), *PORT.iterdir()]
        files = flatten(read_files(sources), read_files(Path(scratch).glob("*.h")))
    # The project builds ST's own files already.
    theirs = [name for name, data in network.files.items() if xcubeai and not data.startswith(ALIAS_HEADING)]
    return {name: data for name, data in files.items() if name not in theirs}
