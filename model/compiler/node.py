"""One operator of a .tflite, as the modules under `operators` see it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol, TypeVar

import numpy as np
from tflite import ActivationFunctionType, Padding

from model.compiler.fixed_point import round_away
from model.compiler.graph import Array, Axis, Layer, Origin, Tensor
from model.errors import EarmarkError

MAX_TENSOR_BYTES = 1 << 26
FLOAT_MAX = float(np.finfo(np.float32).max)
ACTIVATION_LIMITS = {
    ActivationFunctionType.NONE: (-FLOAT_MAX, FLOAT_MAX),
    ActivationFunctionType.RELU: (0.0, FLOAT_MAX),
    ActivationFunctionType.RELU_N1_TO_1: (-1.0, 1.0),
    ActivationFunctionType.RELU6: (0.0, 6.0),
}
# A flatbuffer table with no field, which gives every default.
NO_OPTIONS = bytes([4, 0, 4, 0, 4, 0, 0, 0])
ARITHMETIC_TYPES = ("int8", "int16", "float32")
QUANTISE_HINT = "export the model as float32, or quantise all of it to int8 with a representative data set."


@dataclass
class Variables:
    """What a model keeps from one run to the next, by name."""

    initial: dict[Hashable, Tensor] = field(default_factory=dict)
    before: dict[Hashable, Tensor] = field(default_factory=dict)
    """As a run finds them."""
    current: dict[Hashable, Tensor] = field(default_factory=dict)

    def declare(self, name: Hashable, initial: Tensor) -> None:
        self.initial[name] = initial
        self.before[name] = self.current[name] = initial.like(initial.shape)

    def update(self, old: Tensor, new: Tensor) -> None:
        """For an operator that changes one of its inputs."""
        self.current |= {name: new for name, value in self.current.items() if value is old}


class File(Protocol):
    """What an operator may ask of the rest of the model."""

    variables: Variables

    def run(self, subgraph: int, inputs: Sequence[Tensor], caller: "Node") -> list[Tensor]:
        """A subgraph's outputs. The layers that compute them are added to the caller."""


@dataclass
class Node:
    origin: Origin
    slots: Sequence[Tensor | None]
    """The inputs, with None for an optional one that is left out."""
    results: Sequence[Tensor]
    """The outputs' types and quantisation. Their shapes are unreliable where the model's are dynamic."""
    scales: Sequence[Array]
    """For each slot: one scale, or one for each channel, shaped to broadcast."""
    intermediates: Sequence[Tensor]
    raw_options: Any
    file: File
    layers: list[Layer] = field(default_factory=list)

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for tensor in self.slots if tensor]

    @property
    def declared(self) -> Tensor:
        return self.results[0]

    def options(self, kind: type[Any]) -> Any:
        options = kind()
        if self.raw_options:
            options.Init(self.raw_options.Bytes, self.raw_options.Pos)
        else:
            options.Init(NO_OPTIONS, 4)
        return options

    def output(self, shape: Sequence[int]) -> Tensor:
        if min(shape, default=1) < 1:
            self.refuse(f"its output would have the shape {tuple(shape)}")
        return within_limit(self.declared.like(shape))

    def add(self, layer: Layer) -> Tensor:
        self.layers.append(layer)
        return layer.output

    def constant(self, index: int, what: str) -> Array:
        if not self.inputs[index].is_constant:
            self.refuse(f"its {what} must be constant")
        return self.inputs[index].values

    def refuse(
        self, reason: str, hint: str = "docs/compiler.md lists the operators and their limits."
    ) -> NoReturn:
        raise EarmarkError(f"Cannot compile {self.origin}: {reason}.", hint)

    def require_one_type(self, *tensors: Tensor, among: Sequence[str] = ARITHMETIC_TYPES) -> None:
        """Arithmetic has one type for its inputs and its output."""
        types = sorted({tensor.dtype.name for tensor in (*tensors, self.declared)})
        if len(types) > 1 or types[0] not in among:
            verb = "mixes" if len(types) > 1 else "computes in"
            self.refuse(f"it {verb} {' and '.join(types)}", QUANTISE_HINT)
        if types != ["float32"] and not all(tensor.scale > 0 for tensor in (*tensors, self.declared)):
            self.refuse(f"one of its {types[0]} tensors has no scale", QUANTISE_HINT)
        if types == ["int16"] and any(tensor.zero_point for tensor in (*tensors, self.declared)):
            self.refuse("one of its int16 tensors has a zero point", QUANTISE_HINT)

    def limits(self, activation: int) -> tuple[float, float]:
        """The range that a fused activation clamps the output to, in the output's own units."""
        if activation not in ACTIVATION_LIMITS:
            self.refuse("its fused activation is not a ReLU")
        return self.stored_limits(ACTIVATION_LIMITS[activation])

    def stored_limits(self, real: tuple[float, float]) -> tuple[float, float]:
        output = self.declared
        if output.is_float:
            return real
        if not output.scale:
            self.refuse("its output has no scale", QUANTISE_HINT)
        with np.errstate(over="ignore"):
            steps = np.array(real, np.float32) / np.float32(output.scale)
        low, high = (round_away(steps) + output.zero_point).clip(*output.extremes)
        return int(low), int(high)

    def slide(self, length: int, size: int, stride: int, dilation: int, padding: int) -> tuple[Axis, int]:
        """A window along an axis of this length, and the length of its output."""
        if min(size, stride, dilation) < 1:
            self.refuse("its window, stride and dilation must be positive")
        extent = Axis(size, stride, dilation).extent
        if padding == Padding.VALID:
            return Axis(size, stride, dilation), (length - extent) // stride + 1
        outputs = -(-length // stride)
        return Axis(size, stride, dilation, max((outputs - 1) * stride + extent - length, 0) // 2), outputs


def within_limit(tensor: Tensor) -> Tensor:
    if tensor.nbytes > MAX_TENSOR_BYTES:
        raise EarmarkError(
            f"A tensor of shape {tensor.shape} takes {tensor.nbytes:,} bytes; "
            f"the limit is {MAX_TENSOR_BYTES:,}.",
            "use a smaller input or fewer channels.",
        )
    return tensor


Outputs = Tensor | Sequence[Tensor]
Reader = TypeVar("Reader", bound=Callable[[Node], Outputs])
READERS: dict[str, Callable[[Node], Outputs]] = {}


def reads(*operators: str) -> Callable[[Reader], Reader]:
    """Register the function that turns these operators into layers and returns their output or outputs."""

    def register(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(operators, reader))
        return reader

    return register
