"""LSTM, GRU and RNN, unrolled, in float. As in ONNX, every run starts from the initial state."""

import numpy as np

from model.compiler.from_onnx.node import OnnxNode, translates
from model.compiler.from_onnx.values import Constant, Value, Writer, plain
from model.compiler.from_onnx.windows import dense
from model.compiler.graph import Array

USUAL_ACTIVATIONS = {"LSTM": [b"Sigmoid", b"Tanh", b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"], "RNN": [b"Tanh"]}
BIAS, LENGTHS, FIRST_STATE, PEEPHOLES = 3, 4, 5, 7


def _step(node: OnnxNode, from_input: Value, states: list[Value], weights: Array, bias: Array) -> list[Value]:
    writer, hidden, units = node.writer, states[0], weights.shape[1]

    def gates(sums: Value, first: int, count: int = 1) -> Value:
        return writer.sliced(sums, -1, slice(first * units, (first + count) * units))

    if node.kind == "GRU":
        return [_gated_step(node, from_input, hidden, weights, bias)]
    sums = writer.binary("ADD", from_input, dense(writer, hidden, Constant(weights), bias))
    if node.kind == "RNN":
        return [writer.unary("TANH", sums)]
    shares = writer.unary("LOGISTIC", gates(sums, 0, 3))
    admit, show, keep = (gates(shares, index) for index in range(3))
    admitted = writer.binary("MUL", admit, writer.unary("TANH", gates(sums, 3)))
    cell = writer.binary("ADD", writer.binary("MUL", keep, states[1]), admitted)
    return [writer.binary("MUL", show, writer.unary("TANH", cell)), cell]


def _gated_step(node: OnnxNode, from_input: Value, hidden: Value, weights: Array, bias: Array) -> Value:
    writer, units = node.writer, weights.shape[1]
    gates, rest = slice(2 * units), slice(2 * units, None)
    from_hidden = dense(writer, hidden, Constant(weights[gates]), bias[gates])
    shares = writer.unary("LOGISTIC", writer.binary("ADD", writer.sliced(from_input, -1, gates), from_hidden))
    keep, reset = (writer.sliced(shares, -1, part) for part in (slice(units), slice(units, None)))
    if node.setting("linear_before_reset"):
        recalled = writer.binary("MUL", reset, dense(writer, hidden, Constant(weights[rest]), bias[rest]))
    else:
        recalled = dense(writer, writer.binary("MUL", reset, hidden), Constant(weights[rest]), bias[rest])
    candidate = writer.unary("TANH", writer.binary("ADD", writer.sliced(from_input, -1, rest), recalled))
    return writer.binary(
        "ADD", candidate, writer.binary("MUL", keep, writer.binary("SUB", hidden, candidate))
    )


def _first_state(
    writer: Writer, given: Value | Constant | None, direction: int, shape: tuple[int, ...]
) -> Value:
    if isinstance(given, Value):
        return writer.stored_as(writer.sliced(given, 0, slice(direction, direction + 1)), None)
    values = given.values[direction : direction + 1] if given else np.zeros(shape)
    return Value(writer.constant(values, "float32"), plain(3))


@translates(*USUAL_ACTIVATIONS)
def recurrence(node: OnnxNode) -> list[Value]:
    writer, usual = node.writer, USUAL_ACTIVATIONS[node.kind]
    (steps, batch, _), on_input, on_hidden = (
        node.source.shape,
        node.constant(1).values,
        node.constant(2).values,
    )
    directions, rows, units = on_hidden.shape
    is_odd = any(node.setting(name) for name in ("clip", "input_forget", "layout")) or node.given(PEEPHOLES)
    if is_odd or node.setting("activations", usual * directions) != usual * directions:
        raise ValueError("it has a clip, peepholes, coupled gates, the batch first or unusual activations")
    if set(node.setting("", [steps], LENGTHS)) != {steps}:
        raise ValueError("its sequences must fill the input")
    biases = np.reshape(node.setting("", np.zeros((directions, 2 * rows)), BIAS), (directions, 2, rows))
    source, sequences, last = writer.ordered(node.source, plain(3)), [], []
    for direction in range(directions):
        backwards = direction == 1 or node.setting("direction") == "reverse"
        sums = dense(writer, source, Constant(on_input[direction]), biases[direction, 0])
        given = [node.given(FIRST_STATE + index) for index in range(1 + (node.kind == "LSTM"))]
        states, outputs = [_first_state(writer, each, direction, (1, batch, units)) for each in given], {}
        for step in reversed(range(steps)) if backwards else range(steps):
            from_input = writer.sliced(sums, 0, slice(step, step + 1))
            states = _step(node, from_input, states, on_hidden[direction], biases[direction, 1])
            outputs[step] = states[0]
        sequence = writer.joined([outputs[step] for step in range(steps)], 0)
        sequences.append(writer.reshaped(sequence, (steps, 1, batch, units)))
        last.append(states)
    return [writer.joined(sequences, 1), *(writer.joined(each, 0) for each in zip(*last, strict=True))]
