"""A layer at few positions that skips its zero inputs, which are half or more of those that a ReLU leaves.

A window's other inputs go into a list, which is then swept once for every eight channels. One input's
weights for those channels fill one line of flash, so a line that is skipped is never waited for.

    an entry:    | offset of the line | the same + 4 | x |      halfwords
    a record:    | a b c d | a b c d | × inputs, then the channels' constants

The weights are stored plus 128. A word of them takes three instructions for four MACs:

    umlal  all, x, word                     all   += x·a + x·b·2^8 + x·c·2^16 + x·d·2^24
    and    word, 0xFF0000FF, word, ror 16
    umlal  inner, x, word                   inner += x·c + x·b·2^24

`inner` holds two fields of 24 bits. Taking those out of `all` leaves two more. The fields start from
their middle, less the 128·Σx that the offset will add, so each ends in range if its true sum is.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from model.compiler.calls import Call
from model.compiler.cortex_m4.assembler import (
    LINE_BYTES,
    REGISTERS,
    Assembler,
    Offsets,
    Pointer,
    tile_indices,
)
from model.compiler.cortex_m4.block import Block, Value, straight
from model.compiler.cortex_m4.direct import FLASH_CYCLES_PER_BYTE, window_runs
from model.compiler.cortex_m4.movement import SUFFIXES
from model.compiler.cortex_m4.rescale import Rescale
from model.compiler.cortex_m4.slices import TOTAL_BYTES, Slice, even_slices, totals_of
from model.compiler.cortex_m4.staging import staged, staged_bytes
from model.compiler.graph import Array, Tensor
from model.compiler.operators.convolution import Convolution

GROUP = LINE_BYTES
SUMS = REGISTERS[-GROUP:]
FIELD_BITS = 24
FIELD_MIDDLE = 1 << (FIELD_BITS - 1)
INNER_MASK = 0xFF0000FF
WEIGHT_OFFSET = 128
# The stored value of an input that is zero, and so the least.
ZERO = -128
LARGEST_INPUT = 255
ENTRY_BYTES = 6
# As many as 16-bit loads reach from one pointer.
ENTRIES_IN_A_PASS = 10
# Offsets are halfwords.
MOST_INPUTS = 2**16 // LINE_BYTES
# The share of inputs that are taken not to be zero, in ranking this kernel.
DENSITY = 0.55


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
        return ENTRY_BYTES * (self.layer.taps * len(self.slices[0].channels) + 1)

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
        return self.positions * (8.5 * inputs + 150 * len(self.slices) + groups * group)


def plans(layer: Convolution, scratch_bytes: int) -> Iterator[Sparse]:
    """With the fewest slices whose sums fit their fields and, if they can, whose list fits the space."""
    channels, depth = layer.output.shape[2], layer.input.shape[2]
    if not layer.follows_relu or layer.input.zero_point != ZERO or channels < GROUP:
        return
    for count in range(1, depth + 1):
        plan = Sparse(layer, even_slices(depth, count))
        is_short = plan.list_bytes <= min(ENTRY_BYTES * MOST_INPUTS, max(scratch_bytes, 1 << 10))
        if is_short and all(_fits_fields(part.of_weights(layer.weights)) for part in plan.slices):
            yield plan
            return


def _in_whole_groups(channels: int) -> int:
    return -(-channels // GROUP) * GROUP


def _fits_fields(weights: Array) -> bool:
    signed = weights.reshape(len(weights), -1).astype(np.int64)
    return all(LARGEST_INPUT * part.clip(0).sum(axis=1).max() < FIELD_MIDDLE for part in (signed, -signed))


def convolve(plan: Sparse) -> list[Call]:
    rescale = Rescale.of_layer(plan.layer, excess=len(plan.slices) * FIELD_MIDDLE, input_offset=-ZERO)
    calls, layer = staged(plan.layer, ZERO)
    scratch = Tensor.empty([plan.list_bytes], np.int8), *totals_of(plan.slices, plan.totals)
    for part in plan.slices:
        sliced = replace(layer, weights=part.of_weights(layer.weights))
        records = _records(sliced.weights, rescale.records()[:, : None if part.is_last else 0])
        arguments = part.of_image(layer.input), layer.output, records, *scratch
        writer = _Writer(sliced, part, rescale, Assembler("sparse", len(arguments)))
        writer.write(records.row_bytes)
        calls.append(Call(writer.asm.routine(), arguments))
    return calls


def _records(weights: Array, constants: Array) -> Tensor:
    groups = tile_indices(len(weights), GROUP)
    lines = (weights.reshape(len(weights), -1).astype(np.int64) + WEIGHT_OFFSET)[groups].swapaxes(1, 2)
    parts = lines.astype(np.uint8).view(np.int8), constants[groups]
    return Tensor.constant(np.hstack([part.reshape(len(groups), -1) for part in parts]))


class _Writer:
    def __init__(self, layer: Convolution, part: Slice, rescale: Rescale, asm: Assembler) -> None:
        self.layer, self.part, self.rescale, self.asm = layer, part, rescale, asm
        self.source, self.output, self.records, self.entries, *self.totals = asm.arguments
        # In the frame: where the sweep starts in the list and in the code, where it ends, and the sums.
        self.first_entry, self.first_label, self.end = (asm.reserve(4) for _ in range(3))
        self.starting_sums = asm.reserve(16)
        self.labels = [asm.label() for _ in range(ENTRIES_IN_A_PASS)]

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

        def append(passes: list[Offsets]) -> None:
            values = list(zip(asm.free, passes, strict=False))
            for value, (start,) in values:
                asm.emit("ldrsb", value, asm.address(source, start))
            for value, _ in values:
                asm.emit("adds", value, -ZERO)
                asm.emit("str", offsets, f"[{tail}]")
                asm.emit("strh", value, f"[{tail}, #4]")
                asm.emit("it", "ne")
                asm.emit("addne", tail, ENTRY_BYTES)
                asm.emit("add", offsets, offsets, LINE_BYTES * 0x10001)
                asm.emit("add", total, value)

        with asm.using(self.entries, source), asm.holding(asm.free[0], asm.free[-1]) as (offsets, total):
            tail = str(self.entries.register)
            asm.set(offsets, 4 << 16)
            asm.set(total, 0)
            asm.nest([*((count, stride) for count, stride, _ in outer), (run, 1)], (source,), 8, append)
            self.find_start(tail)
            self.store_starting_sums(total)

    def find_start(self, tail: str) -> None:
        """The first pass skips entries, so that the last ends with the list. An empty list gets a zero."""
        asm, pass_bytes = self.asm, ENTRY_BYTES * ENTRIES_IN_A_PASS
        head, skipped, size, passes, *_ = asm.free
        asm.emit("ldr", head, asm.address(asm.frame, self.entries.slot))
        asm.emit("cmp", tail, head)
        asm.emit("it", "eq")
        asm.emit("addeq", tail, ENTRY_BYTES)
        asm.emit("str", tail, asm.address(asm.frame, self.end))
        skip_to_whole_passes(asm, head, tail, pass_bytes, (skipped, size, passes))
        asm.emit("str", head, asm.address(asm.frame, self.first_entry))
        found = asm.label()
        for label in self.labels:
            asm.emit("adr.w", head, f"{label}f")
            asm.emit("subs", skipped, ENTRY_BYTES)
            asm.branch("lo", f"{found}f")
        asm.place(found)
        asm.emit("orr", head, head, 1)
        asm.emit("str", head, asm.address(asm.frame, self.first_label))

    def store_starting_sums(self, total: str) -> None:
        asm = self.asm
        start, fields, low, high, *_ = asm.free
        asm.set(start, FIELD_MIDDLE)
        asm.emit("sub", start, start, total, f"lsl #{WEIGHT_OFFSET.bit_length() - 1}")
        for offset, ones in ((0, 0x01010101), (8, 0x01010101 & INNER_MASK)):
            asm.set(fields, ones)
            asm.emit("smull", low, high, start, fields)
            asm.emit("strd", low, high, asm.address(asm.frame, self.starting_sums + offset))

    def accumulate(self, record: Pointer) -> None:
        asm = self.asm
        entry, *words, value, mask = asm.free
        asm.set(mask, INNER_MASK)
        for register, slot in ((entry, self.first_entry), (value, self.first_label)):
            asm.emit("ldr", register, asm.address(asm.frame, slot))
        for index, register in enumerate(SUMS):
            asm.emit("ldr", register, asm.address(asm.frame, self.starting_sums + 4 * (index % 4)))
        asm.emit("bx", value)
        for index, label in enumerate(self.labels):
            asm.place(label)
            for half, register in enumerate((*words, value)):
                asm.emit("ldrh", register, f"[{entry}, #{ENTRY_BYTES * index + 2 * half}]")
            for word in words:
                asm.emit("ldr", word, f"[{record.register}, {word}]")
            for word, sums in zip(words, (SUMS[:4], SUMS[4:]), strict=True):
                asm.emit("umlal", *sums[:2], value, word)
                asm.emit("and", word, mask, word, "ror #16")
                asm.emit("umlal", *sums[2:], value, word)
        asm.emit("ldr", value, asm.address(asm.frame, self.end))
        asm.emit("adds", entry, ENTRY_BYTES * ENTRIES_IN_A_PASS)
        asm.emit("cmp", entry, value)
        asm.branch("ne", f"{self.labels[0]}b")

    def finish(self, record: Pointer, output: Pointer, totals: Sequence[Pointer]) -> None:
        asm, rescale, width = self.asm, self.rescale, self.rescale.bits // 8
        weight_bytes = GROUP * int(self.layer.weights[0].size)
        constants = asm.derive(record, weight_bytes)
        with asm.using(constants, output, *totals), straight(asm) as block:
            held = [block.given(register) for register in SUMS]
            for first in (0, 4):
                for channel, value in enumerate(_unpack(block, held[first : first + 4]), start=first):
                    if not self.part.is_first:
                        value = block.op("add", value, block.load(totals[0], TOTAL_BYTES * channel))
                    if not self.part.is_last:
                        block.store(value, totals[0], TOTAL_BYTES * channel)
                        continue
                    own = rescale.constants(block, constants, channel * rescale.record_bytes)
                    (result,) = rescale.emit(block, [value], own)
                    block.store(result, output, channel * width, f"str{SUFFIXES[width]}")


def skip_to_whole_passes(asm: Assembler, head: str, tail: str, pass_bytes: int, spare: Sequence[str]) -> None:
    """Move `head` back to a whole number of passes before `tail`. The first spare register tells how far."""
    skipped, size, passes = spare
    asm.emit("sub", skipped, head, tail)
    asm.set(size, pass_bytes)
    asm.emit("rsb", passes, skipped, pass_bytes - 1)
    asm.emit("udiv", passes, passes, size)
    asm.emit("mla", skipped, passes, size, skipped)
    asm.emit("sub", head, head, skipped)


def _unpack(block: Block, words: Sequence[Value]) -> list[Value]:
    """The sums of a, b, c and d, from the words of `all` and of `inner`."""

    def fields(low: Value, high: Value) -> tuple[Value, Value]:
        upper = block.op("orr", block.op("lsr", low, FIELD_BITS), high, f"lsl #{32 - FIELD_BITS}")
        return block.op("ubfx", low, 0, FIELD_BITS), upper

    low, high = words[:2]
    c, b = fields(*words[2:])
    for inner, position in ((b, 8), (c, 16)):
        low = block.op("subs", low, inner, f"lsl #{position}")
        high = block.op("sbc", high, inner, f"lsr #{32 - position}")
    a, d = fields(low, high)
    return [a, b, c, d]
