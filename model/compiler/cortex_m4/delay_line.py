"""A depthwise layer with one position, as a model with state runs over the history that it keeps.

No weight is used twice, so none stays in a register. A tile is four channels, and a step two taps:

    a0 b0 c0 d0   PKHBT → a0 b0 a1 b1   SXTB16 → (a0, a1) and (b0, b1)
    a1 b1 c1 d1   PKHTB → c0 d0 c1 d1   SXTB16 → (c0, c1) and (d0, d1)

The weights are stored in the order of the packed words, and the rescaling after them.
"""

import numpy as np

from model.compiler.calls import Call
from model.compiler.cortex_m4.assembler import REGISTERS, Assembler, Offsets, tile_indices
from model.compiler.cortex_m4.block import straight
from model.compiler.cortex_m4.movement import clamp
from model.compiler.cortex_m4.rescale import Rescale
from model.compiler.graph import Tensor
from model.compiler.operators.convolution import Depthwise
from model.compiler.operators.rearrange import merge_loops, strides_of

CHANNELS, STEP_BYTES = 4, 8
# The code runs for only a few tiles, so each line of it costs a wait for flash.
MOST_STEPS = 6


def _taps(layer: Depthwise) -> list[Offsets]:
    row, column, _ = strides_of(layer.input)
    return merge_loops(layer.weights.shape[1:3], (layer.rows.dilation * row, layer.columns.dilation * column))


def suits(layer: Depthwise) -> bool:
    is_plain = layer.input.is_int8 and layer.depth_multiplier == 1 and not layer.pads
    return is_plain and layer.output.size == layer.output.shape[2] >= CHANNELS and len(_taps(layer)) == 1


def convolve(layer: Depthwise) -> list[Call]:
    ((taps, pitch),), rescale = _taps(layer), Rescale.of_layer(layer)
    groups = tile_indices(layer.output.size, CHANNELS)
    weights = np.pad(layer.weights.reshape(-1, taps), ((0, 0), (0, taps % 2)))[groups]
    # From groups × halves × channels × steps × taps.
    words = weights.reshape(len(groups), 2, 2, -1, 2).transpose(0, 3, 1, 4, 2).reshape(len(groups), -1)
    records = Tensor.constant(np.hstack([words, rescale.records()[groups].reshape(len(groups), -1)]))
    asm, sums = Assembler("delay_line", 3), REGISTERS[-CHANNELS:]
    source, output, record = asm.arguments

    def multiply(passes: list[Offsets], to_second: int = pitch) -> None:
        with straight(asm) as block:
            for offset, weight_offset in passes:
                first, second = block.load(source, offset), block.load(source, offset + to_second)
                halves = (
                    block.op("pkhbt", first, second, "lsl #16"),
                    block.op("pkhtb", second, first, "asr #16"),
                )
                for channel, total in enumerate(sums):
                    pair = halves[channel // 2], block.load(record, weight_offset + channel // 2 * 4)
                    widened = (block.op("sxtb16", word, f"ror #{channel % 2 * 8}") for word in pair)
                    block.emit("smlad", total, *widened, total)

    with (
        asm.using(*asm.arguments),
        asm.tiles(layer.output.size, CHANNELS, {source: 1, output: 1}, {record: records.row_bytes}),
        asm.holding(*sums),
    ):
        for register in sums:
            asm.emit("mov", register, 0)
        asm.nest([(taps // 2, 2 * pitch, STEP_BYTES)], (source, record), MOST_STEPS, multiply)
        if taps % 2:
            multiply([((taps - 1) * pitch, taps // 2 * STEP_BYTES)], to_second=0)
        with straight(asm) as block:
            for channel, total in enumerate(list(map(block.given, sums))):
                constants = rescale.constants(block, record, words.shape[1] + channel * rescale.record_bytes)
                block.store(rescale.emit(block, [total], constants)[0], output, channel, "strb")
    return [
        Call(asm.routine(), (layer.input, layer.output, records)),
        *clamp(layer.output, layer.low, layer.high),
    ]
