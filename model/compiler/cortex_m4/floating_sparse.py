"""A float convolution after a ReLU, which branches past each input that is zero.

It takes one position and up to 16 channels at a time. Their weights are first copied to RAM, input by
input, so that one instruction loads half of those that an input needs:

    cmp x, #0;  beq next;  vldm {w0-w7};  w0…w7 *= x;  s0…s7 += w0…w7;  and the same for s8…s15
"""

from dataclasses import dataclass

import numpy as np

from model.compiler.cortex_m4.assembler import CACHE_BYTES, Assembler, Offsets, Pointer
from model.compiler.cortex_m4.block import straight
from model.compiler.cortex_m4.direct import window_runs
from model.compiler.operators.convolution import Convolution, Weighted

MOST_CHANNELS, LOADED_AT_ONCE = 16, 8
INPUT, FIRST_WEIGHT = "s30", 16
FLOAT_BYTES = 4
# In a pass of the loop that copies weights.
COPIED_WORDS = 8
# The share of inputs that are taken not to be zero, in ranking this kernel.
DENSITY = 0.62


@dataclass(frozen=True)
class Skipping:
    layer: Convolution

    @property
    def channels(self) -> int:
        """In a group."""
        channels = len(self.layer.weights)
        return -(-channels // -(-channels // MOST_CHANNELS))

    @property
    def weight_bytes(self) -> int:
        return self.channels * int(self.layer.weights[0].nbytes)

    def cycles(self, positions: int) -> float:
        """An estimate, good enough to rank kernels."""
        taps, channels = int(self.layer.weights[0].size), self.channels
        position = taps * (7 + DENSITY * (3 * channels + 2)) + 5 * channels + 20
        return -(-len(self.layer.weights) // channels) * (positions * position + 6 * taps * channels)


def plan(layer: Weighted, scratch_bytes: int) -> Skipping | None:
    """Zero times a weight that is not finite is not zero."""
    if isinstance(layer, Convolution) and layer.follows_relu and np.isfinite(layer.weights).all():
        return Skipping(layer) if Skipping(layer).weight_bytes <= scratch_bytes else None
    return None


def copy_weights(asm: Assembler, plan: Skipping, source: Pointer, target: Pointer) -> None:
    """From channels × inputs to inputs × channels."""

    def copy(passes: list[Offsets]) -> None:
        with straight(asm) as block:
            for offset, to_offset in passes:
                block.store(block.load(source, offset), target, to_offset)

    taps = int(plan.layer.weights[0].size)
    loops = [
        (plan.channels, taps * FLOAT_BYTES, FLOAT_BYTES),
        (taps, FLOAT_BYTES, plan.channels * FLOAT_BYTES),
    ]
    with asm.using(source, target):
        asm.nest(loops, (source, target), COPIED_WORDS, copy)


def accumulate(asm: Assembler, plan: Skipping, source: Pointer, weights: Pointer) -> None:
    """Add one window's products to s0, s1 and so on."""
    layer, channels = plan.layer, plan.channels
    step = channels * FLOAT_BYTES

    def multiply(passes: list[Offsets]) -> None:
        row, *values = asm.free
        for value, (offset, _) in zip(values, passes, strict=False):
            asm.emit("ldr", value, asm.address(source, offset))
        for value, (_, offset) in zip(values, passes, strict=False):
            asm.emit("cmp", value, 0)
            asm.branch("eq", f"{(skipped := asm.label())}f")
            asm.emit("addw", row, str(weights.register), offset - weights.at)
            asm.emit("vmov", INPUT, value)
            for first in range(0, channels, LOADED_AT_ONCE):
                loaded = [
                    f"s{FIRST_WEIGHT + index}" for index in range(min(LOADED_AT_ONCE, channels - first))
                ]
                asm.emit("vldmia", f"{row}!", f"{{{', '.join(loaded)}}}")
                for weight in loaded:
                    asm.emit("vmul.f32", weight, weight, INPUT)
                for total, weight in enumerate(loaded, start=first):
                    asm.emit("vadd.f32", f"s{total}", f"s{total}", weight)
            asm.place(skipped)

    outer, run = window_runs(layer, layer.input)
    loops = [*((count, stride, taps * step) for count, stride, taps in outer), (run, FLOAT_BYTES, step)]
    # In bytes of code: the loops with each sum's store, and an input's test, loads, products and additions.
    around_bytes, input_bytes = 80 + 24 * channels, 8 * channels + 26
    asm.nest(
        loops,
        (source, weights),
        min((CACHE_BYTES - around_bytes) // input_bytes, len(asm.free) - 1),
        multiply,
    )
