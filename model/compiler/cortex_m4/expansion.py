"""A shallow pointwise layer fused into the depthwise layer that reads it, as in a MobileNet's first blocks.

The pointwise layer writes the depthwise kernel's planes, a few channels at a time, so its wide output
never exists and is never rearranged. Its input is widened once, to halfwords that hold x · 256. One
channel's weights then stay in registers, and each word of its plane takes:

    two positions' loads and SMLADs;  smmul, smmul;  pkhtb;  ssat16;  str
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from model.compiler.calls import Call
from model.compiler.cortex_m4 import depthwise
from model.compiler.cortex_m4.assembler import Assembler, Offsets, Pointer
from model.compiler.cortex_m4.block import Block, Value, straight
from model.compiler.cortex_m4.direct import WIDENED_ORDER
from model.compiler.cortex_m4.fitted_rescale import fit_gains, with_raised_weights
from model.compiler.cortex_m4.planes import Planes
from model.compiler.graph import Array, Axis, Graph, Layer, Tensor
from model.compiler.operators.convolution import Convolution
from model.compiler.operators.depthwise import Depthwise
from model.compiler.operators.window import Windowed

# A channel's weights, bias and mantissa must leave registers to load into.
MOST_DEPTH = 8
# With fewer, the depthwise kernel that needs no planes is faster.
FEWEST_POSITIONS = 48
# What widening multiplies an input by, and where SMMUL leaves an output for PKHTB to take.
INPUT_GAIN, SHIFT = 256, 16
MOST_WORDS = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class Expanded(Windowed):
    """It has the pointwise layer's input, and the depthwise layer's window and output."""

    pointwise: Convolution
    depthwise: Depthwise
    records: Array
    """For each channel of the pointwise layer, words of weights, then its bias and its mantissa."""

    def parts(self) -> tuple[Convolution, Depthwise]:
        """For the rows that this layer has, which may be a band."""
        between = self.pointwise.output.like((*self.input.shape[:2], len(self.records)))
        source = replace(
            between, scale=self.depthwise.input.scale, zero_point=self.depthwise.input.zero_point
        )
        return (
            replace(self.pointwise, inputs=self.inputs, output=between),
            replace(
                self.depthwise, inputs=(source,), output=self.output, rows=self.rows, columns=self.columns
            ),
        )

    @property
    def macs(self) -> int:
        return sum(part.macs for part in self.parts())

    def portable(self) -> list[Call]:
        return [call for part in self.parts() for call in part.portable()]


def fuse(graph: Graph) -> Graph:
    changes: dict[Layer, list[Layer]] = {}
    for first in graph.layers:
        if not isinstance(first, Convolution) or not _is_shallow(first):
            continue
        second = graph.only_reader(first)
        if not isinstance(second, Depthwise) or second.input.shape != first.output.shape:
            continue
        if second.taps <= depthwise.MAX_TAPS and (records := _records(first)) is not None:
            window = {
                name: getattr(second, name) for name in ("origin", "output", "rows", "columns", "low", "high")
            }
            fused = Expanded(
                inputs=first.inputs, pointwise=first, depthwise=second, records=records, **window
            )
            changes |= {first: [], second: [fused]}
    return graph.replacing(changes)


def _is_shallow(layer: Convolution) -> bool:
    (rows, columns, depth), is_pointwise = layer.input.shape, layer.rows == layer.columns == Axis()
    return (
        is_pointwise
        and layer.input.dtype == layer.output.dtype == np.int8
        and layer.output.shape[:2] == (rows, columns)
        and (layer.low, layer.high) == (-128, 127)
        and depth <= MOST_DEPTH
        and rows * columns >= FEWEST_POSITIONS
    )


def _records(layer: Convolution) -> Array | None:
    least = int(layer.factors.max() * 2.0 ** (SHIFT + 1) / INPUT_GAIN) + 1
    gains = [INPUT_GAIN * gain for gain in range(least, min(least + 8, 256))]
    if not (rescale := fit_gains(layer, gains, SHIFT)):
        return None
    weights = layer.weights.reshape(len(layer.weights), -1) * (rescale.columns["gain"][:, None] // INPUT_GAIN)
    quads = np.pad(weights, ((0, 0), (0, -weights.shape[1] % 4))).reshape(len(weights), -1, 4)
    words = np.ascontiguousarray(quads[:, :, WIDENED_ORDER].reshape(len(weights), -1), "<i2").view("<i4")
    return np.column_stack([words, rescale.columns["bias"], rescale.columns["mantissa"]]).astype("<i4")


def convolve(layer: Expanded, scratch_bytes: int) -> list[Call]:
    _, second = layer.parts()
    plan = depthwise.Plan.best(second, scratch_bytes, partial(ExpandedPlanes, fused=layer))
    return depthwise.convolve(plan, *with_raised_weights(second))


@dataclass(frozen=True)
class ExpandedPlanes(Planes):
    """The widened input follows the planes."""

    fused: Expanded

    @property
    def words(self) -> int:
        """Of one position's input."""
        return int(self.fused.records.shape[1]) - 2

    @property
    def positions(self) -> int:
        return self.layer.input.shape[0] * self.layer.input.shape[1]

    @property
    def nbytes(self) -> int:
        """With room for any band, though the first may start in the padding."""
        rows = min(len(self.layer.rows.reads(0, self.layer.output.shape[0])), self.fused.input.shape[0])
        return super().nbytes + 4 * self.words * rows * self.layer.input.shape[1]

    @property
    def filling_cycles(self) -> float:
        share = self.count / self.layer.input.shape[2]
        return (
            self.count * (self.positions * (2.2 * self.words + 3) + 90)
            + share * 2.5 * self.words * self.positions
        )

    @property
    def sources(self) -> tuple[Tensor, ...]:
        first = self.layer.input.offset // self.layer.input.row_bytes
        return self.fused.input.rows(first, first + self.layer.input.shape[0]), Tensor.constant(
            self.fused.records
        )

    def begin(self, asm: Assembler, sources: Sequence[Pointer], planes: Pointer) -> dict[Pointer, int]:
        (source, records), widened = sources, asm.derive(planes, super().nbytes)
        self.write_padding(asm, planes, also_half_rows=True)

        def widen(passes: list[Offsets]) -> None:
            with straight(asm) as block:
                for (offset, to_offset), word in itertools.product(passes, range(self.words)):
                    quad = block.load(source, offset + word // 2 * 4)
                    halves = block.op("and", block.constant(0xFF00FF00), quad, f"lsl #{8 - word % 2 * 8}")
                    block.store(halves, widened, to_offset + 4 * word)

        with asm.using(source, widened):
            asm.nest(
                [(self.positions, self.fused.input.shape[2], 4 * self.words)], (source, widened), 8, widen
            )
        return {records: self.fused.records[0].nbytes}

    def write_channels(self, asm: Assembler, sources: Sequence[Pointer], planes: Pointer) -> None:
        for inside, rows in itertools.groupby(range(self.word_rows), self.halves_inside):
            if any(inside):
                self._write_rows(asm, asm.derive(sources[1]), planes, list(rows), inside)

    def _write_rows(
        self, asm: Assembler, record: Pointer, planes: Pointer, rows: list[int], inside: Sequence[bool]
    ) -> None:
        strides = 4 * self.words * self.layer.input.shape[1], 4 * self.words
        line_bytes, column_bytes = strides[self.paired], strides[1 - self.paired]
        widened = asm.derive(planes, super().nbytes + (2 * rows[0] - self.across.before) * line_bytes)
        target = asm.derive(planes, rows[0] * self.row_bytes + 4 * self.along.before)
        loops = [(len(rows), 2 * line_bytes, self.row_bytes), (len(self.inner_columns), column_bytes, 4)]

        def output(block: Block, offset: int) -> Value:
            *weights, bias, mantissa = held
            total: Value | str = bias
            for word, register in enumerate(weights):
                total = block.op("smlad", block.load(widened, offset + 4 * word), register, total)
            return block.op("smmul", total, mantissa)

        def write_words(passes: list[Offsets]) -> None:
            with straight(asm) as block:
                for offset, to_offset in passes:
                    if all(inside):
                        low, high = (output(block, offset + half * line_bytes) for half in range(2))
                        block.store(
                            block.op("ssat16", 8, block.op("pkhtb", high, low, "asr #16")), target, to_offset
                        )
                    else:
                        value = block.op(
                            "ssat", 8, output(block, offset + inside[1] * line_bytes), f"asr #{SHIFT}"
                        )
                        block.store(value, target, to_offset + 2 * inside[1], "strh")

        def write(unroll: int) -> None:
            with asm.loop(self.count, {record: self.fused.records[0].nbytes, target: self.plane_bytes}):
                with asm.using(record):
                    for word, register in enumerate(held):
                        asm.emit("ldr", register, asm.address(record, 4 * word))
                asm.nest(loops, (widened, target), unroll, write_words)

        with asm.using(widened, target), asm.holding(*asm.free[-self.words - 2 :]) as held:
            asm.within_cache(write, MOST_WORDS * (1 if all(inside) else 2))
