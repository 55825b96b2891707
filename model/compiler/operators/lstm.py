"""UNIDIRECTIONAL_SEQUENCE_LSTM: two dense layers and a cell, in a loop.

The dense layer on the input takes a few steps at a time, so that it reads its weights less often. The
layer's output holds, end to end, the last cell state, the hidden state before the first step, and the
hidden state after each. So a step finds its predecessor's result just before its own.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import tflite

from model.compiler.calls import Call, call, repeated
from model.compiler.fixed_point import INT32_MAX, Multiplier, exp_of_negative, reciprocal
from model.compiler.graph import Array, Composite, Layer, Tensor
from model.compiler.node import FLOAT_MAX, QUANTISE_HINT, Node, reads
from model.compiler.operators.activation import Sigmoid
from model.compiler.operators.arithmetic import Arithmetic
from model.compiler.operators.convolution import HYBRID_HINT, Convolution
from model.compiler.operators.dense import dense_layer, wide_dense
from model.compiler.operators.rearrange import copy
from model.compiler.operators.reshape import relabelled

# The operator's inputs. Each range has the gates in the order input, forget, candidate, output.
INPUT_WEIGHTS, HIDDEN_WEIGHTS, BIASES, HIDDEN, CELL = range(1, 5), range(5, 9), range(12, 16), 18, 19
GATES = 4
# The input's dense layer takes a multiple of this many steps at once, as far as its sums fit in these bytes.
TILE_STEPS, MOST_SUM_BYTES = 4, 5 << 10
# Gates are Q3.12 before their activation, and Q0.15 after it.
GATE_BITS = 12
SEGMENT_BITS = 7


@dataclass(frozen=True)
class Quotients:
    """1 / (1 + e^−x) − 1/2 in Q1.14 for x ≥ 0, as `bases[x >> SEGMENT_BITS] + offsets[x]`.

    The last entry holds beyond. LiteRT takes both its logistic and its tanh from this quotient. It computes
    it in 16 bits, which is too rough to interpolate, and takes longer than a small LSTM's multiplications.
    """

    bases: Array
    offsets: Array

    def fields(self) -> dict[str, Any]:
        return {"bases": self.bases, "offsets": self.offsets, "last": len(self.offsets) - 1}


@cache
def quotients(fraction_bits: int) -> Quotients:
    exponentials = exp_of_negative(-np.arange(1 << 16), fraction_bits, 15)
    values = reciprocal((exponentials + (1 << 15)) >> 1, 15) - (1 << 13)
    values[0] = 0
    # Only the gates' table is read at twice an int16.
    length = np.flatnonzero(values != values[-1])[-1] + 2 if fraction_bits == GATE_BITS else (1 << 15) + 1
    segments = values.reshape(-1, 1 << SEGMENT_BITS)
    bases = segments.min(axis=1, keepdims=True)
    offsets = (segments - bases).ravel()[:length]
    return Quotients(
        bases.ravel()[: ((length - 1) >> SEGMENT_BITS) + 1].astype(np.int16), offsets.astype(np.uint8)
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Cell(Layer):
    """From the gates' two sums and the int16 cell state, which it updates, to the int8 hidden state."""

    clip: float
    factor: Multiplier
    gate_factors: Sequence[Multiplier]
    """For the sums on the hidden state, which come unscaled."""
    reach: int
    """The most that those can be."""

    @property
    def cell_bits(self) -> int:
        return -round(math.log2(self.inputs[2].scale))

    @property
    def limits(self) -> tuple[int, int]:
        most = int(min(self.clip / self.inputs[2].scale, 32767))
        return (-most, most) if most > 0 else (-32768, 32767)

    @property
    def table_bits(self) -> int:
        """tanh(c) comes from the quotient at 2c, which the gates' table may be too coarse for."""
        return max(self.cell_bits - 1, GATE_BITS)

    def portable(self) -> list[Call]:
        fields: dict[str, Any] = {
            "units": self.output.size,
            "gate_table": quotients(GATE_BITS).fields(),
            "cell_table": quotients(self.table_bits).fields(),
            "cell_bits": self.cell_bits,
            "cell_gain": 1 << (self.table_bits + 1 - self.cell_bits),
            "low": self.limits[0],
            "high": self.limits[1],
            "gate_mantissas": [int(each.mantissa) for each in self.gate_factors],
            "gate_exponents": [int(each.exponent) for each in self.gate_factors],
            "factor": self.factor.fields(),
            "zero": self.output.zero_point,
        }
        return [call("lstm", "lstm_cell", *self.inputs, self.output, **fields)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Lstm(Composite):
    """The inputs are the sequence, the hidden state and the cell state. The output is bytes."""

    on_input: Convolution
    on_hidden: Convolution
    """Both are for one step, and the tensors that they name only give types and scales."""
    clip: float
    hidden: Tensor
    """The type and quantisation that the cell writes."""

    @property
    def macs(self) -> int:
        return self.input.shape[0] * (self.on_input.macs + self.on_hidden.macs)

    @property
    def last_cell(self) -> Tensor:
        return replace(self.inputs[2], buffer=self.output.buffer, offset=self.output.offset)

    @property
    def hidden_states(self) -> Tensor:
        shape = (self.input.shape[0] + 1, self.hidden.size)
        offset = self.output.offset + self.output.nbytes - shape[0] * self.hidden.nbytes
        return replace(self.hidden, buffer=self.output.buffer, shape=shape, offset=offset)

    def calls(self, lower: Callable[[Layer], list[Call]]) -> list[Call]:
        (sequence, first_hidden, first_cell), states = self.inputs, self.hidden_states
        cell = first_cell.like(first_cell.shape)

        def steps(start: int, count: int) -> list[Call]:
            sums = self.on_input.output.like((count, 1, GATES * cell.size))
            source = sequence.rows(start, start + count).reshaped(count, 1, -1)
            before = replace(
                self.on_hidden.input, buffer=states.buffer, offset=states.rows(start, start + 1).offset
            )
            # Weights are stored once for each origin, in the form that its first kernel likes.
            recurrent = replace(
                self.on_hidden,
                inputs=(before,),
                factors=np.ones(GATES * cell.size),
                origin=replace(self.origin, operator="RECURRENCE"),
            )
            step = [
                recurrent,
                *self._cell(sums.rows(0, 1), recurrent.output, cell, states.rows(start + 1, start + 2)),
            ]
            strides = {sums.buffer: sums.row_bytes, states.buffer: states.row_bytes}
            return [
                *lower(replace(self.on_input, inputs=(source,), output=sums)),
                *repeated(count, [each for layer in step for each in lower(layer)], strides),
            ]

        at_once = TILE_STEPS * max(MOST_SUM_BYTES // (TILE_STEPS * self.on_input.output.nbytes), 1)
        rounds, rest = divmod(sequence.shape[0], at_once)
        strides = {tensor.buffer: at_once * tensor.row_bytes for tensor in (sequence, states)}
        return [
            *lower(copy(self.origin, first_hidden, states.rows(0, 1))),
            *lower(copy(self.origin, first_cell, cell)),
            *(repeated(rounds, steps(0, at_once), strides) if rounds else ()),
            *(steps(rounds * at_once, rest) if rest else ()),
            *lower(copy(self.origin, cell, self.last_cell)),
        ]

    def _cell(self, from_input: Tensor, from_hidden: Tensor, cell: Tensor, hidden: Tensor) -> list[Layer]:
        if not cell.is_float:
            factor = Multiplier.of(np.float32(2.0**-30 / hidden.scale))
            inputs, reach = (from_input, from_hidden, cell), int(np.abs(self.on_hidden.sum_limits()).max())
            gate_factors = list(map(Multiplier.of, self.on_hidden.factors[:: cell.size]))
            return [
                Cell(
                    origin=self.origin,
                    inputs=inputs,
                    output=hidden,
                    clip=self.clip,
                    factor=factor,
                    gate_factors=gate_factors,
                    reach=reach,
                )
            ]
        layers: list[Layer] = []

        def combined(
            operation: str, *inputs: Tensor, into: Tensor | None = None, most: float = FLOAT_MAX
        ) -> Tensor:
            flat = tuple(tensor.reshaped(-1) for tensor in inputs)
            output = (into or flat[0].like(flat[0].shape)).reshaped(-1)
            layers.append(
                Arithmetic(
                    origin=self.origin, inputs=flat, output=output, operation=operation, low=-most, high=most
                )
            )
            return output

        def squashed(source: Tensor, gain: float) -> Tensor:
            layers.append(
                Sigmoid(origin=self.origin, inputs=(source,), output=source.like(source.shape), gain=gain)
            )
            return layers[-1].output

        sums = combined("ADD", from_input, from_hidden).reshaped(GATES, -1)
        admit, keep, candidate, show = (
            squashed(sums.rows(at, at + 1), gain) for at, gain in enumerate((1.0, 1.0, 2.0, 1.0))
        )
        kept, admitted = combined("MUL", keep, cell), combined("MUL", admit, candidate)
        combined("ADD", kept, admitted, into=cell, most=self.clip if self.clip > 0 else FLOAT_MAX)
        combined("MUL", show, squashed(cell, 2.0), into=hidden)
        return layers


def _gates(node: Node, source: Tensor, slots: range, bias: Array) -> Convolution:
    """One dense layer for all four. LiteRT saturates the input's sums before it adds the others."""
    matrices = [_given(node, slot) for slot in slots]
    if source.is_float and matrices[0].is_int8:
        node.refuse("it mixes float32 and int8: only its weights are quantised", HYBRID_HINT)
    node.require_one_type(source, *matrices, among=("int8", "float32"))
    if not all(each.is_constant and each.shape == (len(bias) // GATES, source.size) for each in matrices):
        node.refuse("its weights must be constant, and match its input and its state")
    weights = np.concatenate([matrix.values for matrix in matrices])
    if source.is_float:
        fields = {
            "bias": bias.astype(np.float32),
            "factors": np.ones(len(bias)),
            "low": -FLOAT_MAX,
            "high": FLOAT_MAX,
        }
        return dense_layer(node.origin, source, source.like(bias.shape), weights, **fields)
    scales = np.array([matrix.scale for matrix in matrices], np.float32) * np.float32(source.scale)
    factors = np.repeat(scales.astype(np.float64) * 2**GATE_BITS, len(bias) // GATES)
    layer = wide_dense(
        node.origin,
        source,
        weights,
        bias.astype(np.int64),
        factors,
        "int16" if slots == INPUT_WEIGHTS else "int32",
    )
    if (np.abs(layer.sum_limits()).max(axis=0) * np.maximum(2 * factors, 1)).max() > INT32_MAX - 2**16:
        node.refuse("its sums can overflow 32 bits", "check its scales and bias.")
    return layer


def _given(node: Node, slot: int) -> Tensor:
    tensor = node.slots[slot]
    assert tensor
    return tensor


@reads("UNIDIRECTIONAL_SEQUENCE_LSTM")
def read_lstm(node: Node) -> Tensor:
    options = node.options(tflite.UnidirectionalSequenceLSTMOptions)
    given = {slot for slot, tensor in enumerate(node.slots) if tensor}
    is_plain = given == {0, *INPUT_WEIGHTS, *HIDDEN_WEIGHTS, *BIASES, HIDDEN, CELL}
    if not is_plain or options.FusedActivationFunction() != tflite.ActivationFunctionType.TANH:
        node.refuse("it needs four gates and tanh, and no peephole, projection or normalisation")
    source, hidden, cell = (_given(node, slot) for slot in (0, HIDDEN, CELL))
    if len(source.shape) != 3 or source.shape[options.TimeMajor()] != 1 or hidden.size != cell.size:
        node.refuse(f"it works on the shape {source.shape}", "export the model with a batch of one.")
    written = hidden
    if source.is_int8:
        bits = -math.log2(cell.scale or 1)
        if cell.dtype != np.int16 or abs(bits - round(bits)) > 1e-3 or not 9 <= round(bits) <= 15:
            node.refuse("its cell state must be int16, with a scale from 2^-15 to 2^-9", QUANTISE_HINT)
        if len(node.intermediates) != 5 or not node.intermediates[4].scale:
            node.refuse("it does not give the scale of its hidden state", QUANTISE_HINT)
        written = node.intermediates[4].like(hidden.shape)
    if written.dtype != hidden.dtype or cell.is_float != source.is_float:
        node.refuse("its state and its input differ in type", QUANTISE_HINT)
    sequence = source.reshaped(-1, source.shape[2])
    bias = np.concatenate(
        [_given(node, slot).values.reshape(cell.size) for slot in BIASES if _given(node, slot).is_constant]
    )
    nbytes = -(-(cell.nbytes + hidden.nbytes) // 4) * 4 + sequence.shape[0] * hidden.nbytes
    layer = Lstm(
        origin=node.origin,
        inputs=(sequence, hidden, cell),
        output=Tensor.empty([nbytes], np.int8),
        on_input=_gates(node, sequence.rows(0, 1), INPUT_WEIGHTS, bias),
        on_hidden=_gates(node, hidden, HIDDEN_WEIGHTS, np.zeros_like(bias)),
        clip=options.CellClip(),
        hidden=written,
    )
    node.add(layer)
    states, steps = layer.hidden_states, sequence.shape[0]
    last = states.rows(steps, steps + 1)
    node.file.variables.update(hidden, replace(hidden, buffer=last.buffer, offset=last.offset))
    node.file.variables.update(cell, layer.last_cell)
    return relabelled(node, states.rows(1, steps + 1).reshaped(*source.shape[:2], -1))
