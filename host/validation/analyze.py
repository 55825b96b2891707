"""What a network costs on a core: it is built, and run in the emulator."""

from collections import Counter
from dataclasses import dataclass

from host.build.toolchain import Toolchain
from host.targets.cores import CORTEX_M4, Core
from host.validation.validate import emulated_trials, random_samples
from host.virtual.runner import EmulatedRunner
from model.compiler import Compiled

# Layers that skip zeros take a time that depends on the input. The fifth, quiet noise, often leaves fewest.
SAMPLES = 5


@dataclass(frozen=True)
class Analysis:
    cycles: int
    """Of the slowest run, or the slowest step of a stream."""
    layer_cycles: Counter[int]
    """In that run, by the layer's index in the .tflite."""
    flash_bytes: int
    ram_bytes: int
    """The activations, the network's state and the stack."""


def analyze(
    compiled: Compiled,
    wait_states: int | None = 4,
    toolchain: Toolchain = Toolchain.ZIG,
    core: Core = CORTEX_M4,
) -> Analysis:
    """Without `wait_states`, each instruction counts as one cycle."""
    runner = EmulatedRunner(compiled, toolchain, wait_states, rough=True, core=core)
    emulated_trials(runner, random_samples(compiled.inputs, SAMPLES))
    ram_bytes = runner.core.static_bytes + runner.core.stack_bytes
    return Analysis(runner.cycles, runner.layer_cycles, runner.core.flash_bytes, ram_bytes)
