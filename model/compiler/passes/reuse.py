"""Writes the kernel for a dense layer once, however many steps of an unrolled loop repeat it."""

from collections.abc import Callable, Hashable
from dataclasses import fields

import numpy as np

from model.compiler.calls import Call
from model.compiler.graph import Buffer, Layer, Tensor
from model.compiler.operators.convolution import Convolution


class Reuser:
    def __init__(self) -> None:
        self._lowered: dict[Hashable, tuple[Layer, list[Call]]] = {}

    def calls(self, layer: Layer, lower: Callable[[], list[Call]]) -> list[Call]:
        """Those of an earlier layer that differs only in where its tensors lie, or else `lower`'s."""
        is_step = layer.origin.operator == "WHILE" and not layer.input.is_constant
        if not is_step or not isinstance(layer, Convolution):
            return lower()
        key = tuple(_without_place(getattr(layer, field.name)) for field in fields(layer))
        if key not in self._lowered:
            self._lowered[key] = layer, lower()
        first, calls = self._lowered[key]
        places = {
            old.buffer: (new.buffer, old.offset - new.offset)
            for old, new in ((first.input, layer.input), (first.output, layer.output))
        }

        def moved(call: Call) -> Call:
            for tensor in call.arguments:
                scratch = tensor.buffer if tensor.is_constant else Buffer(tensor.buffer.nbytes)
                places.setdefault(tensor.buffer, (scratch, 0))
            arguments = [tensor.moved(*places[tensor.buffer]) for tensor in call.arguments]
            return Call(call.target, arguments, list(map(moved, call.without_fpu)))

        return list(map(moved, calls))


def _without_place(value: object) -> Hashable:
    if isinstance(value, Tensor):
        return value.shape, value.dtype, value.scale, value.zero_point
    if isinstance(value, tuple):
        return tuple(map(_without_place, value))
    return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
