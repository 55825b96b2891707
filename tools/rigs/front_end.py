"""Any implementation of frontend.h, on an emulated Cortex-M4."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from host.build.firmware import FIRMWARE, chip_flags
from host.build.frontend_source import FRONTEND_SOURCES, FULL_SCALE, frontend_files
from host.build.generated import bundle_files
from host.build.toolchain import Toolchain
from host.virtual.bare_core import BareCore
from model.backends import Backend
from model.bundle import Bundle
from model.frontend import Frames

BLOCK_SAMPLES = 1 << 13
WAIT_STATES = 4
"""Of the STM32L496's flash at 80 MHz."""
Pcm = NDArray[np.int16]


def to_pcm(samples: NDArray[np.floating]) -> Pcm:
    return np.round(samples * FULL_SCALE).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)


class EmulatedFrontEnd:
    def __init__(
        self,
        bundle: Bundle,
        files: Mapping[str, str],
        sources: Sequence[Path],
        toolchain: Toolchain,
        flags: Sequence[str] = (),
        hard_float: bool = True,
        wait_states: int | None = None,
    ) -> None:
        """`files` are generated ones, by name."""
        self._settings = bundle.settings.front_end
        with tempfile.TemporaryDirectory() as folder:
            for name, text in {**bundle_files(bundle), **files}.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            generated = [Path(folder, name) for name in files if not name.endswith(".h")]
            self.core = BareCore.build(
                [Path(__file__).with_suffix(".c"), *sources, *generated],
                ["driver_feed", "driver_reset"],
                toolchain,
                [*chip_flags(toolchain), f"-I{folder}", f"-DBLOCK_SAMPLES={BLOCK_SAMPLES}", *flags],
                hard_float,
                wait_states,
            )

    @classmethod
    def ours(
        cls,
        bundle: Bundle,
        backend: Backend = "cortex-m4",
        toolchain: Toolchain = Toolchain.ZIG,
        hard_float: bool = True,
        wait_states: int | None = None,
    ) -> Self:
        sources = [FIRMWARE / name for name in FRONTEND_SOURCES]
        return cls(bundle, frontend_files(bundle, backend), sources, toolchain, (), hard_float, wait_states)

    def reset(self, sample_rate: int) -> bool:
        return bool(self.core.call("driver_reset", sample_rate))

    def feed(self, pcm: Pcm, block: int = BLOCK_SAMPLES) -> Frames:
        """The frames that these samples complete, when they are fed so many at a time."""
        columns, data = 1 + self._settings.bands, bytearray()
        for start in range(0, len(pcm), block):
            frames = self._feed_block(pcm[start : start + block], keep_frames=True)
            data += self.core.read(self.core.addresses["driver_frames"], 4 * columns * frames)
        rows = np.frombuffer(data, np.float32).reshape(-1, columns)
        return Frames(rows[:, 1:], rows[:, 0])

    def cycles(self, pcm: Pcm, block: int) -> int:
        """The estimated cost of feeding these samples."""
        before = self.core.cycles
        for start in range(0, len(pcm), block):
            self._feed_block(pcm[start : start + block], keep_frames=False)
        return self.core.cycles - before

    def _feed_block(self, pcm: Pcm, keep_frames: bool) -> int:
        self.core.write(self.core.addresses["driver_pcm"], pcm.tobytes())
        return self.core.call("driver_feed", len(pcm), keep_frames)
