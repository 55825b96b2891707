"""An int8 LSTM's cell, and keeping what its loop reads on every step in RAM."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from model.compiler.calls import Call, Loop, Routine, repeated
from model.compiler.cortex_m4.assembler import Assembler, Unsuited
from model.compiler.cortex_m4.block import Block, Value, straight
from model.compiler.cortex_m4.movement import move
from model.compiler.cortex_m4.pairwise import clamped, shifted_right
from model.compiler.graph import Buffer, Origin, Tensor
from model.compiler.operators.lstm import GATE_BITS, GATES, SEGMENT_BITS, Cell, quotients
from model.compiler.operators.rearrange import copy

SIGN = "asr #31"
# A copy costs about as much as two readings from flash lose.
FEWEST_READINGS = 4
# The hidden state's zero point joins the product above this many bits.
MOST_SHIFT = 23


def cell(layer: Cell) -> list[Call]:
    """A unit at a time. The four gates go stage by stage, so that their loads follow each other."""
    shift, table, units = -int(layer.factor.exponent), quotients(GATE_BITS), layer.output.size
    if layer.table_bits != GATE_BITS or not 1 <= shift <= MOST_SHIFT:
        raise Unsuited
    asm = Assembler("lstm_cell", 6)
    from_input, from_hidden, state, hidden, bases, offsets = asm.arguments

    def entry(x: Value, doublings: int) -> Value:
        """A gate's own size is always within the table."""
        size = block.op("sub", block.op("eor", x, x, SIGN), x, SIGN)
        if not doublings:
            return size
        last = block.constant(len(table.offsets) - 1)
        excess = block.op("rsb", last, size, f"lsl #{doublings}")
        return block.op("add", last, block.op("and", excess, excess, SIGN))

    def looked_up(entries: Sequence[Value]) -> list[Value]:
        segments = [block.op("lsr", each, SEGMENT_BITS) for each in entries]
        coarse = [block.op("ldrh", f"[{bases.register}", each, "lsl #1]") for each in segments]
        fine = [block.op("ldrb", f"[{offsets.register}", each, "lsl #0]") for each in entries]
        return [block.op("add", *parts) for parts in zip(coarse, fine, strict=True)]

    def gate_sum(gate: int) -> Value:
        first, second = (block.load(sums, 4 * gate * units) for sums in (from_input, from_hidden))
        return block.op("ssat", 16, block.op("add", block.op("ssat", 16, first), second))

    strides = {from_input: 4, from_hidden: 4, state: 2, hidden: 1}
    with asm.using(*asm.arguments), asm.loop(units, strides), straight(asm) as block:
        admit, candidate = gate_sum(0), gate_sum(2)
        shares = looked_up([entry(admit, 0), entry(candidate, 1)])
        admitted = block.op("mul", _logistic(block, admit, shares[0]), _tanh(block, candidate, shares[1]))
        keep, show = gate_sum(1), gate_sum(GATES - 1)
        shares = looked_up([entry(keep, 0), entry(show, 0)])
        keep, show = _logistic(block, keep, shares[0]), _logistic(block, show, shares[1])
        kept = shifted_right(block, block.op("mul", keep, block.load(state, 0, "ldrsh")), 15)
        total = block.op("add", kept, shifted_right(block, admitted, 30 - layer.cell_bits))
        total = clamped(block, total, *layer.limits)
        block.store(total, state, 0, "strh")
        (share,) = looked_up([entry(total, GATE_BITS + 1 - layer.cell_bits)])
        doubled = block.op("mul", block.op("add", show, show), _tanh(block, total, share))
        addend = block.constant((1 << shift >> 1) + (layer.output.zero_point << shift))
        product = block.op("smmlar", doubled, block.constant(int(layer.factor.mantissa)), addend)
        result = block.op("ssat", 8, block.op("add", product, doubled, SIGN), f"asr #{shift}")
        block.store(result, hidden, 0, "strb")
    tables = map(Tensor.constant, (table.bases, table.offsets))
    return [Call(asm.routine(), (*layer.inputs, layer.output, *tables))]


def _logistic(block: Block, x: Value, quotient: Value) -> Value:
    """Taking a share from 32767 inverts its 15 bits."""
    return block.op("eor", block.op("ssat", 16, quotient, "lsl #1"), block.op("asr", x, 31), "lsr #17")


def _tanh(block: Block, x: Value, quotient: Value) -> Value:
    size = block.op("ssat", 16, block.op("sub", quotient, 1 << 13), "lsl #2")
    return block.op("sub", block.op("eor", size, x, SIGN), x, SIGN)


def with_constants_in_ram(origin: Origin, calls: Sequence[Call], spare_bytes: int) -> list[Call]:
    """Copy the routines' weights and tables that fit, starting with those that are read most often."""
    readings = _readings(calls)
    copies: dict[Tensor, Tensor] = {}
    for constant in sorted(readings, key=lambda each: (-readings[each], each.nbytes)):
        if readings[constant] >= FEWEST_READINGS and constant.nbytes <= spare_bytes:
            copies[constant] = constant.moved(Buffer(constant.nbytes), constant.offset)
            spare_bytes -= constant.nbytes
    loading = [call for constant, home in copies.items() for call in move(copy(origin, constant, home))]
    return [*loading, *_redirected(calls, copies)]


def _readings(calls: Sequence[Call], passes: int = 1) -> Counter[Tensor]:
    readings = Counter[Tensor]()
    for call in calls:
        if isinstance(call.target, Loop):
            readings += _readings(call.target.calls, passes * call.target.count)
        elif isinstance(call.target, Routine) and not call.without_fpu:
            readings.update({tensor: passes for tensor in call.arguments if tensor.is_constant})
    return readings


def _redirected(calls: Sequence[Call], copies: dict[Tensor, Tensor]) -> list[Call]:
    changed = []
    for call in calls:
        if isinstance(loop := call.target, Loop):
            changed += repeated(loop.count, _redirected(loop.calls, copies), loop.strides)
        else:
            changed.append(replace(call, arguments=[copies.get(tensor, tensor) for tensor in call.arguments]))
    return changed
