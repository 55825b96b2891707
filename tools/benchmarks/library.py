"""What the exported library costs a product: flash, RAM and estimated cycles, on an emulated core."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from host.build.export_listener import export_listener
from host.build.firmware import chip_flags
from host.build.toolchain import Toolchain
from host.virtual.bare_core import BareCore
from model.bundle import Bundle
from tools.rigs.front_end import WAIT_STATES, to_pcm

BLOCK_SAMPLES = 256
PRODUCT = f"""
#include "earmark.h"
int16_t block[{BLOCK_SAMPLES}];
static void ignore(const earmark_sound *sound, void *context) {{ (void)sound, (void)context; }}
int start(uint32_t sample_rate_hz) {{ return earmark_init(sample_rate_hz, ignore, NULL); }}
"""


def measure(core: BareCore, rate: int, deviation: float, seconds: int) -> str:
    before = core.cycles
    assert core.call("start", rate) == 0
    starting, calls = core.cycles - before, []
    noise = np.random.default_rng(0).normal(0, deviation, (seconds * rate // BLOCK_SAMPLES, BLOCK_SAMPLES))
    for block in to_pcm(noise):
        core.write(core.addresses["block"], block.tobytes())
        before = core.cycles
        assert core.call("earmark_feed", core.addresses["block"], BLOCK_SAMPLES) == 0
        calls.append(core.cycles - before)
    per_second = sum(calls) * rate / noise.size
    return (
        f"{per_second / 1e6:.2f}M a second, {max(calls) / 1e6:.2f}M in a call, {starting / 1e6:.2f}M to start"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a bundle; the default is the shipped one")
    parser.add_argument("--toolchain", type=Toolchain, default=Toolchain.GCC)
    parser.add_argument("--seconds", type=int, default=9)
    options = parser.parse_args()
    bundle, toolchain = Bundle.load(options.model), options.toolchain
    rate = bundle.settings.front_end.sample_rate
    with tempfile.TemporaryDirectory() as folder:
        export_listener(bundle, folder)
        Path(folder, "product.c").write_text(PRODUCT)
        sources, symbols = (
            sorted(Path(folder).glob("*.[cS]")),
            ["start", "earmark_feed", "earmark_finish", "block"],
        )
        hard, soft = (
            BareCore.build(sources, symbols, toolchain, chip_flags(toolchain), hard_float, WAIT_STATES)
            for hard_float in (True, False)
        )
    for name, core, case_rate, deviation in (
        ("loud sound", hard, rate, 0.1),
        ("silence", hard, rate, 0),
        ("loud sound", hard, 3 * rate, 0.1),
        ("loud sound, no FPU", soft, rate, 0.1),
    ):
        print(
            f"{case_rate:6} Hz, {name:19}", measure(core, case_rate, deviation, options.seconds), flush=True
        )
    ram_bytes = hard.static_bytes - hard.symbol_bytes["block"]
    print(f"Flash {hard.flash_bytes:,} bytes, RAM {ram_bytes:,}, stack {hard.stack_bytes:,}")


if __name__ == "__main__":
    main()
