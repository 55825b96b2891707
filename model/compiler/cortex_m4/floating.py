"""Float32 convolutions, dense layers, pools and quantisation on the FPU.

A tile of positions by channels stays in registers. VMUL and VADD take a cycle each and VFMA three,
so products and sums are separate instructions, a step apart so that neither waits for the other.
A routine is told where its output ends, so that bands of any height share it.

    a tap:   vldr each position's x and each channel's w;  vmul p0;  vmul p1;  vadd p0;  vmul p0;  ...
"""

import itertools
from dataclasses import dataclass

import numpy as np

from model.compiler.calls import Call
from model.compiler.cortex_m4 import floating_sparse
from model.compiler.cortex_m4.assembler import CACHE_BYTES, Assembler, Offsets, Pointer, Unsuited, pointers_of
from model.compiler.cortex_m4.floating_sparse import Skipping
from model.compiler.cortex_m4.movement import copy_bytes
from model.compiler.cortex_m4.staging import in_bands, tallest_band
from model.compiler.graph import Tensor
from model.compiler.node import FLOAT_MAX
from model.compiler.operators.activation import Rectifier
from model.compiler.operators.convolution import Convolution, Weighted
from model.compiler.operators.depthwise import Depthwise
from model.compiler.operators.pool import Pool
from model.compiler.operators.quantize import Conversion
from model.compiler.operators.rearrange import merge_loops, strides_of

PRODUCTS = ("s30", "s31")
REACH = range(-1020, 1021)
# How far a filter or a position may lie from its pointer, to leave a pass's taps within reach.
NEAR_BYTES = 900
MAX_POINTERS = 10
# All but the two for products.
TILE_REGISTERS = 30
MOST_POSITIONS = MOST_CHANNELS = 6
FLASH_CYCLES_PER_WEIGHT = 2
QUANTIZE_UNROLL = 12
# Tiles that lie along the rows take a routine for each height of band, so they have to be clearly faster.
UNSHARED_PENALTY = 1.03


@dataclass(frozen=True)
class Tile:
    positions: int
    channels: int
    along: int
    copies_weights: bool
    """To RAM, a group of channels at a time."""


def convolve(layer: Weighted, scratch_bytes: int) -> list[Call]:
    if _sharing(layer) > MOST_CHANNELS:
        raise Unsuited
    rows = tallest_band(layer, scratch_bytes // 2)
    tile = _best_tile(layer, rows, space := scratch_bytes // (1 + layer.pads))
    skipping = floating_sparse.plan(layer, space)
    if skipping and skipping.cycles(rows * layer.output.shape[1]) > _cycles(layer, rows, tile):
        skipping = None
    constants = Tensor.constant(layer.weights), Tensor.constant(layer.bias)

    def kernel(band: Weighted) -> Call:
        scratch = [Tensor.empty((tile.channels, layer.weights[0].size), np.float32)] * tile.copies_weights
        if skipping and isinstance(band, Convolution):
            scratch, asm = [Tensor.empty([skipping.weight_bytes], np.int8)], _write_skipping(Skipping(band))
        else:
            asm = _write(band, tile)
        routine = asm.routine(needs_fpu=True)
        arguments = band.input, band.output, _end_of(band.output), *constants, *scratch
        return Call(routine, arguments, without_fpu=band.portable())

    calls = in_bands(layer, rows, 0.0, kernel)
    if layer.low not in (0, -FLOAT_MAX):
        limit = Rectifier(
            origin=layer.origin,
            inputs=(layer.output,),
            output=layer.output,
            slope=1.0,
            low=layer.low,
            high=layer.high,
        )
        calls += limit.portable()
    return calls


def _sharing(layer: Weighted) -> int:
    """How many neighbouring channels of a depthwise layer read the same input. A tile takes them all."""
    return layer.depth_multiplier if isinstance(layer, Depthwise) else 1


def _end_of(tensor: Tensor) -> Tensor:
    return tensor.span(tensor.nbytes, tensor.nbytes)


def _loads(layer: Weighted, tile: Tile) -> int:
    """For one tap."""
    return tile.channels + tile.positions * (
        tile.channels // _sharing(layer) if isinstance(layer, Depthwise) else 1
    )


def _cycles(layer: Weighted, rows: int, tile: Tile) -> float:
    """An estimate for a band, good enough to rank tiles."""
    shape, taps = (rows, *layer.output.shape[1:]), int(layer.weights[0].size)
    waiting = FLASH_CYCLES_PER_WEIGHT * (not tile.copies_weights)
    step = _loads(layer, tile) + 3 + tile.channels * (2 * tile.positions + waiting)
    tiles = shape[1 - tile.along] * -(-shape[tile.along] // tile.positions)
    group = tiles * (taps * step + 4 * tile.channels * tile.positions + 20)
    return -(-shape[2] // tile.channels) * (group + 5 * taps * tile.channels * tile.copies_weights)


def _best_tile(layer: Weighted, rows: int, scratch_bytes: int) -> Tile:
    shape, taps, sharing = (rows, *layer.output.shape[1:]), int(layer.weights[0].size), _sharing(layer)
    sizes = range(1, MOST_POSITIONS + 1), range(sharing, MOST_CHANNELS + 1, sharing)
    tiles = itertools.starmap(Tile, itertools.product(*sizes, (0, 1), (False, True)))
    usable = (
        tile
        for tile in tiles
        if tile.positions <= shape[tile.along]
        and tile.channels <= min(shape[2], MAX_POINTERS - tile.positions)
        and tile.positions * tile.channels + _loads(layer, tile) <= TILE_REGISTERS
        and (not tile.copies_weights or 4 * taps * tile.channels <= scratch_bytes)
    )
    return min(usable, key=lambda tile: _cycles(layer, rows, tile) * (1 if tile.along else UNSHARED_PENALTY))


def _write(layer: Weighted, tile: Tile) -> Assembler:
    asm = Assembler("float", 5 + tile.copies_weights)
    source, output, end, weights, bias = asm.arguments[:5]
    filter_bytes = int(layer.weights[0].nbytes)
    along, across = layer.position_bytes[tile.along], layer.position_bytes[1 - tile.along]
    sharing = _sharing(layer)
    units = {output: 4 * sharing, weights: filter_bytes * sharing, bias: 4 * sharing}
    units[source] = 4 * isinstance(layer, Depthwise)
    with asm.tiles(layer.output.shape[2] // sharing, tile.channels // sharing, units):
        if tile.copies_weights:
            with asm.using(weights, asm.arguments[5]):
                copy_bytes(asm, weights, asm.arguments[5], tile.channels * filter_bytes)
        filters = asm.derive_near(
            asm.arguments[5] if tile.copies_weights else weights,
            range(0, tile.channels * filter_bytes, filter_bytes),
            NEAR_BYTES,
        )
        pixels = asm.derive_near(
            source, [position * along[0] for position in range(tile.positions)], NEAR_BYTES
        )
        results, inputs = asm.derive(output), pointers_of(pixels)
        lines = dict.fromkeys(inputs, across[0]) | {results: across[1]}
        with (
            asm.using(*inputs, *pointers_of(filters), results, bias),
            asm.loop_until(results, end, lines) if tile.along else asm.loop(layer.output.shape[1], lines),
            asm.tiles(
                layer.output.shape[tile.along],
                tile.positions,
                dict.fromkeys(inputs, along[0]) | {results: along[1]},
            ),
        ):
            sums = {
                place: f"s{index}"
                for index, place in enumerate(itertools.product(range(tile.positions), range(tile.channels)))
            }
            for (_, channel), register in sums.items():
                asm.emit("vldr", register, asm.address(bias, 4 * channel, REACH))
            _accumulate(asm, layer, sums, pixels, filters)
            places = {position * along[1] + 4 * channel: total for (position, channel), total in sums.items()}
            _store(asm, layer, places, results)
    return asm


def _write_skipping(plan: Skipping) -> Assembler:
    layer, asm = plan.layer, Assembler("float_sparse", 6)
    source, output, end, weights, bias, scratch = asm.arguments
    sums = {4 * channel: f"s{channel}" for channel in range(plan.channels)}
    with asm.tiles(
        layer.output.shape[2], plan.channels, {output: 4, weights: int(layer.weights[0].nbytes), bias: 4}
    ):
        floating_sparse.copy_weights(asm, plan, asm.derive(weights), asm.derive(scratch))
        pixels, results = asm.derive(source), asm.derive(output)
        down, right = ({pixels: step, results: output_step} for step, output_step in layer.position_bytes)
        with (
            asm.using(pixels, results, bias, scratch),
            asm.loop_until(results, end, down),
            asm.loop(layer.output.shape[1], right),
        ):
            asm.emit("vldmia", str(bias.register), f"{{{', '.join(sums.values())}}}")
            floating_sparse.accumulate(asm, plan, pixels, scratch)
            _store(asm, layer, sums, results)
    return asm


def _store(asm: Assembler, layer: Weighted, sums: dict[int, str], results: Pointer) -> None:
    """A ReLU and its upper limit work on the bits, as floats that are not negative sort as integers do."""
    (word, limit, *_), is_capped = asm.free, layer.low == 0 and layer.high < FLOAT_MAX
    if is_capped:
        asm.set(limit, _bits(layer.high))
    for offset, total in sums.items():
        asm.emit("vmov", word, total)
        if layer.low == 0:
            asm.emit("bic", word, word, word, "asr #31")
        if is_capped:
            asm.emit("cmp", word, limit)
            asm.emit("it", "gt")
            asm.emit("movgt", word, limit)
        asm.emit("str", word, asm.address(results, offset))


def _bits(value: float) -> int:
    return int(np.float32(value).view(np.uint32))


def _accumulate(
    asm: Assembler,
    layer: Weighted,
    sums: dict[tuple[int, int], str],
    pixels: list[tuple[Pointer, int]],
    filters: list[tuple[Pointer, int]],
) -> None:
    row, column, _ = strides_of(layer.input)
    _, height, width, depth = layer.weights.shape
    inputs, weights = pointers_of(pixels), pointers_of(filters)
    channel_bytes = 4 * isinstance(layer, Depthwise)
    operands = [
        (
            (pixels[position][0], pixels[position][1] + channel // _sharing(layer) * channel_bytes),
            filters[channel],
        )
        for position, channel in sums
    ]
    registers = {
        place: f"s{len(sums) + index}"
        for index, place in enumerate(dict.fromkeys(itertools.chain(*operands)))
    }

    def multiply(passes: list[Offsets]) -> None:
        for offsets in passes:
            for (pointer, start), register in registers.items():
                asm.emit(
                    "vldr",
                    register,
                    asm.address(pointer, start + offsets[0 if pointer in inputs else -1], REACH),
                )
            waiting = None
            for total, (pixel, weight), product in zip(sums.values(), operands, itertools.cycle(PRODUCTS)):
                asm.emit("vmul.f32", product, registers[pixel], registers[weight])
                if waiting:
                    asm.emit("vadd.f32", *waiting)
                waiting = total, total, product
            asm.emit("vadd.f32", *waiting or ())

    loops = merge_loops(
        (height, width, depth),
        *[(layer.rows.dilation * row, layer.columns.dilation * column, 4)] * len(inputs),
        *[(4 * width * depth, 4 * depth, 4)] * len(weights),
    )
    # In bytes of code: the loops, each sum's start and store, and a tap's loads, products and additions.
    around_bytes = 80 + (16 + 6 * (layer.high < FLOAT_MAX)) * len(sums)
    limit = (CACHE_BYTES - around_bytes) // (4 * len(registers) + 8 * len(sums))
    asm.nest(loops, (*inputs, *weights), max(limit, 1), multiply)


def pool(layer: Pool, scratch_bytes: int) -> list[Call]:
    if (layer.averages and layer.pads) or layer.clamps:
        raise Unsuited
    return in_bands(layer, tallest_band(layer, scratch_bytes), -FLOAT_MAX, _pool_band)


def _pool_band(layer: Pool) -> Call:
    asm = Assembler("float_pool", 3)
    source, output, end = asm.arguments
    (row, column, _), channels = strides_of(layer.input), layer.output.shape[2]
    totals = [f"s{lane}" for lane in range(min(channels, 8))]
    start, count = (asm.word(_bits(value)) for value in (0 if layer.averages else -FLOAT_MAX, layer.taps))

    def accumulate(passes: list[Offsets]) -> None:
        for (offset,) in passes:
            for lane in range(len(totals)):
                asm.emit("vldr", f"s{8 + lane}", asm.address(source, offset + 4 * lane, REACH))
            for lane, total in enumerate(totals):
                if layer.averages:
                    asm.emit("vadd.f32", total, total, f"s{8 + lane}")
                    continue
                asm.emit("vcmp.f32", f"s{8 + lane}", total)
                asm.emit("vmrs", "APSR_nzcv", "fpscr")
                asm.emit("it", "gt")
                asm.emit("vmovgt.f32", total, f"s{8 + lane}")

    with (
        asm.using(source, output),
        asm.loop_until(output, end, {source: layer.rows.stride * row, output: layer.output.row_bytes}),
        asm.loop(layer.output.shape[1], {source: layer.columns.stride * column, output: 4 * channels}),
        asm.tiles(channels, len(totals), {source: 4, output: 4}),
    ):
        for register, slot in (*((total, start) for total in totals), ("s16", count)):
            asm.emit("vldr", register, asm.address(asm.frame, slot))
        asm.nest(merge_loops((layer.rows.size, layer.columns.size), (row, column)), (source,), 4, accumulate)
        for lane, total in enumerate(totals):
            if layer.averages:
                asm.emit("vdiv.f32", total, total, "s16")
            asm.emit("vstr", total, asm.address(output, 4 * lane, REACH))
    return Call(
        asm.routine(needs_fpu=True),
        (layer.input, layer.output, _end_of(layer.output)),
        without_fpu=layer.portable(),
    )


def quantize(layer: Conversion) -> list[Call]:
    """VCVT truncates to halves, and saturates. Halves then round away from zero without error."""
    asm = Assembler("quantize", 2)
    (source, output), stored = asm.arguments, layer.output

    def convert(passes: list[Offsets]) -> None:
        values, word = [f"s{1 + index}" for index in range(len(passes))], asm.free[0]
        for value, (offset, _) in zip(values, passes, strict=True):
            asm.emit("vldr", value, asm.address(source, offset, REACH))
        for value, (_, offset) in zip(values, passes, strict=True):
            asm.emit("vdiv.f32", value, value, "s0")
            asm.emit("vcvt.s16.f32", value, value, 1)
            asm.emit("vmov", word, value)
            asm.emit("add", word, word, word, "asr #31")
            asm.add(word, 2 * stored.zero_point + 1)
            asm.emit("ssat" if stored.dtype == np.int8 else "usat", word, 8, word, "asr #1")
            asm.emit("strb", word, asm.address(output, offset))

    asm.emit("vldr", "s0", asm.address(asm.frame, asm.word(_bits(stored.scale))))
    with asm.using(source, output):
        asm.nest([(stored.size, 4, 1)], (source, output), QUANTIZE_UNROLL, convert)
    return [Call(asm.routine(needs_fpu=True), (layer.input, stored), without_fpu=layer.portable())]
