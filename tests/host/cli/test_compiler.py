import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

from host.cli.compiler import app
from host.cli.compiler_options import port_name
from host.virtual.runner import DesktopRunner
from tools.graphs.layers import Layers


@pytest.fixture
def model(tmp_path):
    layers = Layers()
    image = layers.convolution(layers.start(1, 10, 4, 1), 8, (3, 3))
    path = tmp_path / "my model.tflite"
    path.write_bytes(layers.finish(layers.dense(layers.reshape(image, 1, -1), 3)))
    return path


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def answer(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.exception or result.output
    return json.loads(result.stdout)


def test_analyze_accounts_for_every_layer(model, tmp_path):
    report = answer("analyze", "-m", model, "--target", "stm32", "-O", "balanced", "-o", tmp_path)
    assert [(row["operator"], row["macs"]) for row in report["layers"]] == [
        ("CONV_2D", 8 * 2 * 8 * 9),
        ("FULLY_CONNECTED", 128 * 3),
    ]
    assert [row["shape"] for row in report["layers"]] == [[8, 2, 8], [3]]
    assert report["fits"]
    assert sum(row["cycles"] for row in report["layers"]) == pytest.approx(report["cycles"], abs=300)
    assert json.loads((tmp_path / "network_analyze.json").read_text()) == {"version": 1, **report}


def test_analyze_shows_the_layers_of_a_model_that_does_not_fit(model):
    result = run("analyze", "-m", model, "--flash", 1)
    assert "FULLY_CONNECTED" in result.stdout
    assert "the chip has 1,024" in result.exception.message


def test_generate_writes_a_folder_under_the_given_name(model, tmp_path):
    folder = tmp_path / "out" / "ai"
    report = answer("generate", "-m", model, "-n", "pump", "-o", folder, "--stream")
    assert sorted(path.name for path in folder.iterdir()) == sorted(report["files"])
    assert "#define AI_PUMP_STEP_FRAMES (1)" in (folder / "pump.h").read_text()


def test_a_refused_model_writes_nothing(model, tmp_path):
    assert run("generate", "-m", model, "-o", tmp_path / "out", "--flash", 1).exit_code == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "where", [[], ["--mode", "emulator", "--stream"], ["--mode", "target", "-d", "virtual"]], ids=str
)
def test_validate_finds_no_wrong_value(model, where):
    report = answer("validate", "-m", model, "-b", 2, *where)
    assert (report["wrong_values"], report["runs"]) == (0, 11 if "--stream" in where else 2)
    assert bool(report["cycles"]) == bool(where)


def test_validate_fails_when_the_code_is_wrong(model, monkeypatch):
    monkeypatch.setattr(DesktopRunner, "_read", lambda self, address, nbytes: bytes(nbytes))
    result = run("validate", "-m", model, "--json")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["wrong_values"] > 20


def test_validate_takes_given_inputs(model, tmp_path):
    np.save(tmp_path / "real.npy", np.ones((3, 10, 4)))
    assert answer("validate", "-m", model, "-vi", tmp_path / "real.npy")["runs"] == 3
    np.save(tmp_path / "odd.npy", np.ones((3, 7)))
    assert "shape (3, 7)" in run("validate", "-m", model, "-vi", tmp_path / "odd.npy").exception.message


def test_validate_checks_the_kernels_that_are_written_for_a_small_chip(tmp_path):
    layers, path = Layers(), tmp_path / "model.tflite"
    path.write_bytes(layers.finish(layers.convolution(layers.start(1, 12, 12, 8), 8, (3, 3))))
    roomy, small = (
        answer("validate", "-m", path, "--mode", "emulator", "-b", 1, "--ram", kib)["cycles"]
        for kib in (64, 3)
    )
    assert roomy < small == answer("analyze", "-m", path, "--ram", 3)["cycles"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-O", "size"],
        ["--target", "stm32z9"],
        ["--target", "rv32imc", "--backend", "cortex-m4"],
        ["--target", "stm32h7", "-d", "virtual"],
        ["--mode", "host", "-d", "virtual"],
    ],
    ids=str,
)
def test_wrong_usage_exits_with_2(model, arguments):
    assert run("validate", "-m", model, *arguments).exit_code == 2


@pytest.mark.parametrize(
    ("description", "port"),
    [
        ("serial", "auto"),
        ("serial:921600", "auto"),
        ("serial:COM3", "COM3"),
        ("serial:/dev/ttyACM0:115200", "/dev/ttyACM0"),
        ("virtual", "virtual"),
    ],
)
def test_sts_spelling_of_a_port_is_understood(description, port):
    assert port_name(description) == port


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("own", ["network.c", "network_cortex_m4.S", "ai_platform.h"])
def test_generate_never_replaces_a_file_of_the_users(model, tmp_path, own):
    (tmp_path / own).write_text("/* Calls the code that Earmark generated. */")
    before = contents(tmp_path)
    assert f"{own}: Earmark did not" in run("generate", "-m", model, "-o", tmp_path).exception.message
    assert contents(tmp_path) == before


def test_generate_never_removes_assembly_of_the_users(model, tmp_path):
    (tmp_path / "network_cortex_m4.S").write_text("mine")
    answer("generate", "-m", model, "-o", tmp_path, "--backend", "portable")
    assert (tmp_path / "network_cortex_m4.S").read_text() == "mine"


def test_generate_never_replaces_a_file_of_another_network(model, tmp_path):
    answer("generate", "-m", model, "-o", tmp_path, "-n", "pump")
    refusal = run("generate", "-m", model, "-o", tmp_path, "-n", "pump_data").exception
    assert "belongs to the network pump." in refusal.message


def test_a_library_is_generated_again_but_not_over_a_file_of_the_users(tmp_path):
    answer("generate", "-m", "esc10", "-o", tmp_path)
    answer("generate", "-m", "esc10", "-o", tmp_path, "--c-api", "st-ai", "--backend", "portable")
    assert "stai_network" in (tmp_path / "earmark_runtime.c").read_text()
    assert not list(tmp_path.glob("*.S"))
    (tmp_path / "earmark.c").write_text("mine")
    assert "your changes to earmark.c" in run("generate", "-m", "esc10", "-o", tmp_path).exception.message


def test_a_librarys_network_keeps_within_the_given_ram(tmp_path):
    kib = answer("generate", "-m", "baseline", "-o", tmp_path)["activation_bytes"] // 1024 - 4
    answer("generate", "-m", "baseline", "-o", tmp_path, "--ram", kib)
    size = re.search(r"ACTIVATIONS_SIZE \((\d+)\)", (tmp_path / "network_data.h").read_text())
    assert int(size[1]) <= kib * 1024


def test_a_bundle_that_does_not_stream_is_not_generated_as_if_it_did(tmp_path):
    assert run("generate", "-m", "baseline", "-o", tmp_path, "--stream").exit_code == 2
