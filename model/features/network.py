"""A .tflite file that can be cut and added to."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

_NAMES: dict[int, str] = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPES = {"int8": schema.TensorType.INT8, "int32": schema.TensorType.INT32}


class Network:
    """Tensors are known by their numbers, which never change."""

    def __init__(self, tflite: bytes) -> None:
        self._model = schema.ModelT.InitFromPackedBuf(tflite)
        self._graph = self._model.subgraphs[0]
        self.tensors: list[Any] = self._graph.tensors
        self.operators: list[Any] = self._graph.operators
        self.inputs: list[int] = [int(index) for index in self._graph.inputs]
        self.outputs: list[int] = [int(index) for index in self._graph.outputs]

    def kind(self, operator: Any) -> str:
        code = self._model.operatorCodes[operator.opcodeIndex]
        return _NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]

    def shape(self, tensor: int) -> list[int]:
        return [int(size) for size in self.tensors[tensor].shape]

    def quantisation(self, tensor: int) -> tuple[float, int]:
        """The scale and the zero point. A float tensor's scale is 0."""
        found = self.tensors[tensor].quantization
        if found is None or found.scale is None:
            return 0.0, 0
        return float(found.scale[0]), int(found.zeroPoint[0])

    def constant(self, tensor: int, dtype: str) -> NDArray[Any]:
        data = self._model.buffers[self.tensors[tensor].buffer].data
        return np.frombuffer(bytes(data), dtype).reshape(self.shape(tensor))

    def variables(self, operator: Any) -> list[int]:
        """Its inputs that are not constants."""
        buffers = self._model.buffers
        return [
            int(at) for at in operator.inputs if at >= 0 and buffers[self.tensors[at].buffer].data is None
        ]

    def producer(self, tensor: int) -> Any:
        return next((operator for operator in self.operators if tensor in operator.outputs), None)

    def add_tensor(
        self, like: NDArray[Any] | Sequence[int], scales: Sequence[float] = (), zero_point: int = 0
    ) -> int:
        """A constant from an array, or an int8 variable from a shape."""
        tensor, buffer = schema.TensorT(), schema.BufferT()
        tensor.name, tensor.buffer = f"added_{len(self.tensors)}", len(self._model.buffers)
        if isinstance(like, np.ndarray):
            tensor.shape, tensor.type = list(like.shape), _TYPES[like.dtype.name]
            buffer.data = np.frombuffer(like.tobytes(), np.uint8)
        else:
            tensor.shape, tensor.type = list(like), _TYPES["int8"]
        if len(scales):
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = [float(scale) for scale in scales]
            tensor.quantization.zeroPoint = [zero_point] * len(scales)
        self._model.buffers.append(buffer)
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def add_operator(self, kind: str, inputs: Sequence[int], output: int, options: str = "") -> int:
        """Returns `output`. `options` names the schema's table, which takes its defaults."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, kind)
        operator.opcodeIndex, operator.inputs = len(self._model.operatorCodes), list(inputs)
        operator.outputs = [output]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")()
        self._model.operatorCodes.append(code)
        self.operators.append(operator)
        return output

    def between(self, inputs: Sequence[int], outputs: Sequence[int]) -> list[Any]:
        """The operators that make these outputs from these inputs, in order."""
        needed, found = set(outputs) - set(inputs), []
        for operator in reversed(self.operators):
            if needed.intersection(operator.outputs):
                found.append(operator)
                needed |= set(self.variables(operator)) - set(inputs)
        return found[::-1]

    def pack(self, inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
        """The part of the network between these tensors, as a .tflite file."""
        self._graph.operators = self.between(inputs, outputs)
        self._graph.inputs, self._graph.outputs = list(inputs), list(outputs)
        self._model.signatureDefs = None
        builder = flatbuffers.Builder(1 << 20)
        builder.Finish(self._model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
