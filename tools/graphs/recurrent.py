"""Layers with state or a loop, as the converters write them."""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from model.compiler.writer import Ref
from tools.graphs.layers import SPREAD, Layers


class Recurrent(Layers):
    def delay(self, source: Ref, length: int, drops_first: bool = False) -> Ref:
        """The input after some earlier rows, which a variable keeps. microWakeWord has both orders."""
        name, rows = f"delay_{source.index}_{length}", source.shape[1]
        shape = (1, length + rows * drops_first, *source.shape[2:])
        with self.subgraph() as start:
            values = self.random.integers(-99, 99, self.pick(shape, ())) + np.zeros(shape)
            initial = self.constant(
                values / 50 if self.is_float else values, self.dtype, source.scale, source.zero_point
            )
            self.add_operator("ASSIGN_VARIABLE", [self.handle(name), initial], [])
        self.add_operator("CALL_ONCE", [], [], "CallOnceOptions", initSubgraphIndex=start)
        handle, latest = self.handle(name), (slice(None), slice(rows, None))
        old = self.operator("READ_VARIABLE", [handle], self.like(source, shape))
        joined = self.concatenate([self.slice(old, *latest) if drops_first else old, source], 1)
        self.add_operator(
            "ASSIGN_VARIABLE", [handle, joined if drops_first else self.slice(joined, *latest)], []
        )
        return joined

    def lstm(self, source: Ref, units: int, cell_bits: int = 11, clip: float = 10.0) -> Ref:
        """For a source of 1 × steps × features."""
        hidden = self.variable(
            (1, units), self.dtype, self.random.uniform(0.004, 0.008), int(self.random.integers(-9, 9))
        )
        cell = self.variable((1, units), "float32" if self.is_float else "int16", 2.0**-cell_bits)

        def weights(source: Ref) -> Ref:
            depth = source.shape[-1]
            values = self.random.normal(0, SPREAD, (units, depth)).clip(-127, 127)
            gain = (
                self.pick(0.5, 1, 1 if self.is_float else 12)
                * self.random.uniform(1, 2)
                / SPREAD
                / math.sqrt(depth)
            )
            if self.is_float:
                return self.constant(values * gain, "float32")
            return self.constant(values, "int8", gain / SPREAD / source.scale)

        matrices = [weights(each) for each in (source, hidden) for _ in range(4)]
        biases = [
            self.constant(values, "float32") if self.is_float else self.constant(values * 3000, "int32", 1)
            for values in self.random.normal(0, 1, (4, units))
        ]
        inputs = [source, *matrices, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4]
        output = self.like(hidden, (*source.shape[:2], units))
        options = {"fusedActivationFunction": schema.ActivationFunctionType.TANH, "cellClip": clip}
        entry = self.add_operator(
            "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [output], "UnidirectionalSequenceLSTMOptions", **options
        )
        entry.intermediates = [self.like(hidden, [0]).index for _ in range(5)]
        return output

    def loop(self, source: Ref, units: int) -> Ref:
        """A simple RNN in a WHILE that gives every step's state, for a source of steps × 1 × features."""
        steps = source.shape[0]
        state = self.activation(
            "TANH", self.dense(self.reshape(self.slice(source, slice(0, 1)), 1, -1), units)
        )
        states = self.constant(np.zeros((steps, 1, units)), self.dtype, state.scale, state.zero_point)
        carried = [self.constant(0), source, state, states]

        def inputs() -> list[Ref]:
            return [self.input(each.shape, each.dtype, each.scale, each.zero_point) for each in carried]

        outputs: list[Ref] = []
        with self.subgraph(outputs) as condition:
            outputs.append(
                self.operator("LESS", [inputs()[0], self.constant(steps)], self.tensor((), "bool"))
            )
        outputs = []
        with self.subgraph(outputs) as body:
            step, sequence, old, earlier = inputs()
            row = self.operator(
                "GATHER", [sequence, step], self.like(sequence, sequence.shape[1:]), "GatherOptions"
            )
            new = self.activation(
                "TANH", self.arithmetic("ADD", self.dense(row, units), self.dense(old, units))
            )
            start = self.concatenate([self.reshape(step, 1), self.constant([0, 0])], 0)
            update = [earlier, self.reshape(new, 1, 1, units), start]
            later = self.operator("DYNAMIC_UPDATE_SLICE", update, self.like(earlier, earlier.shape))
            following = self.operator("ADD", [step, self.constant(1)], self.like(step, ()), "AddOptions")
            outputs += [following, sequence, new, later]
        results = [self.like(each, each.shape) for each in carried]
        self.add_operator(
            "WHILE", carried, results, "WhileOptions", condSubgraphIndex=condition, bodySubgraphIndex=body
        )
        return results[3]
