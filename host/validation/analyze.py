"""What a network costs on a Cortex-M4: it is built, and run in the emulator under the cycle estimator."""

from collections import Counter
from dataclasses import dataclass

from host.build.toolchain import Toolchain
from host.validation.validate import emulated_trials, random_samples
from host.virtual.runner import EmulatedRunner
from model.compiler import Compiled

# Dense layers skip zeros, so their time depends on the input. The others take the same time for any.
SAMPLES = 4


@dataclass(frozen=True)
class Analysis:
    cycles: int
    """Of the slowest run, or the slowest step of a stream."""
    layer_cycles: Counter[int]
    """In that run, by the layer's index in the .tflite."""
    flash_bytes: int
    ram_bytes: int
    """The activations, the network's state and the stack."""


def analyze(compiled: Compiled, wait_states: int = 4, toolchain: Toolchain = Toolchain.ZIG) -> Analysis:
    runner = EmulatedRunner(compiled, toolchain, wait_states, rough=True)
    emulated_trials(runner, random_samples(compiled.inputs, SAMPLES))
    core = runner.core
    return Analysis(
        runner.cycles, runner.layer_cycles, core.flash_bytes, core.static_bytes + core.stack_bytes
    )
