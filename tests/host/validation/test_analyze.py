import pytest

from host.validation.analyze import SAMPLES, analyze
from host.validation.validate import random_samples, trials
from host.virtual.runner import EmulatedRunner
from model.compiler import compile_model
from tools.graphs.layers import Layers


@pytest.mark.parametrize("stream", [False, True])
def test_the_run_that_is_timed_is_the_slowest(stream):
    """The last layer skips zeros, so its time depends on the input."""
    model = Layers()
    image = model.convolution(model.start(1, 7, 5, 3), 9, (3, 3))
    hidden = model.dense(model.reshape(image, 1, -1), 200, "RELU")
    compiled = compile_model(model.finish(model.dense(hidden, 200)), stream=stream)
    runs = trials(EmulatedRunner(compiled, wait_states=4), random_samples(compiled.inputs, SAMPLES))
    cycles = [trial.cycles for trial in runs]
    assert min(cycles) < 0.97 * max(cycles)
    assert analyze(compiled).cycles == pytest.approx(max(cycles), rel=0.005)
