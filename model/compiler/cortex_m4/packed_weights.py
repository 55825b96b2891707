"""The packed convolution's weights: bytes in flash, and the code that packs them into RAM."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from model.compiler.calls import Call
from model.compiler.cortex_m4 import fields, fitted_rescale
from model.compiler.cortex_m4.assembler import Assembler, Offsets, Pointer, tile_indices
from model.compiler.cortex_m4.block import straight
from model.compiler.cortex_m4.movement import copy_bytes
from model.compiler.cortex_m4.packed_layout import STEP_BYTES, Layout, chunked, largest_product
from model.compiler.cortex_m4.rescale import Rescale
from model.compiler.graph import Array, Tensor
from model.compiler.operators.rearrange import merge_loops

STARTING_BYTES = 16
# In a pass of the loop that packs them, and of one that shares the cache with a sweep.
PACKED_TAPS, FEW_PACKED_TAPS = 16, 4


@dataclass(frozen=True)
class Records:
    """A record for each group of channels: two starting sums, each channel's rescaling, then the weights."""

    tables: list[Tensor]
    """One for each slice."""
    rescale: Rescale
    form: fields.Format
    constant_bytes: int

    @classmethod
    def of(cls, layout: Layout, input_offset: int = 0) -> Self:
        """The weights are bytes, as chunks × steps × channels × taps.

        What an offset of the inputs adds to a sum is taken off its start.
        """
        layer, channels = layout.layer, layout.layer.output.shape[2]
        weights = chunked(layer.weights, layout.chunks)
        narrow = largest_product(weights) < fields.FIELD_MIDDLE // 2
        start = fields.FIELD_MIDDLE >> narrow
        exact = Rescale.of_layer(layer, excess=layout.chunks * start)
        fitted = (
            fitted_rescale.fit(layer, start, fields.HIGH_BIT, exact.rounds_ties)
            if layout.chunks == 1
            else None
        )
        rescale, nudges = fitted or (exact, np.zeros(channels, np.int64))
        starts = start + nudges - input_offset * layer.weights.sum(axis=(1, 2, 3), dtype=np.int64)
        groups = tile_indices(channels, layout.group)
        if layout.has_lone_channel:
            groups[-1] = channels - 1
        weights = weights.swapaxes(2, 3) if layout.major else weights
        if layout.abreast > 1:
            weights = weights[:, :, :, layout.minor_taps].swapaxes(3, 4)
        split = weights.reshape(channels, layout.chunks, layout.tap_groups, layout.scheme.taps, -1)[groups]
        if layout.has_lone_channel:
            split[-1, 1:] = 0
        constants, tables = [_starting_sums(layout, starts[groups]), rescale.records()[groups]], []
        for first in range(0, layout.chunks, layout.held_chunks):
            held = split[:, :, first : first + layout.held_chunks].transpose(0, 2, 3, 5, 1, 4)
            table = np.hstack([part.reshape(len(groups), -1) for part in (*constants, held)])
            tables.append(Tensor.constant(np.pad(table, ((0, 0), (0, -table.shape[1] % 4)))))
        return cls(
            tables,
            rescale,
            fields.Format(fitted is not None, narrow),
            STARTING_BYTES + layout.group * rescale.record_bytes,
        )


def _starting_sums(layout: Layout, group_starts: Array) -> Array:
    """One for each word of weights. Products start from mid-range, so that they stay positive."""
    sums = [
        [
            (fields.starting_sum(starts[low], starts[high]) << bool(layout.scheme.halves)) % 2**64
            for low, high in fields.WORDS[layout.group]
        ]
        for starts in group_starts.tolist()
    ]
    return np.array(sums, "<u8").view(np.int8)


def pack_group(
    asm: Assembler, layout: Layout, chunks: int, source: Pointer, target: Pointer, unrolled_taps: int
) -> None:
    taps, pass_bytes = layout.scheme.taps, layout.steps * STEP_BYTES
    combinations, step = [weights for _, weights in layout.scheme.phases], layout.group * taps

    def pack(passes: list[Offsets]) -> None:
        with straight(asm) as block:
            for offset, to_offset in passes:
                values = [block.load(source, offset + index, "ldrsb") for index in range(step)]
                lanes = [values[first : first + taps] for first in range(0, step, taps)]
                fields.pack(
                    block,
                    lanes,
                    combinations,
                    [(target, to_offset + phase * pass_bytes) for phase in range(layout.phases)],
                    layout.extents[0].axis.stride,
                )

    loops = merge_loops(
        (chunks, layout.steps), (layout.steps * step, step), (layout.phases * pass_bytes, STEP_BYTES)
    )
    with asm.using(source, target):
        asm.nest(loops, (source, target), max(unrolled_taps // taps, 1), pack)


def make_resident(layout: Layout, records: Records) -> Call:
    """Copy all the records to RAM, the call's last argument, with their weights packed."""
    asm = Assembler("weights", 2)
    source, target = asm.arguments
    packed = Tensor.empty((layout.groups, records.constant_bytes + layout.weight_bytes), np.int8)
    with asm.loop(layout.groups, {source: records.tables[0].row_bytes, target: packed.row_bytes}):
        with asm.using(source, target):
            copy_bytes(asm, source, target, records.constant_bytes)
        pack_group(
            asm,
            layout,
            layout.chunks,
            asm.derive(source, records.constant_bytes),
            asm.derive(target, records.constant_bytes),
            PACKED_TAPS,
        )
    return Call(asm.routine(), (records.tables[0], packed))
