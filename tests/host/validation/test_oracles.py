import numpy as np
import pytest

from host.validation.oracles import litert_outputs
from model.errors import EarmarkError
from model.reference import Reference
from tools.graphs.builder import ModelBuilder

SAMPLE = [np.arange(-6, 6, dtype=np.int8).reshape(1, 2, 3, 2)]


def depthwise(bias_axis):
    model = ModelBuilder()
    inputs = [
        model.input((1, 2, 3, 2), "int8", 0.5),
        model.constant([[[[3, -5]]]], "int8", [0.25, 0.5], axis=3),
        model.constant([7, 9], "int32", [0.125, 0.25], axis=bias_axis),
    ]
    output, options = (
        model.tensor((1, 2, 3, 2), "int8", 0.25),
        {"strideH": 1, "strideW": 1, "depthMultiplier": 1},
    )
    return model.finish(
        model.operator("DEPTHWISE_CONV_2D", inputs, output, "DepthwiseConv2DOptions", **options)
    )


def test_a_bias_with_the_axis_of_its_weights_is_judged_as_if_it_had_its_own():
    np.testing.assert_array_equal(
        litert_outputs(depthwise(3), [SAMPLE]), [Reference(depthwise(0)).run(*SAMPLE)]
    )


@pytest.mark.parametrize(("operator", "reason"), [("ADD", "it crashed"), ("RSQRT", "Rsqrt is only defined")])
def test_a_model_that_stops_litert_gives_an_error(operator, reason):
    """LiteRT aborts on a sum whose output is a million times finer than its inputs."""
    model = ModelBuilder()
    source, output = model.input((1, 2, 3, 2), "int8", 1.0), model.tensor((1, 2, 3, 2), "int8", 1e-7)
    model.operator(operator, [source] * (1 + (operator == "ADD")), output, "AddOptions" * (operator == "ADD"))
    with pytest.raises(EarmarkError, match=f"LiteRT cannot run the model.*{reason}"):
        litert_outputs(model.finish(output), [SAMPLE])
