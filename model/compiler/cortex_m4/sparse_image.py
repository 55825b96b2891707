"""A convolution after a ReLU at a few dozen positions, too few to repay packing its weights.

The whole band goes into one list (see `sparse_list`), in which each row of a window is a run of entries.
A group's weights are copied to RAM, where no position waits for them. The scratch space holds:

    weights:     a group's
    marks:       | the list's end | Σx |  before each pixel, and after the last
    windows:     | starting sums | and for each row: | weights | first entry | code | end |
    the list
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from model.compiler.calls import Call
from model.compiler.cortex_m4 import sparse_list
from model.compiler.cortex_m4.assembler import LINE_BYTES, Assembler, Pointer
from model.compiler.cortex_m4.block import straight
from model.compiler.cortex_m4.direct import FLASH_CYCLES_PER_BYTE
from model.compiler.cortex_m4.movement import copy_words
from model.compiler.cortex_m4.rescale import Rescale
from model.compiler.cortex_m4.sparse_list import DENSITY, GROUP, LISTING_CYCLES, PASSES, STARTING_BYTES, SUMS
from model.compiler.cortex_m4.staging import in_bands, padded_shape, staged_bytes
from model.compiler.graph import Tensor
from model.compiler.operators.convolution import Convolution

MARK_BYTES, RUN_BYTES = 8, 16


@dataclass(frozen=True)
class SparseImage:
    layer: Convolution
    band_rows: int

    @property
    def weight_format(self) -> tuple[object, ...]:
        return "sparse", 1

    @property
    def pixels(self) -> int:
        rows, columns, _ = padded_shape(self.layer, self.band_rows)
        return rows * columns

    @property
    def inputs(self) -> int:
        return self.pixels * self.layer.input.shape[2]

    @property
    def positions(self) -> int:
        return self.band_rows * self.layer.output.shape[1]

    @property
    def weight_bytes(self) -> int:
        return GROUP * int(self.layer.weights[0].size)

    @property
    def window_bytes(self) -> int:
        return STARTING_BYTES + RUN_BYTES * self.layer.rows.size

    @property
    def scratch_parts(self) -> tuple[int, int, int, int]:
        marks, entries = MARK_BYTES * (self.pixels + 1), PASSES.entry_bytes * (self.inputs + 1)
        return self.weight_bytes, marks, self.positions * self.window_bytes, entries

    @property
    def scratch_bytes(self) -> int:
        return sum(self.scratch_parts) + staged_bytes(self.layer, self.band_rows)

    @property
    def cycles(self) -> float:
        """An estimate, good enough to rank kernels."""
        (rows, _, channels), runs = self.layer.output.shape, self.layer.rows.size
        window = DENSITY * 12.7 * self.layer.weights[0].size + 20 * runs + 60 + 12 * GROUP
        group = self.positions * window + self.weight_bytes * (0.6 + FLASH_CYCLES_PER_BYTE) + 500
        preparing = LISTING_CYCLES * self.inputs + 12 * self.pixels + self.positions * (25 + 45 * runs) + 700
        return float(-(-rows // self.band_rows) * (preparing + -(-channels // GROUP) * group))


def plans(layer: Convolution, scratch_bytes: int) -> Iterator[SparseImage]:
    """With the tallest even bands that fit."""
    rows, _, channels = layer.output.shape
    is_suited = channels >= GROUP and layer.columns.dilation == 1 and sparse_list.is_rectified(layer)
    if is_suited and sparse_list.fits_fields(layer.weights):
        for height in dict.fromkeys(-(-rows // bands) for bands in range(1, rows + 1)):
            plan = SparseImage(layer, height)
            if plan.inputs <= sparse_list.MOST_INPUTS and plan.scratch_bytes <= scratch_bytes:
                yield plan
                return


def convolve(plan: SparseImage) -> list[Call]:
    rescale = sparse_list.rescale_of(plan.layer)
    records = sparse_list.records_of(plan.layer.weights, rescale.records())

    def kernel(band: Convolution) -> Call:
        writer = _Writer(SparseImage(band, plan.band_rows), rescale)
        writer.write(records.row_bytes)
        scratch = Tensor.empty([sum(plan.scratch_parts)], np.int8)
        return Call(writer.asm.routine(), (band.input, band.output, records, scratch))

    return in_bands(plan.layer, plan.band_rows, sparse_list.ZERO, kernel)


class _Writer:
    def __init__(self, plan: SparseImage, rescale: Rescale) -> None:
        self.plan, self.layer, self.rescale = plan, plan.layer, rescale
        self.asm = Assembler("sparse_image", 4)
        self.source, self.output, self.record, self.scratch = self.asm.arguments
        self.marks, self.windows, self.entries, _ = accumulate(plan.scratch_parts)
        self.label = self.asm.label()

    def write(self, record_bytes: int) -> None:
        asm, channels, width = self.asm, self.layer.output.shape[2], self.rescale.bits // 8
        self.make_list()
        self.describe_windows()
        with asm.tiles(channels, GROUP, {self.output: width}, {self.record: record_bytes}):
            copy_words(asm, asm.derive(self.record), asm.derive(self.scratch), self.plan.weight_bytes // 4)
            window, output = asm.derive(self.scratch, self.windows), asm.derive(self.output)
            constants = asm.derive(self.record, self.plan.weight_bytes)
            with (
                asm.loop(self.plan.positions, {window: self.plan.window_bytes, output: channels * width}),
                asm.holding(*SUMS),
            ):
                self.sweep(window)
                with (
                    asm.using(constants),
                    asm.using(output, leave_at=channels * width),
                    straight(asm) as block,
                ):
                    for channel, value in sparse_list.unpack(block):
                        sparse_list.finish(block, self.rescale, channel, value, constants, output)

    def make_list(self) -> None:
        asm, depth = self.asm, self.layer.input.shape[2]
        mark, entries = asm.derive(self.scratch, self.marks), asm.derive(self.scratch, self.entries)
        with sparse_list.listing(asm, entries) as lister, asm.using(self.source):

            def write_mark(offset: int) -> None:
                with asm.using(mark, leave_at=offset + MARK_BYTES):
                    asm.emit("str", lister.tail, asm.address(mark, offset))
                    asm.emit("str", lister.total, asm.address(mark, offset + 4))

            with asm.loop(self.plan.pixels, {self.source: depth, mark: MARK_BYTES}):
                write_mark(0)
                lister.append(self.source, [], depth)
            write_mark(self.plan.pixels * MARK_BYTES)

    def describe_windows(self) -> None:
        """An entry's offset counts from the image's start, so a run's weights are moved back by its own."""
        asm, layer = self.asm, self.layer
        (_, width, depth), pixel_bytes = layer.input.shape, LINE_BYTES * layer.input.shape[2]
        window, mark, weights = (asm.derive(self.scratch, at) for at in (self.windows, self.marks, 0))

        def by_pixels(pixels: int) -> dict[Pointer, int]:
            return {mark: MARK_BYTES * pixels, weights: -pixel_bytes * pixels}

        columns, next_row = layer.output.shape[1], by_pixels(layer.rows.dilation * width)
        next_row[weights] += LINE_BYTES * layer.columns.size * depth
        with (
            asm.using(window, mark, weights),
            asm.holding(*asm.free[-4:]) as (total, head, tail, code),
            asm.loop(
                self.plan.band_rows,
                by_pixels(layer.rows.stride * width) | {window: columns * self.plan.window_bytes},
            ),
            asm.loop(columns, by_pixels(layer.columns.stride) | {window: self.plan.window_bytes}),
        ):
            asm.set(total, 0)
            with asm.loop(layer.rows.size, next_row | {window: RUN_BYTES}):
                for register, sign, offset in (
                    (head, "sub", 0),
                    (tail, "add", MARK_BYTES * layer.columns.size),
                ):
                    asm.emit("ldr", code, asm.address(mark, offset + 4))
                    asm.emit("ldr", register, asm.address(mark, offset))
                    asm.emit(sign, total, total, code)
                PASSES.find_start(asm, head, tail, code, self.label)
                asm.seek(weights, 0)
                for word, register in enumerate((str(weights.register), head, code, tail)):
                    asm.emit("str", register, asm.address(window, STARTING_BYTES + 4 * word))
            sparse_list.store_starting_sums(asm, total, window, 0)

    def sweep(self, window: Pointer) -> None:
        asm, end = self.asm, self.asm.reserve(4)
        registers = list(asm.free)
        with asm.using(window):
            sparse_list.load_starting_sums(asm, window, 0)
        asm.set(registers[-1], sparse_list.INNER_MASK)
        with asm.holding(registers[-1]), asm.loop(self.layer.rows.size, {window: RUN_BYTES}):
            with asm.holding(*registers[:4]), asm.using(window, leave_at=RUN_BYTES):
                for word, register in enumerate(registers[:4]):
                    asm.emit("ldr", register, asm.address(window, STARTING_BYTES + 4 * word))
            asm.emit("str", registers[3], asm.address(asm.frame, end))
            sparse_list.sweep(asm, registers, end, self.label)
