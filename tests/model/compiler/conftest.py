import pytest

from host.build.toolchain import Toolchain
from host.validation.validate import compare, random_samples, trials
from host.virtual.runner import DesktopRunner, EmulatedRunner
from model.compiler import compile_model


@pytest.fixture
def matches_litert():
    """Compile a model, run it on noise and on saturated inputs, and require LiteRT's outputs."""

    def check(tflite, toolchain=Toolchain.ZIG, hard_float=True, samples=5, **options):
        compiled = compile_model(tflite, **options)
        if options.get("backend") == "portable":
            runner = DesktopRunner(compiled)
        else:
            runner = EmulatedRunner(compiled, toolchain, hard_float=hard_float)
        result = compare(tflite, trials(runner, random_samples(compiled.inputs, samples)))
        assert result.values > 0
        assert result.wrong_values == 0, result
        return compiled

    return check
