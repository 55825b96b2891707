"""What `pio run` and `pio test` do. The platform starts this with one argument, its request as JSON."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from host.build.firmware import Image, build_firmware, build_with_flags, chip_flags
from host.build.network import Network
from host.build.toolchain import Toolchain
from host.cli.console import run_reporting_errors
from host.device.connect import open_port, resolve_port
from host.flashing.flash import flash, network_from_st
from host.flashing.pace import warn_if_too_slow
from host.flashing.target_tests import run_target_tests
from host.link.protocol import Program
from host.targets.boards import find_board_type
from model.bundle import Bundle
from model.errors import EarmarkError

BUILDING = {"buildprog", "checkprogsize", "size", "__test", "__debug", "nobuild", "upload"}
CLEANING = {"clean", "cleanall", "fullclean"}
EDITOR = {"__idedata", "_idedata", "idedata"}
RUN_TESTS = "__run_tests"
IGNORED_OPTIONS = ("build_unflags", "extra_scripts", "upload_command")
DEBUGGERS = ("arm-none-eabi-gdb", "gdb-multiarch")


def run(targets: set[str], options: dict[str, Any], environment: str, port: str, folder: Path) -> None:
    if unknown := targets - BUILDING - CLEANING - EDITOR - {RUN_TESTS}:
        raise EarmarkError(
            f"There is no target {min(unknown)}.", "use upload, size or clean, or none to build."
        )
    if ignored := [name for name in IGNORED_OPTIONS if options.get(name)]:
        raise EarmarkError(
            f"This platform cannot apply {ignored[0]}.",
            "a flag in build_flags overrides one of Earmark's.",
        )
    if targets & CLEANING:
        shutil.rmtree(folder, ignore_errors=True)
        return

    image = Image(folder, find_board_type(options["board"]))
    if RUN_TESTS in targets:
        print_test_results(image, port)
        return
    toolchain = choose_toolchain(options)
    debugging = "__debug" in targets or options.get("build_type") == "debug"
    flags = choose_flags(options, debugging)
    bundle = Bundle.load(options.get("custom_bundle") or None)
    program = Program.TEST if "__test" in targets else Program.LISTEN
    if "nobuild" not in targets:
        network = choose_network(options, bundle, port)
        if flags:
            build_with_flags(bundle, image, toolchain, program, network, flags)
        else:
            built = build_firmware(bundle, image.board, toolchain, program, network)
            shutil.copytree(built.folder, folder, dirs_exist_ok=True)
        flash_bytes, ram_bytes = image.sizes()
        print(f"Built {bundle.name} for the {image.board.title} with {toolchain}: {image.elf}")
        print(f"Flash: {flash_bytes:,} bytes. RAM: {ram_bytes:,} bytes, stack included.")
    if targets & EDITOR:
        print_editor_settings(image, toolchain, environment, flags, debugging)
    if "upload" in targets:
        flash(image, port)
        if program is Program.LISTEN and "custom_xcubeai" not in options:
            warn_if_too_slow(image, bundle)


def choose_flags(options: dict[str, Any], debugging: bool) -> list[str]:
    """As in any PlatformIO project, a line that starts with ! is a command that prints flags."""
    names = ["build_flags", "build_src_flags", *["debug_build_flags"] * debugging]
    flags = []
    for line in (line for name in names for line in options.get(name, ())):
        try:
            text = subprocess.check_output(line[1:], shell=True, text=True) if line.startswith("!") else line
            flags += shlex.split(text)
        except (subprocess.CalledProcessError, ValueError) as error:
            raise EarmarkError(
                f"Cannot use the flags `{line}`: {error}", "correct platformio.ini."
            ) from error
    return flags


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


def print_editor_settings(
    image: Image, toolchain: Toolchain, environment: str, flags: list[str], debugging: bool
) -> None:
    """What VS Code needs to find the headers, and `pio debug` to start."""
    joined = shlex.split(re.sub(r"(?<!\S)(-[DI]) ", r"\1", shlex.join([*chip_flags(toolchain), *flags])))
    folders = [str(Path(flag[2:]).resolve()) for flag in joined if flag.startswith("-I")]
    compiler = toolchain.command()[0]
    settings: dict[str, object] = {
        "env_name": environment,
        "build_type": "debug" if debugging else "release",
        "includes": {"build": [*folders, str(image.folder)], "compatlib": [], "toolchain": []},
        "prog_path": str(image.elf),
        "cc_path": compiler,
        "cxx_path": compiler,
        "cc_flags": ["-std=c11"],
        **{key: [] for key in ("cxx_flags", "libsource_dirs", "targets")},
        "defines": [flag[2:] for flag in joined if flag.startswith("-D")],
        "gdb_path": next(filter(None, map(shutil.which, DEBUGGERS)), DEBUGGERS[0]),
        **dict.fromkeys(("svd_path", "compiler_type")),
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
