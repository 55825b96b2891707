"""Seeded random graphs against LiteRT. EARMARK_GRAPHS=N tries N times as many."""

import os
import shutil

import pytest
import tflite

from host.build.toolchain import Toolchain
from model.compiler.node import READERS
from tools.graphs.generator import random_graph
from tools.graphs.rarer import rare_graph

needs_gcc = pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="needs arm-none-eabi-gcc")
TARGETS = [
    pytest.param(0, {"backend": "portable"}, id="portable"),
    pytest.param(10_000, {"toolchain": Toolchain.ZIG}, id="zig"),
    pytest.param(20_000, {"toolchain": Toolchain.GCC}, id="gcc", marks=needs_gcc),
]


def seeds(count):
    return range(count * int(os.environ.get("EARMARK_GRAPHS", "1")))


@pytest.mark.parametrize(("first", "target"), TARGETS)
@pytest.mark.parametrize("seed", seeds(20))
def test_int8_graphs_are_bit_exact(matches_litert, seed, first, target):
    matches_litert(random_graph(first + seed), optimize="ram" if seed % 4 == 3 else "time", **target)


@pytest.mark.parametrize(("first", "target"), TARGETS)
@pytest.mark.parametrize("seed", seeds(6))
def test_every_step_of_a_stream_equals_the_whole_window(matches_litert, seed, first, target):
    matches_litert(random_graph(first + 3000 + seed, streams=True), stream=True, samples=2, **target)


@pytest.mark.parametrize(("first", "target"), TARGETS)
@pytest.mark.parametrize("seed", seeds(6))
def test_float_graphs_are_within_a_ten_thousandth(matches_litert, seed, first, target):
    streams = seed % 3 == 2
    graph = random_graph(first + 6000 + seed, "float32", streams)
    matches_litert(graph, stream=streams, optimize="ram" if seed % 4 == 3 else "time", samples=2, **target)


@pytest.mark.parametrize(("first", "target"), TARGETS)
@pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])
@pytest.mark.parametrize("seed", seeds(1))
def test_graphs_of_the_rarer_operators_match(matches_litert, seed, dtype, first, target):
    # An even seed for one toolchain and an odd one for the other.
    matches_litert(rare_graph(seed + first + first // 10_000 % 2, dtype), **target)


@pytest.mark.parametrize(("first", "target"), TARGETS)
@pytest.mark.parametrize("seed", seeds(3))
def test_int16_graphs_are_bit_exact(matches_litert, seed, first, target):
    streams = seed % 3 == 2
    graph = random_graph(first + 9000 + seed, "int16", streams)
    matches_litert(graph, stream=streams, optimize="ram" if seed % 3 == 1 else "time", samples=3, **target)


def test_the_random_graphs_use_every_operator_but_those_that_keras_leaves_for_shapes():
    used = set()
    for graph in [
        *map(random_graph, range(20)),
        *(rare_graph(seed, "float32") for seed in range(8)),
        rare_graph(0),
    ]:
        model = tflite.Model.GetRootAs(graph, 0)
        codes = map(model.OperatorCodes, range(model.OperatorCodesLength()))
        used |= {tflite.BUILTIN_OPCODE2NAME[code.BuiltinCode()] for code in codes}
    on_shapes = {
        "SHAPE",
        "FILL",
        "ZEROS_LIKE",
        "CAST",
        "FLOOR_DIV",
        "FLOOR_MOD",
        "REDUCE_PROD",
        "LOGICAL_AND",
    }
    spelled_otherwise = {"SQUEEZE", "EXPAND_DIMS", "SLICE", "PADV2", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"}
    assert set(READERS) - used <= on_shapes | spelled_otherwise
