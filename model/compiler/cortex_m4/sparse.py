"""A layer after a ReLU at one position or a few, with the weights read straight from flash.

Each window gets a list of its own (see `sparse_list`), which every group of channels sweeps.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from model.compiler.calls import Call
from model.compiler.cortex_m4 import sparse_list
from model.compiler.cortex_m4.assembler import LINE_BYTES, Assembler, Pointer
from model.compiler.cortex_m4.block import straight
from model.compiler.cortex_m4.direct import FLASH_CYCLES_PER_BYTE, window_runs
from model.compiler.cortex_m4.rescale import Rescale
from model.compiler.cortex_m4.slices import TOTAL_BYTES, Slice, even_slices, totals_of
from model.compiler.cortex_m4.sparse_list import DENSITY, GROUP, LISTING_CYCLES, PASSES, SUMS
from model.compiler.cortex_m4.staging import staged, staged_bytes
from model.compiler.graph import Tensor
from model.compiler.operators.convolution import Convolution

# A shorter list than this is not worth more slices, however little space there is.
SHORT_LIST_BYTES = 1 << 10


@dataclass(frozen=True)
class Sparse:
    layer: Convolution
    slices: Sequence[Slice]

    @property
    def weight_format(self) -> tuple[object, ...]:
        return "sparse", len(self.slices)

    @property
    def positions(self) -> int:
        return math.prod(self.layer.output.shape[:2])

    @property
    def list_bytes(self) -> int:
        """With room for an entry past the last."""
        return PASSES.entry_bytes * (self.layer.taps * len(self.slices[0].channels) + 1)

    @property
    def totals(self) -> int:
        return self.positions * _in_whole_groups(self.layer.output.shape[2])

    @property
    def scratch_bytes(self) -> int:
        totals = TOTAL_BYTES * self.totals * (len(self.slices) > 1)
        return self.list_bytes + totals + staged_bytes(self.layer, self.layer.output.shape[0])

    @property
    def cycles(self) -> float:
        """An estimate, good enough to rank kernels."""
        inputs, groups = int(self.layer.weights[0].size), -(-self.layer.output.shape[2] // GROUP)
        entry = 13.7 + LINE_BYTES * FLASH_CYCLES_PER_BYTE
        group = DENSITY * inputs * entry + 55 * len(self.slices) + 17 * GROUP
        return self.positions * (LISTING_CYCLES * inputs + 150 * len(self.slices) + groups * group)


def plans(layer: Convolution, scratch_bytes: int) -> Iterator[Sparse]:
    """With the fewest slices whose sums fit their fields and, if they can, whose list fits the space."""
    channels, depth = layer.output.shape[2], layer.input.shape[2]
    if not sparse_list.is_rectified(layer) or channels < GROUP:
        return
    for count in range(1, depth + 1):
        plan = Sparse(layer, even_slices(depth, count))
        is_short = plan.list_bytes <= min(
            PASSES.entry_bytes * sparse_list.MOST_INPUTS, max(scratch_bytes, SHORT_LIST_BYTES)
        )
        if is_short and all(sparse_list.fits_fields(part.of_weights(layer.weights)) for part in plan.slices):
            yield plan
            return


def _in_whole_groups(channels: int) -> int:
    return -(-channels // GROUP) * GROUP


def convolve(plan: Sparse) -> list[Call]:
    rescale = sparse_list.rescale_of(plan.layer, len(plan.slices))
    calls, layer = staged(plan.layer, sparse_list.ZERO)
    scratch = Tensor.empty([plan.list_bytes], np.int8), *totals_of(plan.slices, plan.totals)
    for part in plan.slices:
        sliced = replace(layer, weights=part.of_weights(layer.weights))
        records = sparse_list.records_of(sliced.weights, rescale.records()[:, : None if part.is_last else 0])
        arguments = part.of_image(layer.input), layer.output, records, *scratch
        writer = _Writer(sliced, part, rescale, Assembler("sparse", len(arguments)))
        writer.write(records.row_bytes)
        calls.append(Call(writer.asm.routine(), arguments))
    return calls


class _Writer:
    def __init__(self, layer: Convolution, part: Slice, rescale: Rescale, asm: Assembler) -> None:
        self.layer, self.part, self.rescale, self.asm = layer, part, rescale, asm
        self.source, self.output, self.records, self.entries, *self.totals = asm.arguments
        # In the frame: where the sweep starts in the list and in the code, where it ends, and the sums.
        self.first_entry, self.code, self.end = (asm.reserve(4) for _ in range(3))
        self.starting_sums = asm.reserve(sparse_list.STARTING_BYTES)
        self.label = asm.label()

    def write(self, record_bytes: int) -> None:
        asm, (rows, columns, channels) = self.asm, self.layer.output.shape
        totalled = _in_whole_groups(channels)
        down, right = (
            {self.source: step, self.output: output_step} | dict.fromkeys(self.totals, TOTAL_BYTES * count)
            for (step, output_step), count in zip(
                self.layer.position_bytes, (columns * totalled, totalled), strict=True
            )
        )
        with asm.loop(rows, down), asm.loop(columns, right):
            self.make_list(asm.derive(self.source))
            record, output, *totals = map(asm.derive, (self.records, self.output, *self.totals))
            # Totals are added to, so tiles must not overlap in them as they may in the output.
            units = {output: self.rescale.bits // 8}
            steps = {record: record_bytes} | dict.fromkeys(totals, TOTAL_BYTES * GROUP)
            with asm.using(record), asm.tiles(channels, GROUP, units, steps), asm.holding(*SUMS):
                self.accumulate(record)
                self.finish(record, output, totals)

    def make_list(self, source: Pointer) -> None:
        asm = self.asm
        outer, run = window_runs(self.layer, self.layer.input)
        with sparse_list.listing(asm, self.entries) as lister:
            with asm.using(source):
                lister.append(source, [(count, stride) for count, stride, _ in outer], run)
            sparse_list.store_starting_sums(asm, lister.total, asm.frame, self.starting_sums)
            head, code, *_ = asm.free
            asm.emit("ldr", head, asm.address(asm.frame, self.entries.slot))
            PASSES.find_start(asm, head, lister.tail, code, self.label)
            for register, slot in ((head, self.first_entry), (code, self.code), (lister.tail, self.end)):
                asm.emit("str", register, asm.address(asm.frame, slot))

    def accumulate(self, record: Pointer) -> None:
        asm = self.asm
        entry, code, *_, mask = asm.free
        asm.set(mask, sparse_list.INNER_MASK)
        for register, slot in ((entry, self.first_entry), (code, self.code)):
            asm.emit("ldr", register, asm.address(asm.frame, slot))
        sparse_list.load_starting_sums(asm, asm.frame, self.starting_sums)
        sparse_list.sweep(asm, (str(record.register), *asm.free), self.end, self.label)

    def finish(self, record: Pointer, output: Pointer, totals: Sequence[Pointer]) -> None:
        asm = self.asm
        constants = asm.derive(record, GROUP * int(self.layer.weights[0].size))
        with asm.using(constants, output, *totals), straight(asm) as block:
            for channel, value in sparse_list.unpack(block):
                if not self.part.is_first:
                    value = block.op("add", value, block.load(totals[0], TOTAL_BYTES * channel))
                if self.part.is_last:
                    sparse_list.finish(block, self.rescale, channel, value, constants, output)
                else:
                    block.store(value, totals[0], TOTAL_BYTES * channel)
