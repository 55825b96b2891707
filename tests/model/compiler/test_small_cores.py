"""The portable code's own arithmetic for cores with no long multiplication or doubles."""

import itertools
import math
import struct
from fractions import Fraction
from importlib import resources

import numpy as np
import pytest

from host.targets.cores import CORTEX_M0PLUS
from host.validation.validate import compare, random_samples, trials
from host.virtual.bare_core import BareCore
from host.virtual.runner import EmulatedRunner
from model.compiler import compile_model
from tools.graphs.layers import Layers

SOURCE = """
#include "common.h"
double factor;
int32_t product(int32_t a, int32_t b) { return high_product(a, b); }
int32_t scaled(int32_t value) { return scale_rounding_once_quickly(value, &factor); }
"""


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    source = tmp_path_factory.mktemp("m0") / "arithmetic.c"
    source.write_text(SOURCE)
    flags = ["-I", str(resources.files("model.compiler") / "portable")]
    return BareCore.build([source], ["product", "scaled"], flags=flags, core=CORTEX_M0PLUS)


def signed(core, function, *arguments):
    return (core.call(function, *(value % 2**32 for value in arguments)) + 2**31) % 2**32 - 2**31


def test_a_product_in_halves_equals_the_long_one(core):
    edges = [0, 1, -1, 0x7FFF, 0x8000, 0xFFFF, -0x10000, 1 << 30, -(1 << 30), 2**31 - 1, 1 - 2**31]
    values = [*edges, *np.random.default_rng(0).integers(1 - 2**31, 2**31, 12).tolist()]
    for a, b in itertools.product(values, repeat=2):
        assert signed(core, "product", a, b) == (a * b + (1 << 30)) >> 31


def test_rounding_once_in_integers_equals_doubles_on_both_sides_of_a_half(core):
    for factor in (0.5, 0.25, 2**-9, 3 * 2**-12, *2 ** np.random.default_rng(0).uniform(-23, 1, 30)):
        core.write(core.addresses["factor"], struct.pack("<d", factor))
        for steps, offset in itertools.product((-200.5, -0.5, 0.5, 77.5), range(-3, 4)):
            value = round(steps / factor) + offset
            product = Fraction(value * factor)
            assert signed(core, "scaled", value) == math.copysign(int(abs(product) + Fraction(1, 2)), product)


def test_part_filled_tiles_padding_and_depth_multipliers_match_litert():
    model = Layers()
    image = model.convolution(model.start(1, 7, 6, 3), 18, (3, 3), padding="SAME", activation="RELU")
    image = model.depthwise(model.depthwise(image, 1, (3, 2), padding="SAME"), 2, (2, 2))
    tflite = model.finish(image, model.dense(model.reshape(image, 1, -1), 5))
    compiled = compile_model(tflite, backend="portable")
    result = compare(
        tflite, trials(EmulatedRunner(compiled, core=CORTEX_M0PLUS), random_samples(compiled.inputs, 5))
    )
    assert (result.wrong_values, result.runs) == (0, 5)
