"""What `pio run` and `pio test` do. The platform starts this with one argument, its request as JSON."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from host.build.firmware import Image, build_firmware, chip_flags
from host.build.network import Network
from host.build.toolchain import Toolchain
from host.cli.console import run_reporting_errors
from host.device.connect import open_port, resolve_port
from host.flashing.flash import flash, network_from_st
from host.flashing.target_tests import run_target_tests
from host.link.protocol import Program
from host.targets.boards import find_board_type
from model.bundle import Bundle
from model.errors import EarmarkError

BUILDING = {"buildprog", "checkprogsize", "size", "__test", "__debug", "nobuild", "upload"}
CLEANING = {"clean", "cleanall", "fullclean"}
EDITOR = {"__idedata", "_idedata", "idedata"}
RUN_TESTS = "__run_tests"
IGNORED_OPTIONS = ("build_flags", "build_unflags", "build_src_flags", "extra_scripts", "upload_command")


def run(targets: set[str], options: dict[str, Any], environment: str, port: str, folder: Path) -> None:
    if unknown := targets - BUILDING - CLEANING - EDITOR - {RUN_TESTS}:
        raise EarmarkError(
            f"There is no target {min(unknown)}.", "use upload, size or clean, or none to build."
        )
    if ignored := [name for name in IGNORED_OPTIONS if options.get(name)]:
        raise EarmarkError(
            f"This platform cannot apply {ignored[0]}.", "flags are set in host/build/firmware.py."
        )
    if targets & CLEANING:
        shutil.rmtree(folder, ignore_errors=True)
        return

    image = Image(folder, find_board_type(options["board"]))
    if RUN_TESTS in targets:
        print_test_results(image, port)
        return
    toolchain = choose_toolchain(options)
    if "nobuild" not in targets:
        bundle = Bundle.load(options.get("custom_bundle") or None)
        program = Program.TEST if "__test" in targets else Program.LISTEN
        built = build_firmware(bundle, image.board, toolchain, program, choose_network(options, bundle, port))
        shutil.copytree(built.folder, folder, dirs_exist_ok=True)
        flash_bytes, ram_bytes = image.sizes()
        print(f"Built {bundle.name} for the {image.board.title} with {toolchain}: {image.elf}")
        print(f"Flash: {flash_bytes:,} bytes. RAM: {ram_bytes:,} bytes, stack included.")
    if targets & EDITOR:
        print_editor_settings(image, toolchain, environment)
    if "upload" in targets:
        flash(image, port)


def choose_toolchain(options: dict[str, Any]) -> Toolchain:
    name = options.get("custom_toolchain", Toolchain.ZIG)
    if name not in list(Toolchain):
        raise EarmarkError(f"There is no toolchain called {name}.", "set custom_toolchain to zig or gcc.")
    return Toolchain(name)


def choose_network(options: dict[str, Any], bundle: Bundle, port: str) -> Network | None:
    if "custom_xcubeai" not in options:
        return None
    if not options["custom_xcubeai"]:
        raise EarmarkError(
            "No folder of ST's generated files was given.",
            "set EARMARK_XCUBEAI, or custom_xcubeai in platformio.ini.",
        )
    runtime = options.get("custom_xcubeai_runtime")
    return network_from_st(Path(options["custom_xcubeai"]), Path(runtime) if runtime else None, bundle, port)


def print_test_results(image: Image, port: str) -> None:
    """In Unity's format, which PlatformIO reads."""
    for test in run_target_tests(open_port(resolve_port(port, allow_virtual=False), lambda: image)):
        print(f"{test.file}:{test.line}:{test.name}:{f'FAIL: {test.failure}' if test.failure else 'PASS'}")


def print_editor_settings(image: Image, toolchain: Toolchain, environment: str) -> None:
    """What VS Code needs to find the headers."""
    folders = [flag.removeprefix("-I") for flag in chip_flags(toolchain) if flag.startswith("-I")]
    compiler = toolchain.command()[0]
    settings: dict[str, object] = {
        "env_name": environment,
        "build_type": "release",
        "includes": {"build": [*folders, str(image.folder)], "compatlib": [], "toolchain": []},
        "prog_path": str(image.elf),
        "cc_path": compiler,
        "cxx_path": compiler,
        "cc_flags": ["-std=c11"],
        **{key: [] for key in ("cxx_flags", "defines", "libsource_dirs", "targets")},
        **dict.fromkeys(("gdb_path", "svd_path", "compiler_type")),
        "extra": {"flash_images": []},
    }
    (image.folder / "idedata.json").write_text(json.dumps(settings))
    print(json.dumps(settings))


def main() -> None:
    request = json.loads(sys.argv[1])
    run(
        set(request["targets"]),
        request["options"],
        request["environment"],
        request["port"],
        Path(request["folder"]),
    )


if __name__ == "__main__":
    run_reporting_errors(main)
