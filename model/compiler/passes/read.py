"""From the bytes of a .tflite to a graph."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import tflite

from model.compiler import operators
from model.compiler.graph import Array, Graph, Layer, Origin, Tensor
from model.compiler.node import QUANTISE_HINT, READERS, Node, Variables, within_limit
from model.compiler.operators.dilation import Batched
from model.errors import EarmarkError

MAX_OPERATORS, MAX_NESTING = 20_000, 8
TYPE_NAMES = {code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()}
STORED_TYPES = ("float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool")
FIXED_HINT = "give every axis but the batch a length in the model's Input, and save it again."
TENSOR_LIST_HINT = "give the model's Input batch_size=1, and export it without SELECT_TF_OPS."
PORT_TYPES = ("float32", "int8", "uint8", "int16")
# Flatbuffers checks nothing, so a damaged file shows as one of these.
DAMAGE = (struct.error, IndexError, KeyError, TypeError, ValueError, AttributeError, ArithmeticError)


@dataclass(frozen=True)
class Port:
    """An input or an output. A real value is scale · (stored − zero_point); a float's scale is 0."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float
    zero_point: int

    @classmethod
    def of(cls, tensor: Tensor) -> "Port":
        return cls(tensor.shape, tensor.dtype, tensor.scale, tensor.zero_point)


def read(data: bytes) -> Graph:
    with _reporting_damage(data):
        return _File(data).graph()


def refuse_pointer(start: bytes, name: str = "The model") -> None:
    if start.startswith(b"version https://git-lfs"):
        raise EarmarkError(
            f"{name} is a Git LFS pointer, not the file that it stands for.",
            "run `git lfs pull` in its repository, or download the raw file.",
        )


@contextmanager
def _reporting_damage(data: bytes) -> Iterator[None]:
    refuse_pointer(data)
    if data[4:8] != b"TFL3":
        raise EarmarkError(
            f"The model's {len(data):,} bytes are not a .tflite file.",
            "give a .tflite, .keras, .h5 or .onnx file, or a bundle's folder.",
        )
    try:
        yield
    except DAMAGE as error:
        raise EarmarkError(
            f"The model is truncated or damaged: its {len(data):,} bytes are not a whole .tflite file.",
            "export or copy it again.",
        ) from error


def _indices(vector: Array | int) -> list[int]:
    """Flatbuffers gives 0 for a vector that is absent."""
    return [] if isinstance(vector, int) else vector.tolist()


@dataclass(frozen=True)
class _Operator:
    name: str
    inputs: list[int]
    outputs: list[int]
    intermediates: list[int]
    options: Any


class _Subgraph:
    """Each entry is parsed once, however often a loop comes back to it."""

    def __init__(self, model: Any, data: Array, index: int) -> None:
        self.model, self.data, self.entry = model, data, model.Subgraphs(index)
        self.inputs, self.outputs = (
            _indices(self.entry.InputsAsNumpy()),
            _indices(self.entry.OutputsAsNumpy()),
        )
        self.operators = [self._operator(index) for index in range(self.entry.OperatorsLength())]
        self.declared, self.scales, self.stored = (
            cache(self._declared),
            cache(self._scales),
            cache(self._stored),
        )

    def check_fixed(self, index: int) -> None:
        """A length that was left open is stored as 1, which is what the user wants only for the batch."""
        entry = self.entry.Tensors(index)
        lengths = zip(_indices(entry.ShapeSignatureAsNumpy()), _indices(entry.ShapeAsNumpy()), strict=False)
        for axis, length in enumerate(lengths):
            if axis and length == (-1, 1):
                raise EarmarkError(f"The model's input has no fixed length along axis {axis}.", FIXED_HINT)

    def _operator(self, index: int) -> _Operator:
        entry = self.entry.Operators(index)
        code = self.model.OperatorCodes(entry.OpcodeIndex())
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        name = tflite.BUILTIN_OPCODE2NAME.get(number, f"operator {number}")
        if name == "CUSTOM":
            name = f"custom {(code.CustomCode() or b'').decode(errors='replace')[:60]!a}"
        tensors = entry.InputsAsNumpy(), entry.OutputsAsNumpy(), entry.IntermediatesAsNumpy()
        inputs, outputs, intermediates = map(_indices, tensors)
        return _Operator(name, inputs, outputs, intermediates, entry.BuiltinOptions())

    def _stored(self, index: int) -> Tensor | None:
        """A constant's value, or None for a variable."""
        entry, tensor = self.entry.Tensors(index), self.declared(index)
        if entry.IsVariable():
            return None
        stored = self.model.Buffers(entry.Buffer())
        # A converter may append the constants to the file, and store only where they are.
        appended = self.data[stored.Offset() : stored.Offset() + stored.Size()]
        data = stored.DataAsNumpy() if stored.DataLength() else appended
        values = data.view(tensor.dtype).reshape(tensor.shape)
        if tensor.is_float and not np.isfinite(values).all():
            raise EarmarkError(f"Tensor {index} of the model holds NaN or infinity.", "train it again.")
        return Tensor.constant(values, tensor.scale, tensor.zero_point)

    def _declared(self, index: int) -> Tensor:
        entry = self.entry.Tensors(index)
        kind = TYPE_NAMES[entry.Type()]
        if kind == "resource":
            return Tensor.empty((), np.int32)
        if kind not in STORED_TYPES:
            raise EarmarkError(f"Tensor {index} of the model has the type {kind}.", QUANTISE_HINT)
        shape, scales = _indices(entry.ShapeAsNumpy()), self.scales(index)
        if min(shape, default=0) < 0:
            raise ValueError("negative length")
        if kind.startswith("float") or not scales.size:
            return within_limit(Tensor.empty(shape, kind))
        zero_points = _indices(entry.Quantization().ZeroPointAsNumpy()) or [0]
        if not np.iinfo(kind).min <= zero_points[0] <= np.iinfo(kind).max:
            raise ValueError("zero point out of range")
        return within_limit(Tensor.empty(shape, kind, float(scales.max()), max(zero_points, key=abs)))

    def _scales(self, index: int) -> Array:
        entry = self.entry.Tensors(index) if index >= 0 else None
        if not entry or not (quantisation := entry.Quantization()) or not quantisation.ScaleLength():
            return np.zeros(0)
        scales = np.asarray(quantisation.ScaleAsNumpy(), np.float64)
        if not (np.isfinite(scales) & (scales >= 0)).all():
            raise ValueError("scale out of range")
        later_axes = entry.ShapeLength() - 1 - max(quantisation.QuantizedDimension(), 0)
        return scales.reshape(-1, *(1,) * min(later_axes, 8))


class _File:
    def __init__(self, data: bytes) -> None:
        model = tflite.Model.GetRootAs(data, 0)
        self.subgraphs = [
            _Subgraph(model, np.frombuffer(data, np.uint8), index) for index in range(model.SubgraphsLength())
        ]
        self.variables = Variables()
        self.running: list[int] = []
        self.operators_read = 0

    def graph(self) -> Graph:
        self.check_operators()
        main, layers = self.subgraphs[0], list[Layer]()
        for index in main.inputs:
            main.check_fixed(index)
        inputs = [main.declared(index) for index in main.inputs]
        outputs = self.outputs_of(0, inputs, layers)
        if not inputs or not outputs or any(tensor.is_constant for tensor in outputs):
            raise EarmarkError("The model needs an input, and outputs that depend on it.")
        before, initial = self.variables.before, tuple(self.variables.initial.values())
        after = [self.variables.current[name] for name in before]
        if any(isinstance(tensor.buffer, Batched) for tensor in (*outputs, *after)):
            raise EarmarkError("SPACE_TO_BATCH_ND is supported only as part of a dilated convolution.")
        for tensor in (*inputs, *outputs):
            if tensor.dtype.name not in PORT_TYPES or not tensor.size:
                message = f"The model has an input or output of type {tensor.dtype} and shape {tensor.shape}."
                raise EarmarkError(message, QUANTISE_HINT)
        return Graph((*inputs, *before.values()), (*outputs, *after), tuple(layers), initial)

    def check_operators(self) -> None:
        """Name them all at once, so that one more export is enough."""
        places: dict[str, list[str]] = {}
        for number, subgraph in enumerate(self.subgraphs):
            for index, operator in enumerate(subgraph.operators):
                if operator.name not in READERS:
                    place = f"layer {index}" + f" of subgraph {number}" * bool(number)
                    places.setdefault(operator.name, []).append(place)
        if not places:
            return
        named = [
            f"{first} ({name})" + f" and {len(others)} more like it" * bool(others)
            for name, (first, *others) in places.items()
        ]
        verdict = "the operator is" if len(named) == 1 else f"these {len(named)} operators are"
        raise EarmarkError(
            f"Cannot compile {', '.join(named)}: {verdict} not supported.",
            TENSOR_LIST_HINT
            if any("FlexTensorList" in name for name in places)
            else "docs/compiler.md lists the operators; rebuild the model from those.",
        )

    def run(self, subgraph: int, inputs: Sequence[Tensor], caller: Node) -> list[Tensor]:
        if subgraph in self.running or len(self.running) > MAX_NESTING:
            caller.refuse("it calls itself, or is nested too deeply")
        if self.operators_read > MAX_OPERATORS:
            caller.refuse(
                f"with its loops unrolled, the model has more than {MAX_OPERATORS:,} operators",
                "use a shorter sequence, or a stateful layer that takes a few steps on each run.",
            )
        layers: list[Layer] = []
        outputs = self.outputs_of(subgraph, inputs, layers, caller.origin)
        caller.layers += [replace(layer, origin=caller.origin) for layer in layers]
        return outputs

    def outputs_of(
        self, number: int, inputs: Sequence[Tensor], layers: list[Layer], caller: Origin | None = None
    ) -> list[Tensor]:
        """Read a subgraph for these inputs, and add to `layers`."""
        subgraph = self.subgraphs[number]
        computed = dict(zip(subgraph.inputs, inputs, strict=True))

        def tensor(index: int) -> Tensor:
            return computed.get(index) or subgraph.stored(index) or self.variable(number, index)

        self.running.append(number)
        self.operators_read += len(subgraph.operators) + 1
        for index, operator in enumerate(subgraph.operators):
            node = Node(
                Origin(caller.index if caller else index, operator.name),
                [tensor(source) if source >= 0 else None for source in operator.inputs],
                list(map(subgraph.declared, operator.outputs)),
                list(map(subgraph.scales, operator.inputs)),
                list(map(subgraph.declared, operator.intermediates)),
                operator.options,
                self,
            )
            try:
                results = operators.read(node)
                computed |= zip(operator.outputs, map(within_limit, results), strict=True)
            except ValueError as error:
                node.refuse(str(error))
            layers += node.layers
        self.running.pop()
        return list(map(tensor, subgraph.outputs))

    def variable(self, subgraph: int, index: int) -> Tensor:
        """A tensor that an operator changes in place. It starts at zero."""
        if (subgraph, index) not in self.variables.current:
            kind = self.subgraphs[subgraph].declared(index)
            zeros = np.full(kind.shape, kind.zero_point, kind.dtype)
            self.variables.declare((subgraph, index), Tensor.constant(zeros, kind.scale, kind.zero_point))
        return self.variables.current[subgraph, index]
