"""Bilinear resizing of int8, a channel at a time.

Each output row and column has a record of three words: the offsets of the inputs on either side, and
their two weights as halfwords. The weights sum to 2^10 along each axis, so the total has 20 more bits.
"""

import numpy as np

from model.compiler.calls import Call
from model.compiler.cortex_m4.assembler import REGISTERS, Assembler, Offsets
from model.compiler.cortex_m4.block import straight
from model.compiler.graph import Tensor
from model.compiler.operators.rearrange import strides_of
from model.compiler.operators.resize import PLACE_BITS, Between, Bilinear

RECORD_BYTES = 12
UNROLL = 4


def _records(axis: Between, pitch: int) -> Tensor:
    second = axis.weight.astype(np.int32)
    words = [axis.first * pitch, axis.second * pitch, second << 16 | (1 << PLACE_BITS) - second]
    return Tensor.constant(np.stack(words, axis=1).astype(np.int32))


def bilinear(layer: Bilinear) -> list[Call]:
    (height, width, channels), asm = layer.output.shape, Assembler("bilinear", 4)
    source, output, rows, columns = asm.arguments
    *lines, upper_weight, lower_weight = held = REGISTERS[-4:]

    def blend(passes: list[Offsets]) -> None:
        with straight(asm) as block:
            for record, target in passes:
                *sides, weights = (block.load(columns, record + offset) for offset in (0, 4, 8))
                pairs = [[block.op("ldrsb", f"[{line}", side, "lsl #0]") for side in sides] for line in lines]
                upper, lower = (
                    block.op("smlabt", right, weights, block.op("smulbb", left, weights))
                    for left, right in pairs
                )
                total = block.op("mla", lower, lower_weight, block.op("mul", upper, upper_weight))
                rounded = block.op("add", block.op("add", total, total, "asr #31"), 1 << (2 * PLACE_BITS - 1))
                block.store(block.op("asr", rounded, 2 * PLACE_BITS), output, target, "strb")

    with (
        asm.loop(channels, {source: 1, output: 1}),
        asm.loop(height, {rows: RECORD_BYTES, output: width * channels}),
        asm.holding(*held),
    ):
        with asm.using(source, rows):
            for offset, register in zip((0, 4, 8), (*lines, lower_weight), strict=True):
                asm.emit("ldr", register, asm.address(rows, offset))
            for line in lines:
                asm.emit("add", line, line, str(source.register))
            asm.emit("uxth", upper_weight, lower_weight)
            asm.emit("lsr", lower_weight, lower_weight, 16)
        with asm.using(columns, output):
            asm.nest([(width, RECORD_BYTES, channels)], (columns, output), UNROLL, blend)
    tables = map(_records, (layer.rows, layer.columns), strides_of(layer.input))
    return [Call(asm.routine(), (layer.input, layer.output, *tables))]
