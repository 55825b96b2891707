import re

import numpy as np
import pytest
from typer.testing import CliRunner

from host.build.cubemx import PORT, export_cubemx
from host.build.firmware import CHIP, FIRMWARE, Image, build_firmware, flash_contents
from host.build.toolchain import Toolchain
from host.cli.cubemx import app
from host.device.board import Board
from host.targets.boards import DISCOVERY
from host.virtual.microphone import CLOCK, DATA, POWER, REQUEST
from host.virtual.port import VirtualPort
from host.virtual.uart import UARTS
from model.bundle import Bundle
from model.compiler.folder import MANIFEST
from model.errors import EarmarkError


@pytest.fixture(scope="module")
def bundle():
    return Bundle.load("esc10")


@pytest.fixture(scope="module")
def ioc():
    lines = (PORT / "earmark.ioc").read_text().splitlines()
    return dict(line.replace("\\", "").split("=") for line in lines if not line.startswith("#"))


def write_st_project(folder, bundle):
    settings = bundle.settings
    header = (
        f"#define STAI_SOUND_IN_1_SIZE ({settings.window_frames * settings.front_end.bands})\n"
        f"#define STAI_SOUND_OUT_{settings.probabilities_output + 1}_SIZE ({len(settings.labels)})\n"
        "stai_sound_run();\n"
    )
    folder.mkdir()
    for name in (
        "sound.h",
        "sound.c",
        "sound_data.h",
        "sound_data.c",
        "stai.h",
        "NetworkRuntime1100_CM4_GCC.a",
    ):
        (folder / name).write_text(header)
    return folder


def test_the_folder_holds_the_whole_firmware_but_the_drivers_and_main(tmp_path, bundle):
    """ST's HAL is not ours to ship, so our own drivers stand in for the files that need it."""
    folder = tmp_path / "My project" / "Earmark"
    assert CliRunner().invoke(app, ["-m", "esc10", "-o", str(folder)]).exit_code == 0
    (tmp_path / "main.c").write_bytes((FIRMWARE / "app/main.c").read_bytes())
    core = [path for path in folder.glob("*.[cS]") if not path.name.startswith("hal_")]
    drivers = [tmp_path / "main.c", *CHIP.glob("*.c"), FIRMWARE / "boards/disco_l496ag.c"]
    image = Image(tmp_path, DISCOVERY)
    Toolchain.GCC.build([*core, *drivers], CHIP / "link.ld", image.elf, [f"-I{folder}", f"-I{CHIP}"])
    image.bin.write_bytes(flash_contents(image.elf))

    settings = bundle.settings
    window = np.random.default_rng(0).normal(-30, 10, (settings.window_frames, settings.front_end.bands))
    exported, ours = (Board(VirtualPort(built), bundle) for built in (image, build_firmware(bundle)))
    assert exported.infer(window) == ours.infer(window)


def test_the_hal_port_defines_every_function_of_board_h():
    declared = re.findall(
        r"^\w.*\bboard_\w+\(.*\)(?=;)", (FIRMWARE / "boards/board.h").read_text(), re.MULTILINE
    )
    sources = "".join(path.read_text() for path in PORT.glob("*.c"))
    assert len(declared) > 10
    assert [signature for signature in declared if f"{signature} {{" not in sources] == []


def test_the_ioc_wires_the_discovery_as_the_virtual_board_demands(ioc):
    uart = UARTS[DISCOVERY.uart]
    assert (ioc[f"{DISCOVERY.tx}.Signal"], ioc[f"{DISCOVERY.rx}.Signal"]) == ("USART2_TX", "USART2_RX")
    assert (ioc[f"{CLOCK}.Signal"], ioc[f"{DATA}.Signal"]) == ("S_CKOUTDFSDM1", "S_DATAIN3DFSDM1")
    assert ioc[f"{POWER}-OSC_OUT ({POWER}).GPIO_Label"] == "MIC_VDD"
    assert ioc[f"{DISCOVERY.led}.GPIO_Label"] == "LED"
    for name, request in (
        ("USART2_RX.0", uart.rx_request),
        ("USART2_TX.1", uart.tx_request),
        ("DFSDM1_FLT0.2", REQUEST),
    ):
        assert ioc[f"Dma.{name}.Instance"] == f"{request.controller}_Channel{request.channel}"


def test_the_ioc_lists_what_it_sets_and_labels_the_pins_that_the_port_names(ioc):
    for kind, count in (("Mcu.Pin", "Mcu.PinsNb"), ("Mcu.IP", "Mcu.IPNb"), ("Dma.Request", "Dma.RequestsNb")):
        listed = {key for key in ioc if re.fullmatch(rf"{kind}\d+", key)}
        assert listed == {f"{kind}{index}" for index in range(int(ioc[count]))}
    for key, names in ioc.items():
        owner, _, field = key.rpartition(".")
        if field.endswith("Parameters"):
            assert all(f"{owner}.{name}" in ioc for name in names.split(","))
    named = {label for path in PORT.glob("*.c") for label in re.findall(r"(\w+)_Pin\b", path.read_text())}
    assert named == {label for key, label in ioc.items() if key.endswith(".GPIO_Label")}


def test_writing_again_removes_our_stale_files_and_keeps_the_users(tmp_path, bundle):
    folder = tmp_path / "Earmark"
    export_cubemx(bundle, folder)
    (folder / "mine.c").write_text("int mine;")
    (folder / "link.c").write_bytes((folder / "link.c").read_bytes().replace(b"\n", b"\r\n"))
    written = export_cubemx(bundle, folder, write_st_project(tmp_path / "project", bundle))
    names = {path.name for path in folder.iterdir()}
    assert names == {path.name for path in written} | {"mine.c", MANIFEST}
    assert {"runtime_stai.c", "network.h"} <= names
    assert not {"runtime_ai.c", "network.c", "ai_platform.h", "sound.c", "sound.h"} & names


@pytest.mark.parametrize(
    ("name", "cause"), [("link.c", "lose your changes to link.c"), (MANIFEST, "damaged")]
)
def test_a_file_that_the_user_changed_is_not_overwritten(tmp_path, bundle, name, cause):
    export_cubemx(bundle, tmp_path)
    (tmp_path / name).write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(EarmarkError, match=cause):
        export_cubemx(bundle, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
