"""Samples to a power spectrum, in few passes over memory: three for 512 samples.

After passes whose radices multiply to L, the data are a grid of size/L lines. Line n holds the L-point
DFT of the samples n, n + size/L, n + 2 size/L, ...; a column is one frequency k of those DFTs.

- The samples are real, so the columns k and L − k are conjugates, and a pass takes only one of them.
  No step is then needed to untangle a complex FFT of half the size.
- A pass reads down a column and writes along a line of the other buffer. Loads in a row pipeline, and
  one instruction stores all the results.
- A column's twiddle factors w⁰ … w⁷ are replaced by w⁻³ … w⁴. That turns each resulting column by one
  angle, which no power depends on, and conjugates come free: four are read from flash, not seven.
- The first pass also converts and windows the samples, and the last also squares its results.

Each loop fits the flash cache, which is what limits the radices.
"""

import cmath
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from model.compiler.cortex_m4.assembler import Assembler
from model.compiler.spectrum.butterflies import Point, complex_dft, real_dft
from model.compiler.spectrum.formulas import Block, Real, span
from model.frontend import FrontEndSettings

FIRST_RADIX = 16
LARGEST_SIZE = 2048
"""Beyond it, samples are out of a load's reach, and two buffers would take too much RAM."""

SOURCE, TARGET, TABLE, COUNT, COLUMNS_LEFT, GRID, LINE = "r0", "r1", "r2", "r3", "r4", "r5", "r6"
SPARE = ("r7", "r8", "r9", "r10", "r11", "r12", "lr")
FLOAT_BYTES, POINT_BYTES = 4, 8
VLDR_REACH = 1020


@dataclass(frozen=True)
class Grid:
    """Points in a buffer, line after line."""

    symbol: str
    period: int
    """L: the size of the DFTs so far."""
    lines: int
    frequencies: list[int]
    """Of each column."""

    @property
    def line_bytes(self) -> int:
        return len(self.frequencies) * POINT_BYTES

    def needed(self) -> dict[int, int]:
        """The frequency of one column of each conjugate pair, by its place in a line."""
        pairs = {min(k, self.period - k): (place, k) for place, k in enumerate(self.frequencies)}
        return dict(sorted(pairs.values()))


def float_word(value: float) -> int:
    return int.from_bytes(struct.pack("<f", value), "little")


def later_radices(size: int) -> list[int]:
    """Eights where they fit, and last, because the last pass shares its twiddle factors with no other."""
    bits = (size // FIRST_RADIX).bit_length() - 1
    fours = -bits % 3
    return [2] if bits == 1 else [4] * fours + [8] * ((bits - 2 * fours) // 3)


def buffer_bytes(size: int) -> int:
    """The first grid is the largest."""
    return (size // 2 + size // FIRST_RADIX) * POINT_BYTES


def point_to(asm: Assembler, register: str, symbol: str) -> None:
    asm.emit("movw", register, f"#:lower16:{symbol}")
    asm.emit("movt", register, f"#:upper16:{symbol}")


@contextmanager
def repeat(asm: Assembler, counter: str, times: int) -> Iterator[None]:
    top = asm.label()
    asm.set(counter, times)
    asm.place(top)
    yield
    asm.emit("subs", counter, 1)
    asm.branch("ne", f"{top}b")


class PowerSpectrum:
    """Writes the passes. They read `table` from start to end through TABLE, and the samples from SOURCE."""

    def __init__(self, asm: Assembler, table: list[int | str], buffers: tuple[str, str]) -> None:
        self._asm, self._table, self._buffers = asm, table, buffers

    def write(self, settings: FrontEndSettings) -> str:
        """Returns the buffer that will hold the powers, bin by bin."""
        *middle, last = later_radices(settings.fft_size)
        grid = self._window_pass(settings.taper().tolist())
        for radix in middle:
            grid = self._middle_pass(grid, radix)
        self._power_pass(grid, last)
        return self._other_buffer(grid)

    def _window_pass(self, taper: list[float]) -> Grid:
        asm, block, half = self._asm, Block(), FIRST_RADIX // 2
        lines = len(taper) // FIRST_RADIX
        # A cosine window and itself half a frame later add up to a constant, so half is stored.
        whole = block.constant(taper[0] + taper[len(taper) // 2])
        windowed: dict[int, Real] = {}
        for start in range(0, half, len(SPARE) // 2):
            places = range(start, min(start + len(SPARE) // 2, half))
            registers = dict(zip([*places, *(place + half for place in places)], SPARE, strict=False))
            for place, register in registers.items():
                block.do("ldrsh", register, f"[{SOURCE}, #{2 * lines * place}]")
            weights = {place: block.compute("vldr", f"[{TABLE}, #{FLOAT_BYTES * place}]") for place in places}
            weights |= {place + half: whole - weight for place, weight in weights.items()}
            for place, register in registers.items():
                sample = block.compute("vcvt.f32.s32", block.compute("vmov", register))
                windowed[place] = sample * weights[place]
        first, between, last = real_dft([windowed[place] for place in range(FIRST_RADIX)])
        zeros = [block.compute("vmov", GRID) for _ in range(2)]
        self._store(block, [Point(first, zeros[0]), *between, Point(last, zeros[1])])

        grid = Grid(self._buffers[0], FIRST_RADIX, lines, list(range(half + 1)))
        self._load_constants(block)
        self._table += [float_word(taper[n + lines * place]) for n in range(lines) for place in range(half)]
        point_to(asm, TARGET, grid.symbol)
        asm.set(GRID, 0)
        with repeat(asm, COUNT, lines):
            block.write(asm)
            asm.add(SOURCE, 2)
            asm.add(TABLE, FLOAT_BYTES * half)
        return grid

    def _middle_pass(self, grid: Grid, radix: int) -> Grid:
        asm, block, columns = self._asm, Block(), grid.needed()
        frequencies = [k + grid.period * q for k in columns.values() for q in range(radix)]
        result = Grid(self._other_buffer(grid), grid.period * radix, grid.lines // radix, frequencies)
        twiddles = block.kept(radix)
        self._store(block, self._butterfly(block, twiddles, result.lines * grid.line_bytes))

        self._load_constants(block)
        for place, k in columns.items():
            self._table += [place * POINT_BYTES, *_twiddle_words(k / result.period, radix)]
        point_to(asm, GRID, grid.symbol)
        point_to(asm, TARGET, result.symbol)
        with repeat(asm, COLUMNS_LEFT, len(columns)):
            asm.emit("ldr", SOURCE, f"[{TABLE}]", FLOAT_BYTES)
            asm.emit("vldmia", f"{TABLE}!", span(twiddles))
            asm.emit("add", SOURCE, GRID)
            with repeat(asm, COUNT, result.lines):
                block.write(asm)
                asm.add(SOURCE, grid.line_bytes)
                asm.add(TARGET, result.line_bytes - radix * POINT_BYTES)
            asm.add(TARGET, radix * POINT_BYTES - result.lines * result.line_bytes)
        return result

    def _power_pass(self, grid: Grid, radix: int) -> None:
        """Column k gives the bins k + L q. Those above half the size are stored at their mirror image."""
        asm, block, columns = self._asm, Block(), grid.needed()
        twiddles = block.kept(radix)
        powers = [point.power() for point in self._butterfly(block, twiddles, grid.line_bytes)]
        stride = grid.period * FLOAT_BYTES
        for operation, start, stored in (("add", 0, powers), ("sub", stride, powers[::-1])):
            block.do(operation, SOURCE, TARGET, LINE)
            addresses = _addresses(block, [start + stride * q for q in range(radix // 2)])
            for power, address in zip(stored, addresses, strict=False):
                block.do("vstr", power, address)

        self._load_constants(block)
        for place, k in columns.items():
            offsets = place * POINT_BYTES | k * FLOAT_BYTES << 16
            self._table += [offsets, *_twiddle_words(k / (grid.period * radix), radix)]
        point_to(asm, GRID, grid.symbol)
        point_to(asm, TARGET, self._other_buffer(grid))
        with repeat(asm, COLUMNS_LEFT, len(columns)):
            asm.emit("ldr", LINE, f"[{TABLE}]", FLOAT_BYTES)
            asm.emit("vldmia", f"{TABLE}!", span(twiddles))
            asm.emit("uxtah", SOURCE, GRID, LINE)
            asm.emit("lsr", LINE, LINE, 16)
            block.write(asm)

    def _butterfly(self, block: Block, twiddles: Sequence[Real], stride: int) -> list[Point]:
        radix = len(twiddles)
        offsets = [stride * line + part for line in range(radix) for part in (0, FLOAT_BYTES)]
        parts = [block.compute("vldr", address) for address in _addresses(block, offsets)]
        factors = list(map(Point, twiddles[::2], twiddles[1::2]))
        points = []
        for exponent, point in enumerate(map(Point, parts[::2], parts[1::2]), start=1 - radix // 2):
            if exponent:
                factor = factors[abs(exponent) - 1]
                point = point.times(factor) if exponent > 0 else point.times_conjugate(factor)
            points.append(point)
        return complex_dft(points)

    def _store(self, block: Block, points: Sequence[Point]) -> None:
        block.store_all(TARGET, [part for point in points for part in point])

    def _load_constants(self, block: Block) -> None:
        for value, constant in block.constants.items():
            self._table.append(float_word(value))
            self._asm.emit("vldmia", f"{TABLE}!", f"{{s{constant.register}}}")

    def _other_buffer(self, grid: Grid) -> str:
        return self._buffers[grid.symbol == self._buffers[0]]


def _twiddle_words(turns: float, radix: int) -> list[int]:
    factors = [cmath.rect(1, 2 * cmath.pi * turns * exponent) for exponent in range(1, radix // 2 + 1)]
    return [float_word(part) for factor in factors for part in (factor.real, factor.imag)]


def _addresses(block: Block, offsets: Sequence[int]) -> list[str]:
    """Operands for rising offsets from SOURCE. Far ones get their bases first, to keep loads in a row."""
    base, base_offset, spare, addresses = SOURCE, 0, iter(SPARE), []
    for offset in offsets:
        if offset - base_offset > VLDR_REACH:
            previous, base = base, next(spare)
            block.do("addw", base, previous, f"#{offset + VLDR_REACH - base_offset}")
            base_offset = offset + VLDR_REACH
        addresses.append(f"[{base}, #{offset - base_offset}]")
    return addresses
