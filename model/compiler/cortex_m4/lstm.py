"""An int8 LSTM's cell."""

from collections.abc import Sequence

from model.compiler.calls import Call
from model.compiler.cortex_m4.assembler import Assembler, Unsuited
from model.compiler.cortex_m4.block import Block, Value, straight
from model.compiler.cortex_m4.pairwise import scaled
from model.compiler.graph import Tensor
from model.compiler.operators.lstm import GATE_BITS, GATES, SEGMENT_BITS, Cell, quotients

SIGN = "asr #31"
# The hidden state's zero point joins the product above this many bits.
MOST_SHIFT = 23


def cell(layer: Cell) -> list[Call]:
    """A unit at a time, and two gates together, so that their loads follow each other."""
    shift, table, units = -int(layer.factor.exponent), quotients(GATE_BITS), layer.output.size
    if layer.table_bits != GATE_BITS or not 1 <= shift <= MOST_SHIFT:
        raise Unsuited
    asm = Assembler("lstm_cell", 6)
    from_input, from_hidden, state, hidden, bases, offsets = asm.arguments

    def size_of(x: Value) -> Value:
        return _signed_like(block, x, x)

    def at_most(size: Value, doublings: int, limit: int = len(table.offsets) - 1) -> Value:
        excess = block.op("rsb", block.constant(limit), size, f"lsl #{doublings}")
        return block.op("add", block.constant(limit), block.op("and", excess, excess, SIGN))

    def looked_up(entries: Sequence[Value]) -> list[Value]:
        segments = [block.op("lsr", each, SEGMENT_BITS) for each in entries]
        coarse = [block.op("ldrh", f"[{bases.register}", each, "lsl #1]") for each in segments]
        fine = [block.op("ldrb", f"[{offsets.register}", each, "lsl #0]") for each in entries]
        return [block.op("add", *parts) for parts in zip(coarse, fine, strict=True)]

    def gate_sum(gate: int) -> Value:
        recalled = scaled(
            block, block.load(from_hidden, 4 * gate * units), layer.reach, layer.gate_factors[gate]
        )
        return block.op(
            "ssat", 16, block.op("add", block.load(from_input, 2 * gate * units, "ldrsh"), recalled)
        )

    strides = {from_input: 2, from_hidden: 4, state: 2, hidden: 1}
    with asm.using(*asm.arguments), asm.loop(units, strides), straight(asm) as block:
        admit, candidate = gate_sum(0), gate_sum(2)
        shares = looked_up([size_of(admit), at_most(size_of(candidate), 1)])
        bits = 30 - layer.cell_bits
        admitted = block.op("mul", _logistic(block, admit, shares[0]), _tanh_size(block, shares[1]))
        admitted = _signed_like(
            block, block.op("lsr", block.op("add", admitted, 1 << (bits - 1)), bits), candidate
        )
        keep, show = gate_sum(1), gate_sum(GATES - 1)
        shares = looked_up([size_of(keep), size_of(show)])
        keep, show = _logistic(block, keep, shares[0]), _logistic(block, show, shares[1])
        kept = block.op("mul", keep, block.load(state, 0, "ldrsh"))
        with_half = block.op("add", block.op("add", kept, kept, SIGN), 1 << 14)
        total = block.op("add", admitted, with_half, "asr #15")
        if sum(layer.limits):
            total = block.op("ssat", 16, total)
            size, stored = size_of(total), total
        else:
            size = at_most(size_of(total), 0, layer.limits[1])
            stored = _signed_like(block, size, total)
        block.store(stored, state, 0, "strh")
        (share,) = looked_up([at_most(size, GATE_BITS + 1 - layer.cell_bits)])
        doubled = block.op(
            "mul", block.op("add", show, show), _signed_like(block, _tanh_size(block, share), total)
        )
        addend = block.constant((1 << shift >> 1) + (layer.output.zero_point << shift))
        product = block.op("smmlar", doubled, block.constant(int(layer.factor.mantissa)), addend)
        result = block.op("ssat", 8, block.op("add", product, doubled, SIGN), f"asr #{shift}")
        block.store(result, hidden, 0, "strb")
    tables = map(Tensor.constant, (table.bases, table.offsets))
    return [Call(asm.routine(), (*layer.inputs, layer.output, *tables))]


def _signed_like(block: Block, value: Value, other: Value) -> Value:
    """Negated if the other is negative."""
    return block.op("sub", block.op("eor", value, other, SIGN), other, SIGN)


def _logistic(block: Block, x: Value, quotient: Value) -> Value:
    """Taking a share from 32767 inverts the bits of its distance from a half."""
    return block.op("add", block.op("eor", block.op("ssat", 15, quotient, "lsl #1"), x, SIGN), 1 << 14)


def _tanh_size(block: Block, quotient: Value) -> Value:
    return block.op("ssat", 16, quotient, "lsl #2")
