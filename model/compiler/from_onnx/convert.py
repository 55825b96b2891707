"""Walks an ONNX graph: folds its constants, follows its quantisation, and translates the other nodes.

A node between DequantizeLinear and QuantizeLinear computes in int8 where LiteRT has such a kernel.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, inliner, numpy_helper
from onnx.reference import ReferenceEvaluator

from model.compiler.from_onnx import pointwise, recurrent, shapes  # noqa: F401 (they register translators)
from model.compiler.from_onnx.node import TRANSLATORS, OnnxNode
from model.compiler.from_onnx.values import Constant, Quantisation, Value, Writer, plain
from model.errors import EarmarkError

OPERATORS_HINT = "docs/compiler.md lists the ONNX operators and their limits."
CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Dropout")
# Quantising before one of these gives what quantising after it does.
COMMUTING = (*VIEWS, "Relu", "Clip", "MaxPool")
BYTE_TYPES = ("int8", "uint8")
FAULTS = (ValueError, IndexError, KeyError, TypeError, ArithmeticError, RuntimeError, MemoryError)


@dataclass(frozen=True)
class Converted:
    tflite: bytes
    grains: list[float]
    """For each output, in its own units: how far one step of the last quantised layers can move it."""


def convert(path: Path, most_bytes: int) -> Converted:
    """`most_bytes` limits the weights, which may lie in another file."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        nbytes = sum(
            math.prod(each.dims) * helper.tensor_dtype_to_np_dtype(each.data_type).itemsize
            for each in model.graph.initializer
        )
        if nbytes > most_bytes:
            raise EarmarkError(
                f"The weights of {path} have {nbytes:,} bytes; the limit is {most_bytes:,}.",
                "use a smaller model.",
            )
        onnx.load_external_data_for_model(model, str(path.parent))
        onnx.checker.check_model(model)
    except (DecodeError, onnx.checker.ValidationError, OSError, ValueError, KeyError) as error:
        raise EarmarkError(
            f"Cannot read {path} as an ONNX model: {str(error).splitlines()[0]}",
            "export or copy it again, with the .data file that PyTorch may put beside it.",
        ) from error
    return _Graph(inliner.inline_local_functions(model) if model.functions else model).convert()


class _Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph, self.writer = model.graph, Writer()
        self.opset = max(
            (each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=1
        )
        self.known: dict[str, Value | Constant] = {
            each.name: Constant(numpy_helper.to_array(each)) for each in self.graph.initializer
        }
        self.readers = defaultdict[str, list[Any]](list)
        for node in self.graph.node:
            for name in node.input if node.op_type != "Shape" else ():
                self.readers[name].append(node)
        for output in self.graph.output:
            self.readers[output.name].append(None)
        # Whether a tensor has an operator's output to itself, which no other name is a view of.
        self.owns: dict[str, bool] = {}

    def convert(self) -> Converted:
        inputs = [each for each in self.graph.input if each.name not in self.known]
        self.check_operators({each.name for each in inputs})
        for node in self.graph.node:
            if all(name in self.known for name in node.input if name):
                self.run(node)
        for each in inputs:
            self.known[each.name] = self.port(each)
        for node in self.graph.node:
            if not any(name in self.known for name in node.output):
                self.run(node)
        outputs = [self.delivered(each) for each in self.graph.output]
        grains = [each.grain / (each.ref.scale or 1) for each in outputs]
        return Converted(self.writer.finish(*(each.ref for each in outputs)), grains)

    def check_operators(self, varying: set[str]) -> None:
        unknown = Counter[str]()
        for node in self.graph.node:
            is_standard = node.domain in ("", "ai.onnx")
            if (node.op_type != "Shape" and varying & set(node.input)) or not is_standard:
                varying |= set(node.output)
                if not is_standard or node.op_type not in (*TRANSLATORS, *CONVERSIONS):
                    unknown[ascii(f"{node.domain}.{node.op_type}".lstrip("."))[1:-1]] += 1
        if unknown:
            is_qoperator = any(
                "QLinear" in kind or "Integer" in kind or "Dynamic" in kind for kind in unknown
            )
            raise EarmarkError(
                f"Cannot convert the ONNX model: it uses {', '.join(unknown)}.",
                "quantise it with quantize_static, in the QDQ format." if is_qoperator else OPERATORS_HINT,
            )

    def port(self, entry: Any) -> Value:
        kind = entry.type.tensor_type
        dtype, shape = (
            helper.tensor_dtype_to_np_dtype(kind.elem_type),
            [each.dim_value for each in kind.shape.dim],
        )
        if 0 in shape[1:]:
            raise EarmarkError(
                f"The model's input has no fixed length along axis {shape.index(0, 1)}.",
                "export it without dynamic axes, other than the batch.",
            )
        shape = [length or 1 for length in shape]
        if dtype == np.float32:
            return Value(self.writer.input(shape, dtype), plain(len(shape)))
        readers = self.readers[entry.name]
        if (
            dtype.name not in BYTE_TYPES
            or not readers
            or not all(each and each.op_type == CONVERSIONS[1] for each in readers)
        ):
            raise EarmarkError(
                f"The model has an input of type {dtype}.", "use float32, or quantised int8 or uint8."
            )
        scale, zero = self.quantisation_of(readers[0], dtype)
        ref = self.writer.input(shape, dtype, scale, zero + 128 * (dtype == np.uint8))
        return replace(self.writer.stored_as(Value(ref, plain(len(shape))), (scale, zero)), raw_type=dtype)

    def delivered(self, entry: Any) -> Value:
        value = self.known[entry.name]
        if not isinstance(value, Value):
            raise EarmarkError("The model needs an input, and outputs that depend on it.")
        value = self.writer.ordered(value, plain(value.rank))
        if value.raw_type is None:
            return self.writer.stored_as(value, None)
        if value.raw_type == np.int8:
            return value
        output = self.writer.tensor(value.shape, "uint8", value.ref.scale, value.ref.zero_point + 128)
        return replace(value, ref=self.writer.operator("QUANTIZE", [value.ref], output))

    def run(self, node: Any) -> None:
        try:
            self.known |= zip(node.output, self.results(node), strict=False)
            if missing := [name for name in node.output if self.readers[name] and name not in self.known]:
                raise ValueError(f"its output {missing[0]!a} is not supported")
        except FAULTS as error:
            raise EarmarkError(
                f"Cannot convert the {node.op_type} node {node.name!a}: {error}.", OPERATORS_HINT
            ) from error

    def results(self, node: Any) -> list[Value | Constant]:
        inputs = [self.known[name] if name else None for name in node.input]
        if node.op_type == "Shape" or not any(isinstance(each, Value) for each in inputs):
            return self.folded(node, inputs)
        source = inputs[0]
        if node.op_type in CONVERSIONS:
            assert isinstance(source, Value)
            return [self.converted(node, source)]
        last = node
        if (bias := self.bias_after(node)) is not None:
            last = self.readers[node.output[0]][0]
            inputs.append(bias)
        is_only_reader = self.owns.get(node.input[0], False) and len(self.readers[node.input[0]]) == 1
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        quantisation = self.next_quantisation(last.output[0])
        results = TRANSLATORS[node.op_type](
            OnnxNode(
                node.op_type,
                inputs,
                len(node.output),
                attributes,
                self.opset,
                quantisation,
                is_only_reader,
                self.writer,
            )
        )
        values: list[Value | Constant] = [results] if isinstance(results, Value) else list(results)
        self.known[last.output[0]] = values[0]
        self.owns[last.output[0]] = node.op_type in (
            "Conv",
            "Gemm",
            "MatMul",
            "Add",
            "Sub",
            "Mul",
            "BatchNormalization",
        )
        return values

    def folded(self, node: Any, inputs: list[Value | Constant | None]) -> list[Value | Constant]:
        """A Shape needs only the shape of its input."""
        feeds = {
            name: each.values if isinstance(each, Constant) else np.broadcast_to(0, each.shape)
            for name, each in zip(node.input, inputs, strict=True)
            if each
        }
        # The reference has the two conversions only from version 19, which changed nothing for bytes.
        opset = max(self.opset, 19) if node.op_type in CONVERSIONS else self.opset
        results = ReferenceEvaluator(node, opsets={"": opset}).run(None, feeds)
        scales = None
        if node.op_type == "DequantizeLinear":
            scales = feeds[node.input[1]]
        elif node.op_type in VIEWS and isinstance(inputs[0], Constant):
            scales = inputs[0].scales
        return [Constant(np.asarray(each), scales) for each in results]

    def converted(self, node: Any, source: Value) -> Value:
        """A quantised value stays int8 when it is dequantised, until something needs it as float."""
        if node.op_type == "QuantizeLinear":
            dtype = self.stored_type(node)
            return replace(self.writer.stored_as(source, self.quantisation_of(node, dtype)), raw_type=dtype)
        if source.raw_type is None or self.quantisation_of(node, source.raw_type) != source.quantisation:
            raise ValueError("it does not undo the QuantizeLinear before it")
        return replace(source, raw_type=None, grain=max(source.grain, source.ref.scale))

    def setting(self, node: Any, index: int) -> Any:
        given = (
            self.known.get(node.input[index])
            if index < len(node.input) and node.input[index]
            else Constant(np.array(0, np.uint8))
        )
        if not isinstance(given, Constant) or given.values.size != 1:
            raise ValueError("an activation needs one constant scale and zero point")
        return given.values

    def stored_type(self, node: Any) -> np.dtype[Any]:
        declared = next((each.i for each in node.attribute if each.name == "output_dtype"), 0)
        return np.dtype(
            helper.tensor_dtype_to_np_dtype(declared) if declared else self.setting(node, 2).dtype
        )

    def quantisation_of(self, node: Any, dtype: np.dtype[Any]) -> Quantisation:
        if dtype.name not in BYTE_TYPES or not self.setting(node, 1) > 0:
            raise ValueError(f"activations must be int8 or uint8 with a scale, not {dtype}")
        return self.setting(node, 1).item(), self.setting(node, 2).item() - 128 * (dtype == np.uint8)

    def next_quantisation(self, name: str) -> Quantisation | None:
        found: set[Quantisation | None] = set()
        for reader in self.readers[name]:
            if reader and reader.op_type == "QuantizeLinear":
                found.add(self.quantisation_of(reader, self.stored_type(reader)))
            else:
                found.add(
                    self.next_quantisation(reader.output[0])
                    if reader and reader.op_type in COMMUTING
                    else None
                )
        return found.pop() if len(found) == 1 else None

    def bias_after(self, node: Any) -> Constant | None:
        """PyTorch writes a Linear on a sequence as a MatMul and an Add."""
        readers, weights = self.readers[node.output[0]], self.known.get(node.input[-1])
        if node.op_type != "MatMul" or len(readers) != 1 or not readers[0] or readers[0].op_type != "Add":
            return None
        bias = next((self.known.get(name) for name in readers[0].input if name != node.output[0]), None)
        is_dense = isinstance(weights, Constant) and len(weights.shape) == 2
        return (
            bias
            if is_dense and weights and isinstance(bias, Constant) and bias.shape == weights.shape[1:]
            else None
        )
