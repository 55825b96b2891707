"""Runs a compiled network by itself: on this PC, or on an emulated core with no board around it."""

import ctypes
import math
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from host.build.cache import cached
from host.build.toolchain import LIBRARY_SUFFIX, Toolchain, build_library, identity, pc_command
from host.targets.cores import CORTEX_M4, Core
from host.virtual.bare_core import PAGE, BareCore
from model.compiler import Compiled

APPLICATION = Path(__file__).with_suffix(".c")
FUNCTIONS = ("runner_run", "runner_step", "runner_reset", "runner_input", "runner_output")
LAYER_PORT = 0x40000000

Array = NDArray[Any]


class Runner:
    """A network compiled with the default name and the legacy API."""

    def __init__(self, compiled: Compiled) -> None:
        self.compiled = compiled
        self.reset()
        self._inputs = [self._call("runner_input", index) for index in range(len(compiled.inputs))]
        self._outputs = [self._call("runner_output", index) for index in range(len(compiled.outputs))]

    def reset(self) -> None:
        self._call("runner_reset")

    def run(self, *inputs: Array) -> list[Array]:
        outputs = self._infer("runner_run", inputs)
        assert outputs is not None
        return outputs

    def step(self, frames: Array) -> list[Array] | None:
        """The outputs after `step_frames` more frames, or None until a window has been fed."""
        return self._infer("runner_step", [frames])

    def _infer(self, function: str, inputs: Sequence[Array]) -> list[Array] | None:
        for address, port, values in zip(self._inputs, self.compiled.inputs, inputs, strict=True):
            if values.dtype != port.dtype or values.size > math.prod(port.shape):
                raise ValueError(f"expected {port.dtype} {port.shape}, not {values.dtype} {values.shape}")
            self._write(address, values.tobytes())
        if not self._call(function) & 1:
            return None
        return [
            np.frombuffer(
                self._read(address, math.prod(port.shape) * port.dtype.itemsize), port.dtype
            ).reshape(port.shape)
            for address, port in zip(self._outputs, self.compiled.outputs, strict=True)
        ]

    def _call(self, function: str, argument: int = 0) -> int:
        raise NotImplementedError

    def _read(self, address: int, nbytes: int) -> bytes:
        raise NotImplementedError

    def _write(self, address: int, data: bytes) -> None:
        raise NotImplementedError


def _sources(compiled: Compiled, folder: Path) -> list[Path]:
    for name, text in compiled.files.items():
        (folder / name).write_bytes(text.encode())
    return [APPLICATION, *sorted(folder.glob("*.[cS]"))]


class DesktopRunner(Runner):
    """For the portable back end. Runners of one network share its state."""

    def __init__(self, compiled: Compiled) -> None:
        def build(work: Path) -> None:
            with tempfile.TemporaryDirectory() as folder:
                build_library(_sources(compiled, Path(folder)), work / "network", ["-I", folder, "-std=c99"])

        built = cached("runner", [APPLICATION, *compiled.files.values(), *identity(pc_command())], build)
        self._library = ctypes.CDLL(str(built / f"network{LIBRARY_SUFFIX}"))
        self._library.runner_input.restype = self._library.runner_output.restype = ctypes.c_void_p
        super().__init__(compiled)

    def _call(self, function: str, argument: int = 0) -> int:
        return int(getattr(self._library, function)(argument))

    def _read(self, address: int, nbytes: int) -> bytes:
        return ctypes.string_at(address, nbytes)

    def _write(self, address: int, data: bytes) -> None:
        ctypes.memmove(address, data, len(data))


class EmulatedRunner(Runner):
    """It counts the cycles of each call, and of each layer in it, as `BareCore` does."""

    def __init__(
        self,
        compiled: Compiled,
        toolchain: Toolchain = Toolchain.ZIG,
        wait_states: int | None = None,
        hard_float: bool = True,
        rough: bool = False,
        core: Core = CORTEX_M4,
    ) -> None:
        self.cycles = self._layer_started = 0
        self.layer_cycles = Counter[int]()
        with tempfile.TemporaryDirectory() as folder:
            flags = ["-I", folder, f"-DEARMARK_LAYER_DONE(index)=(*(volatile int *){LAYER_PORT:#x} = index)"]
            self.core = BareCore.build(
                _sources(compiled, Path(folder)),
                FUNCTIONS,
                toolchain,
                flags,
                hard_float,
                wait_states,
                rough,
                core,
            )
        self.core.cpu.mmio_map(LAYER_PORT, PAGE, None, None, self._layer_done, None)
        super().__init__(compiled)

    def time_in_full(self, *inputs: Array) -> None:
        """Estimate, however roughly it did so far, a run on these inputs or the step that completes them."""
        if step := self.compiled.step_frames:
            self.run(np.roll(inputs[0], step, axis=1))
            self.core.counter.count_in_full()
            self.step(inputs[0][:, -step:])
        else:
            self.core.counter.count_in_full()
            self.run(*inputs)

    def _layer_done(self, cpu: object, offset: int, size: int, index: int, _: object) -> None:
        self.layer_cycles[ctypes.c_int32(index).value] += self.core.cycles - self._layer_started
        self._layer_started = self.core.cycles

    def _call(self, function: str, argument: int = 0) -> int:
        self.layer_cycles = Counter()
        started = self._layer_started = self.core.cycles
        result = self.core.call(function, argument)
        self.cycles = self.core.cycles - started
        return result

    def _read(self, address: int, nbytes: int) -> bytes:
        return self.core.read(address, nbytes)

    def _write(self, address: int, data: bytes) -> None:
        self.core.write(address, data)
