"""Edits to a .tflite, so that it takes frames × bands and gives probabilities, as the listener needs."""

import copy
from typing import Any, Literal

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

Activation = Literal["softmax", "sigmoid"]

_OPERATOR = schema.BuiltinOperator
_ACTIVATIONS: dict[int, Activation] = {_OPERATOR.SOFTMAX: "softmax", _OPERATOR.LOGISTIC: "sigmoid"}
_KEEP_VALUES = (_OPERATOR.QUANTIZE, _OPERATOR.DEQUANTIZE, _OPERATOR.RESHAPE, _OPERATOR.SQUEEZE)


class EditedModel:
    def __init__(self, tflite: bytes) -> None:
        self._original, self._edited = tflite, False
        self._model = schema.ModelT.InitFromPackedBuf(tflite)
        self._graph = self._model.subgraphs[0]

    def activation(self, output: int) -> Activation | None:
        """What makes an output a probability, if anything does."""
        tensor = self._graph.outputs[output]
        for operator in reversed(self._graph.operators):
            if tensor in operator.outputs:
                entry = self._model.operatorCodes[operator.opcodeIndex]
                if (code := max(entry.builtinCode, entry.deprecatedBuiltinCode)) not in _KEEP_VALUES:
                    return _ACTIVATIONS.get(code)
                tensor = operator.inputs[0]
        return None

    def add_activation(self, output: int, activation: Activation) -> None:
        outputs = list(self._graph.outputs)
        scores = outputs[output]
        outputs[output] = self._like(scores, self._graph.tensors[scores].shape)
        result = self._graph.tensors[-1]
        if result.type != schema.TensorType.FLOAT32:
            lowest = {schema.TensorType.INT8: -128}.get(result.type, 0)
            step = 1 / 32768 if result.type == schema.TensorType.INT16 else 1 / 256
            result.quantization = schema.QuantizationParametersT(scale=[step], zeroPoint=[lowest])
        code = _OPERATOR.SOFTMAX if activation == "softmax" else _OPERATOR.LOGISTIC
        operator = self._operator(code, [scores], outputs[output])
        if activation == "softmax":
            operator.builtinOptionsType = schema.BuiltinOptions.SoftmaxOptions
            operator.builtinOptions = schema.SoftmaxOptionsT(beta=1.0)
        self._graph.operators.append(operator)
        self._graph.outputs = outputs

    def take_frames(self, frames: int, bands: int, bands_first: bool) -> None:
        """Put a new input, 1 × frames × bands, before the model's own."""
        old = self._graph.inputs[0]
        new = source = self._like(old, [1, frames, bands])
        operators = []
        if bands_first:
            source = self._like(old, [1, bands, frames])
            operators.append(self._operator(_OPERATOR.TRANSPOSE, [new, self._constant([0, 2, 1])], source))
        shape = self._constant(self._graph.tensors[old].shape)
        self._graph.operators[:0] = [*operators, self._operator(_OPERATOR.RESHAPE, [source, shape], old)]
        self._graph.inputs = [new]

    def tflite(self) -> bytes:
        if not self._edited:
            return self._original
        self._model.signatureDefs = None  # they name the old input and output
        for buffer in self._model.buffers:
            if buffer.size:  # appended to the file
                buffer.data = np.frombuffer(self._original, np.uint8, buffer.size, buffer.offset)
                buffer.offset = buffer.size = 0
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _like(self, index: int, shape: Any) -> int:
        tensor = copy.copy(self._graph.tensors[index])
        tensor.shape, tensor.shapeSignature, tensor.name = shape, None, f"earmark_{len(self._graph.tensors)}"
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def _constant(self, values: Any) -> int:
        self._model.buffers.append(schema.BufferT(data=np.array(values, "<i4").view(np.uint8)))
        buffer = len(self._model.buffers) - 1
        self._graph.tensors.append(
            schema.TensorT(shape=[len(values)], type=schema.TensorType.INT32, buffer=buffer)
        )
        return len(self._graph.tensors) - 1

    def _operator(self, code: int, inputs: list[int], output: int) -> Any:
        self._edited = True
        self._model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
        return schema.OperatorT(
            opcodeIndex=len(self._model.operatorCodes) - 1, inputs=inputs, outputs=[output]
        )
