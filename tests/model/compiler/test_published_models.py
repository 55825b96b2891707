"""Real networks, judged by an independent harness."""

import json
import subprocess
import sys

import pytest

from host.validation.analyze import analyze
from model.compiler import compile_model

MODELS = [
    "baseline-random-weights",
    "baseline-random-weights-float",
    "mlperf-tiny/kws_ref_model",
    "mlperf-tiny/pretrainedResnet_quant",
    "mlperf-tiny/vww_96_int8",
    "mlperf-tiny/ad01_int8",
]


@pytest.mark.parametrize("name", MODELS)
def test_published_models_match_litert(shared, matches_litert, name):
    matches_litert((shared / "data" / f"{name}.tflite").read_bytes(), samples=2)


@pytest.mark.parametrize("name", ["mlperf-tiny/kws_ref_model", "mlperf-tiny/ad01_int8"])
def test_the_referee_finds_no_wrong_value_and_agrees_with_analyze(shared, tmp_path, name):
    path = shared / "data" / f"{name}.tflite"
    compiled = compile_model(path.read_bytes())
    compiled.write(tmp_path)
    verdict = json.loads(
        subprocess.check_output([sys.executable, shared / "referee/measure.py", path, tmp_path])
    )
    assert verdict["wrong_values"] == 0
    estimate = analyze(compiled)
    for figure in ("cycles", "flash_bytes", "ram_bytes"):
        assert getattr(estimate, figure) == pytest.approx(verdict[figure], rel=0.05), figure
