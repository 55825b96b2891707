"""PlatformIO, on a copy of the project."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from packaging.requirements import Requirement

from host.build.firmware import Image, build_firmware
from host.device.board import Board
from host.targets.boards import DISCOVERY, NUCLEO
from host.virtual.port import VirtualPort
from model.bundle import Bundle

ROOT = Path(__file__).parents[3]


@pytest.fixture
def project(tmp_path):
    for name in ("firmware", "host", "model", "tools"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "platformio.ini", tmp_path)
    return tmp_path


def pio(project, *arguments, python=sys.executable, stdin=None, **variables):
    environment = os.environ | {"PLATFORMIO_CORE_DIR": str(project / "core")} | variables
    command = [python, "-m", "platformio", *arguments]
    return subprocess.run(
        command,
        cwd=project,
        env=environment,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_run_builds_the_image_that_the_virtual_board_runs(project):
    assert pio(project, "run").returncode == 0
    assert [path.name for path in (project / ".pio/build").iterdir() if path.is_dir()] == ["disco_l496ag"]
    assert Image(project / ".pio/build/disco_l496ag", DISCOVERY).crc == build_firmware(Bundle.load()).crc
    metadata = json.loads(
        pio(project, "project", "metadata", "-e", "virtual", "--json-output").stdout.splitlines()[-1]
    )
    assert any(Path(folder, "protocol.h").exists() for folder in metadata["virtual"]["includes"]["build"])


def test_an_option_picks_the_bundle(project, tones):
    replace(project / "platformio.ini", "custom_bundle = home", f"custom_bundle = {tones.path}")
    assert pio(project, "run", "-e", "nucleo_l496zg").returncode == 0
    assert (project / ".pio/build/nucleo_l496zg/firmware.bin").read_bytes() == build_firmware(
        tones, NUCLEO
    ).bin.read_bytes()


def test_build_flags_reach_the_compiler_the_linker_and_the_editor(project, tones):
    (project / "mine").mkdir()
    (project / "mine/name.h").write_text('#define NAME PREFIX "board"')
    replace(project / "firmware/boards/disco_l496ag.c", '"disco_l496ag"', "NAME")
    replace(project / "firmware/boards/disco_l496ag.c", '"wiring.h"', '"wiring.h"\n#include "name.h"')
    flags = """build_flags = -I mine '-DPREFIX="my "'\n  !echo -Wl,-z,max-page-size=4096"""
    replace(project / "platformio.ini", "custom_bundle = home", f"custom_bundle = {tones.path}\n{flags}")
    finished = pio(project, "project", "metadata", "-e", "virtual", "--json-output")
    metadata = json.loads(finished.stdout.splitlines()[-1])["virtual"]
    assert (str(project / "mine") in metadata["includes"]["build"], metadata["defines"]) == (
        True,
        ['PREFIX="my "'],
    )
    image = Image(project / ".pio/build/virtual", DISCOVERY)
    assert Board(VirtualPort(image), tones).identity.board == b"my board"
    with image.elf.open("rb") as file:
        assert {segment["p_align"] for segment in ELFFile(file).iter_segments("PT_LOAD")} == {4096}


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are shell scripts")
def test_debug_starts_gdb_on_the_image_with_openocd_behind_it(project, tones):
    replace(project / "platformio.ini", "custom_bundle = home", f"custom_bundle = {tones.path}")
    (project / "bin").mkdir()
    for name in ("arm-none-eabi-gdb", "openocd"):
        (project / "bin" / name).write_text(
            '#!/bin/sh\necho "$@" > started; cat "$3/.pioinit" >> started; read _\n'
        )
        (project / "bin" / name).chmod(0o755)
    stdin, keyboard = os.pipe()  # kept open, since PlatformIO spins at the end of its input
    os.write(keyboard, b"quit\n")
    arguments = ("debug", "--interface=gdb", "--", "-x", ".pioinit")
    finished = pio(project, *arguments, stdin=stdin, PATH=f"{project / 'bin'}:{os.defpath}")
    for end in (stdin, keyboard):
        os.close(end)
    assert finished.returncode == 0
    command, script = (project / "started").read_text().split("\n", 1)
    with Path(command.split()[-1]).open("rb") as file:
        assert ELFFile(file).get_section_by_name(".debug_info")
    assert re.search(r'target extended-remote \| ".*/openocd".*stm32l4x.cfg', script)
    assert "\nload\n" in script


@pytest.mark.parametrize(
    "arguments", [("run", "-t", "upload", "--upload-port"), ("test", "--without-uploading", "--test-port")]
)
def test_with_no_board_it_says_so_and_fails(project, arguments):
    finished = pio(project, *arguments, project / "ttyNone")
    assert finished.returncode == 1
    assert "there is no such port" in finished.stdout


def test_the_virtual_environment_passes_its_tests(project):
    finished = pio(project, "test", "-e", "virtual")
    assert finished.returncode == 0
    assert finished.stdout.count("[PASSED]") > 15


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "listener/network/tensor.c",
            "(int32_t)(2 * steps) - ",
            "2 * (int32_t)steps - ",
            "quantising_rounds_halves_away_from_zero: !memcmp",
        ),
        ("test/main.c", "index-- == 0", "index == UINT32_MAX", "holds no test"),
    ],
    ids=["a wrong result", "no test"],
)
def test_a_run_fails_on(project, file, old, new, message):
    replace(project / "firmware" / file, old, new)
    finished = pio(project, "test", "-e", "virtual")
    assert finished.returncode == 1
    assert message in finished.stdout


def test_a_platformio_that_holds_nothing_else_uses_the_projects_python(project, tmp_path_factory):
    """As VS Code's does. Its packages are links to ours, so that nothing is downloaded."""
    if sys.platform == "win32" or sys.prefix == sys.base_prefix:
        pytest.skip("needs symbolic links and a virtual environment")
    bare = tmp_path_factory.mktemp("penv")
    venv.create(bare)
    (packages,), wanted = bare.glob("lib/*/site-packages"), [Requirement("platformio")]
    for requirement in wanted:
        found = importlib.metadata.distribution(requirement.name)
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(found.locate_file(top))
        needs = map(Requirement, found.requires or ())
        wanted += [need for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    (project / ".venv").symlink_to(sys.prefix)
    python = bare / "bin/python"
    assert subprocess.run([python, "-I", "-c", "import numpy"], capture_output=True).returncode
    finished = pio(project, "test", "-e", "virtual", python=python, PATH=os.defpath)
    assert (finished.returncode, finished.stdout.count("[PASSED]") > 15) == (0, True)
