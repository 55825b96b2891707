"""Writes a .tflite operator by operator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, DTypeLike


@dataclass(frozen=True)
class Ref:
    """A tensor of the model being built."""

    index: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float
    zero_point: int


class ModelWriter:
    def __init__(self, tensor_name: str = "") -> None:
        self._name = tensor_name
        self._graph = schema.SubGraphT(tensors=[], operators=[], inputs=[])
        self._model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self._graph], buffers=[schema.BufferT()]
        )

    def tensor(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        scale: ArrayLike = 0.0,
        zero_point: int = 0,
        axis: int = 0,
    ) -> Ref:
        """`scale` may have a value for each index of `axis`."""
        kind, scales = np.dtype(dtype), np.atleast_1d(np.asarray(scale, np.float32))
        shape = tuple(map(int, shape))
        entry = schema.TensorT(
            shape=list(shape), type=getattr(schema.TensorType, kind.name.upper()), name=self._name
        )
        if kind.kind != "f" and scales.any():
            entry.quantization = schema.QuantizationParametersT(
                scale=scales.tolist(), zeroPoint=[int(zero_point)] * len(scales), quantizedDimension=axis
            )
        self._graph.tensors.append(entry)
        return Ref(len(self._graph.tensors) - 1, shape, kind, float(scales[0]), int(zero_point))

    def input(self, shape: Sequence[int], dtype: DTypeLike, scale: float = 0.0, zero_point: int = 0) -> Ref:
        tensor = self.tensor(shape, dtype, scale, zero_point)
        self._graph.inputs.append(tensor.index)
        return tensor

    def constant(
        self,
        values: ArrayLike,
        dtype: DTypeLike = np.int32,
        scale: ArrayLike = 0.0,
        zero_point: int = 0,
        axis: int = 0,
    ) -> Ref:
        array = np.asarray(values, dtype)
        tensor = self.tensor(array.shape, dtype, scale, zero_point, axis)
        self._graph.tensors[-1].buffer = len(self._model.buffers)
        self._model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        return tensor

    def operator(
        self, name: str, inputs: Sequence[Ref], output: Ref, options: str = "", **fields: object
    ) -> Ref:
        """`options` names a table of the schema, such as Conv2DOptions, and `fields` fill it."""
        self.add_operator(name, inputs, [output], options, **fields)
        return output

    def add_operator(
        self,
        name: str,
        inputs: Sequence[Ref | None],
        outputs: Sequence[Ref],
        options: str = "",
        **fields: object,
    ) -> Any:
        code = getattr(schema.BuiltinOperator, name)
        entry = schema.OperatorT(
            opcodeIndex=len(self._model.operatorCodes),
            inputs=[ref.index if ref else -1 for ref in inputs],
            outputs=[ref.index for ref in outputs],
        )
        if options:
            entry.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            entry.builtinOptions = getattr(schema, f"{options}T")(**fields)
        # From version 2 on, LiteRT honours a depthwise convolution's dilation, and has a BROADCAST_TO.
        version = 2 if name in ("DEPTHWISE_CONV_2D", "BROADCAST_TO") else 1
        self._model.operatorCodes.append(
            schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code, version=version)
        )
        self._graph.operators.append(entry)
        return entry

    def finish(self, *outputs: Ref) -> bytes:
        self._graph.outputs = [ref.index for ref in outputs]
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
