"""Convolutions, depthwise and dense layers on int16, whose inputs are already the halfwords of SMLAD.

A tile is a few positions of two channels. Their record holds the weights, then the rescaling:

    convolution   for each four taps, a word of each channel, in the order 0 2 1 3 that SXTB16 undoes
    depthwise     for each tap, a word with a halfword of each channel

Where the sums provably fit in 32 bits, SMMLA by the short mantissa rescales them. Otherwise, and for
the other roundings, SMLALD sums in 64 bits and the portable C rescales.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from model.compiler.calls import Call, call
from model.compiler.cortex_m4.assembler import (
    REGISTERS,
    Assembler,
    Offsets,
    Unsuited,
    tile_indices,
    tile_starts,
)
from model.compiler.cortex_m4.block import Block, straight
from model.compiler.cortex_m4.pairwise import clamped
from model.compiler.cortex_m4.staging import padded_shape, staged, tallest_band
from model.compiler.fixed_point import INT32_MAX
from model.compiler.graph import Array, Tensor
from model.compiler.operators.convolution import Depthwise, Weighted
from model.compiler.operators.rearrange import merge_loops, strides_of

PAIR, QUAD, SUM_BYTES = 2, 4, 8
MOST_STEPS = 8
# SMMLA drops 32 bits, of which the mantissa's place makes up 16, and the shift must drop one more to round.
MOST_EXPONENT = -2


@dataclass(frozen=True)
class Wide:
    layer: Weighted

    @cached_property
    def rescales(self) -> bool:
        layer = self.layer
        fits = np.abs(layer.sum_limits(*layer.input.extremes)).max() <= INT32_MAX
        is_short = layer.has_wide_sums and not layer.rounds_once
        return bool(fits and is_short and layer.multiplier.exponent.max() <= MOST_EXPONENT)

    @property
    def is_depthwise(self) -> bool:
        return isinstance(self.layer, Depthwise)

    @property
    def group(self) -> int:
        return min(PAIR, self.layer.output.shape[2])

    @property
    def sum_registers(self) -> int:
        return 1 if self.rescales or self.is_depthwise else 2

    @cached_property
    def runs(self) -> tuple[list[Offsets], int]:
        """The loops of (count, stride in the input's values) over a window's runs, and a run's length."""
        layer = self.layer
        _, width, depth = padded_shape(layer, 1)
        strides = layer.rows.dilation * width * depth, layer.columns.dilation * depth, 1
        loops = merge_loops(layer.weights.shape[1:], strides)
        return (
            (loops[:-1], loops[-1][0])
            if loops and loops[-1][1] == 1 and not self.is_depthwise
            else (loops, 1)
        )

    def steps(self) -> list[Offsets]:
        """The loops of (count, bytes in the input, bytes in the record)."""
        outer, run = self.runs
        loops, stride = [], 4 if self.is_depthwise else 4 * self.group
        for count, values in reversed([*outer, (-(-run // QUAD), QUAD)]):
            loops.append((count, 2 * values, stride))
            stride *= count
        return [loop for loop in reversed(loops) if loop[0] > 1]

    @cached_property
    def weights(self) -> Array:
        """As bytes, for each group of channels."""
        layer, run = self.layer, self.runs[1]
        grouped = layer.weights[tile_indices(len(layer.weights), self.group)]
        if self.is_depthwise:
            words = grouped.reshape(len(grouped), PAIR, -1).swapaxes(1, 2).astype("<i2")
        else:
            runs = np.pad(
                grouped.reshape(len(grouped), self.group, -1, run), [(0, 0)] * 3 + [(0, -run % QUAD)]
            )
            words = runs.reshape(len(grouped), self.group, -1, QUAD)[..., (0, 2, 1, 3)].swapaxes(1, 2)
        return np.ascontiguousarray(words).view(np.int8).reshape(len(grouped), -1)

    def records(self) -> Array:
        if not self.rescales:
            return self.weights
        factor = self.layer.multiplier
        shift = -1 - factor.exponent
        constants = np.stack([self.layer.bias, factor.short_mantissa << 16, 1 << (shift - 1), shift], axis=1)
        grouped = constants.astype("<i4")[tile_indices(len(constants), self.group)]
        return np.hstack([self.weights, grouped.view(np.int8).reshape(len(grouped), -1)])


def convolve(layer: Weighted, scratch_bytes: int) -> list[Call]:
    plan = Wide(layer)
    if isinstance(layer, Depthwise) and (layer.depth_multiplier > 1 or layer.taps >= 512):
        raise Unsuited
    rows, records = (
        tallest_band(layer, scratch_bytes // (1 if plan.rescales else 2)),
        Tensor.constant(plan.records()),
    )
    if not plan.rescales:
        rows = max(min(rows, scratch_bytes // 2 // (layer.output.row_bytes // 2 * SUM_BYTES)), 1)
    calls = []
    for start in tile_starts(layer.output.shape[0], rows):
        padding, band = staged(layer.band(start, start + rows), 0)
        # Two words for each sum, since buffers are aligned only to a word.
        target = band.output if plan.rescales else Tensor.empty([2 * band.output.size], np.uint32)
        calls += [
            *padding,
            Call(_write(plan, band, records.row_bytes).routine(), (band.input, target, records)),
        ]
        if not plan.rescales:
            fields = {"rows": band.output.size // len(layer.bias), "channels": len(layer.bias)}
            calls.append(
                call("wide", "finish_s16", target, band.output, **fields, ending=layer.ending_fields())
            )
    return calls


def _write(plan: Wide, band: Weighted, record_bytes: int) -> Assembler:
    asm, width = Assembler("wide", 3), 2 if plan.rescales else SUM_BYTES
    source, output, record = asm.arguments
    moves = [{source: step, output: output_step // 2 * width} for step, output_step in band.position_bytes]
    along = int(band.output.shape[1] > 1)
    positions = min(band.output.shape[along], 3 if plan.sum_registers == 1 else 1)
    units = {output: width} | ({source: strides_of(band.input)[2]} if plan.is_depthwise else {})

    def write(unroll: int) -> None:
        with asm.tiles(band.output.shape[along], positions, moves[along]):
            _tile(asm, plan, positions, (moves[along][source], moves[along][output], width), unroll)

    with (
        asm.using(source, record),
        asm.tiles(band.output.shape[2], plan.group, units, {record: record_bytes}),
        asm.loop(band.output.shape[1 - along], moves[1 - along]),
    ):
        asm.within_cache(write, MOST_STEPS)
    return asm


def _tile(asm: Assembler, plan: Wide, positions: int, strides: Offsets, unroll: int) -> None:
    (source, output, record), (step, output_step, width) = asm.arguments, strides
    registers = REGISTERS[-plan.group * positions * plan.sum_registers :]
    sums = np.reshape(registers, (plan.group, positions, -1)).tolist()

    def multiply(block: Block, offset: int, weight_offset: int) -> None:
        if plan.is_depthwise:
            weights = block.load(record, weight_offset)
            for position in range(positions):
                pixels = block.load(source, offset + position * step)
                for mnemonic, totals in zip(("smlabb", "smlatt"), sums, strict=True):
                    block.emit(mnemonic, *totals[position], pixels, weights, *totals[position])
            return
        for half in range(2):
            words = (block.load(record, weight_offset + 4 * channel) for channel in range(plan.group))
            filters = [block.op("sxtb16", word, f"ror #{8 * half}") for word in words]
            for position in range(positions):
                pixels = block.load(source, offset + position * step + 4 * half)
                for totals, weights in zip(sums, filters, strict=True):
                    total = totals[position]
                    if len(total) == 2:
                        block.emit("smlald", *total, pixels, weights)
                    else:
                        block.emit("smlad", *total, pixels, weights, *total)

    def multiply_all(passes: list[Offsets]) -> None:
        with straight(asm) as block:
            for offsets in passes:
                multiply(block, *offsets)

    def finish(block: Block, total: Sequence[str], channel: int, at: int) -> None:
        if not plan.rescales:
            block.store(total[0], output, at)
            block.store(total[1] if len(total) == 2 else block.op("asr", total[0], 31), output, at + 4)
            return
        first = plan.weights.shape[1] + 16 * channel
        bias, mantissa, half, shift = (block.load(record, first + 4 * index) for index in range(4))
        product = block.op("smmla", block.op("add", given[total[0]], bias), mantissa, half)
        result = clamped(block, block.op("asr", product, shift), int(plan.layer.low), int(plan.layer.high))
        block.store(result, output, at, "strh")

    with asm.holding(*registers):
        for register in registers:
            asm.emit("mov", register, 0)
        asm.nest(plan.steps(), (source, record), unroll, multiply_all)
        with asm.using(output), straight(asm) as block:
            given = {register: block.given(register) for register in registers if plan.rescales}
            for channel, totals in enumerate(sums):
                for position, total in enumerate(totals):
                    finish(block, total, channel, position * output_step + channel * width)
