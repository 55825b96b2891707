"""One ONNX node, as the functions that translate it see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from model.compiler.from_onnx.values import Constant, Quantisation, Value, Writer


@dataclass(frozen=True)
class OnnxNode:
    kind: str
    inputs: Sequence[Value | Constant | None]
    outputs: int
    attributes: dict[str, Any]
    opset: int
    quantisation: Quantisation | None
    """What its output is quantised to next, if that is its only use."""
    is_only_reader: bool
    """Of its first input, which nothing else has a view of."""
    writer: Writer

    @property
    def source(self) -> Value:
        if not isinstance(source := self.inputs[0], Value):
            raise ValueError("its first input must depend on the model's input")
        return source

    @property
    def target(self) -> Quantisation | None:
        """The quantisation to compute in: only if its inputs are quantised too."""
        values = (each for each in self.inputs if isinstance(each, Value))
        return self.quantisation if all(value.quantisation for value in values) else None

    def given(self, index: int) -> Value | Constant | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def operand(self, index: int) -> Value | Constant:
        if not (operand := self.given(index)):
            raise ValueError(f"its input {index} is missing")
        return operand

    def constant(self, index: int) -> Constant:
        if not isinstance(constant := self.given(index), Constant):
            raise ValueError(f"its input {index} must be constant")
        return constant

    def setting(self, name: str, default: Any = None, index: int | None = None) -> Any:
        """An attribute, which later versions of the operator may take as a constant input."""
        if index is not None and self.given(index):
            return np.asarray(self.constant(index).values).tolist()
        value = self.attributes.get(name, default)
        return value.decode() if isinstance(value, bytes) else value


Translator = Callable[[OnnxNode], Value | Sequence[Value]]
TRANSLATORS: dict[str, Translator] = {}


def translates(*kinds: str) -> Callable[[Translator], Translator]:
    """Register a function that raises ValueError, with the reason, for a node that it cannot translate."""

    def register(translator: Translator) -> Translator:
        TRANSLATORS.update(dict.fromkeys(kinds, translator))
        return translator

    return register
