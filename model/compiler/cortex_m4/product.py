"""BATCH_MATMUL on int8, in tiles of two rows by two columns.

SXTAB16 widens two bytes of a word and takes their zero point off at once.
"""

from itertools import product

from model.compiler.calls import Call
from model.compiler.cortex_m4.assembler import REGISTERS, Assembler, Offsets
from model.compiler.cortex_m4.block import straight
from model.compiler.cortex_m4.rescale import Rescale
from model.compiler.operators.matmul import Product

TILE = 2
MOST_WORDS = 8


def multiply(layer: Product) -> list[Call]:
    (batch, rows, columns), depth = layer.output.shape, layer.input.shape[2]
    rescale = Rescale.of(layer.multiplier, 0, depth * 255**2, layer.output.zero_point, -128)
    asm = Assembler("product", 3)
    first, second, output = asm.arguments
    zeros = {first: layer.inputs[0].zero_point, second: layer.inputs[1].zero_point}
    height, width = min(rows, TILE), min(columns, TILE)
    sums = dict(zip(product(range(height), range(width)), reversed(REGISTERS), strict=False))

    def words(passes: list[Offsets]) -> None:
        with straight(asm) as block:
            minus = {each: block.constant((-zero & 0xFFFF) * 0x10001) for each, zero in zeros.items()}
            for (offset, _), turn in product(passes, ("ror #0", "ror #8")):
                left = [
                    block.op("sxtab16", minus[first], block.load(first, offset + y * depth), turn)
                    for y in range(height)
                ]
                for x in range(width):
                    right = block.op("sxtab16", minus[second], block.load(second, offset + x * depth), turn)
                    for y, pair in enumerate(left):
                        block.emit("smlad", sums[y, x], pair, right, sums[y, x])

    def last_bytes() -> None:
        with straight(asm) as block:
            for offset, (y, x) in product(range(depth & ~3, depth), sums):
                a, b = (
                    block.op("sub", block.load(each, offset + line * depth, "ldrsb"), zeros[each])
                    for each, line in ((first, y), (second, x))
                )
                block.emit("mla", sums[y, x], a, b, sums[y, x])

    with (
        asm.using(first, second),
        asm.loop(batch, {first: rows * depth, second: columns * depth, output: rows * columns}),
        asm.tiles(rows, height, {first: depth, output: columns}),
        asm.tiles(columns, width, {second: depth, output: 1}),
        asm.holding(*sums.values()),
    ):
        for register in sums.values():
            asm.emit("mov", register, 0)
        asm.nest([(depth // 4, 4, 4)], (first, second), MOST_WORDS, words)
        last_bytes()
        with asm.using(output), straight(asm) as block:
            results = rescale.emit(block, list(map(block.given, sums.values())), rescale.constants(block))
            for (y, x), result in zip(sums, results, strict=True):
                block.store(result, output, y * columns + x, "strb")
    return [Call(asm.routine(), (*layer.inputs, layer.output))]
