"""Three multiply-accumulates in each SMLAL.

Two bytes packed as a + b·2^21, times another such word, add into three 21-bit fields of a 64-bit sum.
With a pair (p, q) on one side, and a chain (a, b), (b, c) on the other:

    (p, q) · (a, b)  →  p·a | p·b + q·a | q·b
    (p, q) · (b, c)  →  p·b | p·c + q·b | q·c

Each sum holds, alone in a field, the term that spoils the other's middle, so two subtractions leave
six products. Fields may run into each other on the way, as the arithmetic is exact modulo 2^63.
Only each finished product must fit its field.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from model.compiler.cortex_m4.assembler import Pointer
from model.compiler.cortex_m4.block import Block, Value
from model.compiler.cortex_m4.filtering import Combination

FIELD_BITS = 21
FIELD_MIDDLE = 1 << (FIELD_BITS - 1)
# Where the top field starts in the high word, and so where a field lies when it is taken out raised.
HIGH_BIT = 2 * FIELD_BITS - 32
# The lanes in each of a step's two words: two pairs, a chain, or one pair that is all there is.
WORDS = {2: ((0, 1),), 4: ((0, 1), (2, 3)), 3: ((0, 1), (1, 2))}


def pack(
    block: Block,
    lanes: Sequence[Sequence[Value]],
    combinations: Sequence[Combination],
    targets: Sequence[tuple[Pointer, int]],
    stride: int,
    words: dict[tuple[Value, Value], Value] | None = None,
) -> None:
    """Store one step's words for each phase. `lanes` holds the neighbouring bytes that phases combine.

    Phases combine bytes a `stride` apart, and take them in an order that soon spends each.
    `words` remembers the bytes that are packed already, for a step that shares some with the one before.
    """
    phases = sorted(
        zip(combinations, targets, strict=True), key=lambda phase: (min(phase[0]) % stride, max(phase[0]))
    )
    words = {} if words is None else words
    for word, (low, high) in enumerate(WORDS[len(lanes)]):
        sums: dict[tuple[tuple[int, int], ...], Value] = {}
        for combination, (pointer, offset) in phases:
            terms = tuple(combination.items())
            for count, (index, sign) in enumerate(terms, start=1):
                pair = lanes[low][index], lanes[high][index]
                if pair not in words:
                    words[pair] = block.op("add", *pair, f"lsl #{FIELD_BITS}")
                if count == 1:
                    sums[terms[:1]] = words[pair]
                elif terms[:count] not in sums:
                    sums[terms[:count]] = block.op(
                        "add" if sign > 0 else "sub", sums[terms[: count - 1]], words[pair]
                    )
            block.store(sums[terms], pointer, offset + 4 * word)


def starting_sum(low: int, high: int) -> int:
    """A sum whose outer products start from these values. The middle field gives one of them away."""
    return low + ((low + high) << FIELD_BITS) + (high << 2 * FIELD_BITS)


@dataclass(frozen=True)
class Format:
    raised: bool
    """Whether products are taken out as they lie in the high word, and not at bit 0."""
    narrow: bool
    """Whether products take only half a field, so that the two in the middle never reach the top."""


def unpack(block: Block, sums: Sequence[Value], form: Format) -> list[list[Value]]:
    """The six products in two 64-bit sums, by index in the pair, then in the chain."""
    found = {(pair, link): product for pair, link, product in products(block, sums, form)}
    return [[found[pair, link] for link in range(3)] for pair in range(2)]


def products(block: Block, sums: Sequence[Value], form: Format) -> Iterator[tuple[int, int, Value]]:
    """Each with its two indices, as soon as it is known."""
    position = HIGH_BIT * form.raised

    def field(word: Value, first_bit: int) -> Value:
        """As much of a field as the word holds."""
        if not form.raised:
            return block.op("ubfx", word, first_bit, min(FIELD_BITS, 32 - first_bit))
        shift = f"lsl #{position - first_bit}" if first_bit <= position else f"lsr #{first_bit - position}"
        return block.op("and", block.constant(((1 << FIELD_BITS) - 1) << position), word, shift)

    def middle_without(other: Value, low: Value, high: Value) -> tuple[Value, Value, Value]:
        """The middle field's own product, and the sum's words with their outer fields intact."""
        if not form.narrow:
            low = block.op("subs", low, other, f"lsl #{FIELD_BITS - position}")
            high = block.op("sbc", high, other, f"lsr #{32 - FIELD_BITS + position}")
        middle = block.update("bfi", field(low, FIELD_BITS), high, position + 32 - FIELD_BITS, HIGH_BIT)
        return block.op("sub", middle, other) if form.narrow else middle, low, high

    pb = field(sums[2], 0)
    qa, low, high = middle_without(pb, *sums[:2])
    yield from ((0, 1, pb), (1, 0, qa))
    yield 0, 0, field(low, 0)
    qb = field(high, HIGH_BIT)
    pc, _, high = middle_without(qb, *sums[2:])
    yield from ((1, 1, qb), (0, 2, pc))
    yield 1, 2, field(high, HIGH_BIT)
