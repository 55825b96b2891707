"""Kernels that move bytes: copies, padding, tables and clamps. The M4 allows unaligned words."""

from collections.abc import Iterable, Sequence

import numpy as np

from model.compiler.calls import Call
from model.compiler.cortex_m4.assembler import Assembler, Offsets, Pointer
from model.compiler.cortex_m4.block import straight
from model.compiler.graph import Tensor
from model.compiler.operators.activation import Lookup
from model.compiler.operators.pad import Pad
from model.compiler.operators.rearrange import Movement, merge_loops, strides_of

UNROLL = 16
LISTED_REGISTERS = 10
SUFFIXES = {4: "", 2: "h", 1: "b"}


def pieces(nbytes: int) -> list[tuple[int, str]]:
    """The offsets and load or store suffixes that cover some bytes, widest first."""
    found, offset = [], 0
    for width, suffix in SUFFIXES.items():
        while nbytes - offset >= width:
            found.append((offset, suffix))
            offset += width
    return found


def copy_bytes(
    asm: Assembler,
    source: Pointer,
    target: Pointer,
    nbytes: int,
    loops: Sequence[Offsets] = (),
    start: Offsets = (0, 0),
) -> None:
    """Copy runs of `nbytes`, forwards. `loops` lead from one run to the next."""

    def copy(passes: list[Offsets], length: int) -> None:
        with straight(asm) as block:
            for from_offset, to_offset in passes:
                for offset, suffix in pieces(length):
                    value = block.load(source, start[0] + from_offset + offset, f"ldr{suffix}")
                    block.store(value, target, start[1] + to_offset + offset, f"str{suffix}")

    def copy_long(passes: list[Offsets]) -> None:
        asm.nest([(nbytes // 4, 4, 4)], (source, target), UNROLL, lambda words: copy(words, 4))
        copy([(nbytes & ~3, nbytes & ~3)], nbytes & 3)

    if nbytes <= 4 * UNROLL:
        limit = max(UNROLL // len(pieces(nbytes)), 1)
        asm.nest(loops, (source, target), limit, lambda passes: copy(passes, nbytes))
    else:
        asm.nest(loops, (source, target), 1, copy_long)


def copy_words(asm: Assembler, source: Pointer, target: Pointer, count: int) -> None:
    """Between aligned addresses, by LDM and STM. The count is even."""
    with asm.using(source, target):
        registers = asm.free[-LISTED_REGISTERS:]

        def copy(start: int, words: int) -> None:
            for mnemonic, pointer in (("ldm", source), ("stm", target)):
                asm.seek(pointer, start)
                asm.emit(mnemonic, f"{pointer.register}!", f"{{{', '.join(registers[:words])}}}")
                pointer.at += 4 * words

        def copy_passes(passes: list[Offsets]) -> None:
            for start, _ in passes:
                copy(start, len(registers))

        whole, rest = divmod(count, len(registers))
        if whole:
            asm.nest(
                [(whole, 4 * len(registers), 4 * len(registers))], (source, target), UNROLL // 4, copy_passes
            )
        if rest:
            copy(4 * (count - rest), rest)


def copy_to_frame(asm: Assembler, source: Pointer, slot: int, offsets: Iterable[int]) -> None:
    """Line these words up in the frame, where they need no register to point at them."""
    with straight(asm) as block:
        for index, offset in enumerate(offsets):
            block.store(block.load(source, offset), asm.frame, slot + 4 * index)


def move(layer: Movement) -> list[Call]:
    calls = []
    for transfer in layer.transfers():
        asm = Assembler("copy", 2)
        source, target = asm.arguments
        with asm.using(source, target):
            copy_bytes(asm, source, target, transfer.run, transfer.loops)
        calls.append(Call(asm.routine(), (transfer.source, transfer.target)))
    return calls


def pad(layer: Pad) -> list[Call]:
    """Writes the output once, in order: the border before, each inner part, the border after."""
    asm = Assembler("pad", 2)
    source, target = asm.arguments
    from_strides, to_strides = strides_of(layer.input), strides_of(layer.output)
    pattern = np.full(4, layer.value, layer.output.dtype).view(np.uint32)[0]

    def fill(start: int, nbytes: int) -> None:
        def store(passes: list[Offsets], length: int = 4) -> None:
            for (first,) in passes:
                for offset, suffix in pieces(length):
                    asm.emit(f"str{suffix}", filler, asm.address(target, start + first + offset))

        asm.nest([(nbytes // 4, 4)], (target,), UNROLL, store)
        store([(nbytes & ~3,)], nbytes & 3)

    def write(axis: int, start: int) -> None:
        length, stride = layer.input.shape[axis], to_strides[axis]
        inner = start + layer.before[axis] * stride
        fill(start, inner - start)
        if from_strides[axis] == stride:
            copy_bytes(asm, source, target, length * stride, start=(0, inner))
        else:
            with asm.loop(length, {source: from_strides[axis], target: stride}):
                write(axis + 1, inner)
        fill(inner + length * stride, (layer.output.shape[axis] - layer.before[axis] - length) * stride)

    with asm.using(source, target), asm.holding(asm.free[0]) as (filler,):
        asm.set(filler, int(pattern))
        write(0, 0)
    return [Call(asm.routine(), (layer.input, layer.output))]


def clamp(tensor: Tensor, low: float, high: float) -> list[Call]:
    """In place, four bytes at a time. Kernels saturate to int8, and leave narrower limits to this."""
    limits = [(int(low), 1)] * (low > -128) + [(int(high), -1)] * (high < 127)
    if not limits:
        return []
    asm = Assembler("clamp", 1)
    (data,) = asm.arguments

    def limit_words(passes: list[Offsets], length: int = 4) -> None:
        with straight(asm) as block:
            for (first,) in passes:
                for offset, suffix in pieces(length):
                    value = block.load(data, first + offset, f"ldr{suffix}")
                    for limit, order in limits:
                        bound = block.constant((limit & 0xFF) * 0x01010101)
                        block.emit("ssub8", spare, *(value, bound)[::order])
                        value = block.op("sel", value, bound)
                    block.store(value, data, first + offset, f"str{suffix}")

    with asm.using(data), asm.holding(asm.free[-1]) as (spare,):
        asm.nest([(tensor.size // 4, 4)], (data,), UNROLL, limit_words)
        limit_words([(tensor.size & ~3,)], tensor.size & 3)
    return [Call(asm.routine(), (tensor,))]


def look_up(layer: Lookup) -> list[Call]:
    """A table is as large as the flash's data cache, so it is read from there, a channel at a time."""
    asm = Assembler("lookup", 3)
    source, target, table = asm.arguments

    def translate(passes: list[Offsets]) -> None:
        lanes = list(zip(asm.free, passes, strict=False))
        for register, (offset, _) in lanes:
            asm.emit("ldrb", register, asm.address(source, offset))
        for register, _ in lanes:
            asm.emit("ldrb", register, f"[{table.register}, {register}]")
        for register, (_, offset) in lanes:
            asm.emit("strb", register, asm.address(target, offset))

    channels = layer.channels
    with asm.using(source, target, table), asm.loop(channels, {source: 1, target: 1, table: 256}):
        loops = merge_loops([layer.input.size // channels], [channels], [channels])
        asm.nest(loops, (source, target), len(asm.free), translate)
    return [Call(asm.routine(), (layer.input, layer.output, Tensor.constant(layer.tables.view(np.int8))))]
