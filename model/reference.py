"""LiteRT's reference kernels, which say what a network's right answer is.

As a script, it answers a pickle of (model, samples) with one of their outputs.
"""

import pickle
import sys
from typing import Any

import numpy as np
import tflite as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import DTypeLike, NDArray

REFUSED = 3
# Where a flatbuffer table of quantisation parameters says which axis has the scales.
AXIS_FIELD = 16


def quantised(values: NDArray[Any], dtype: DTypeLike, scale: float, zero_point: int) -> NDArray[Any]:
    """Real values as a tensor of this type stores them. A float tensor's scale is 0."""
    if not scale:
        return values.astype(dtype)
    steps = (values.astype(np.float32) / np.float32(scale)).astype(np.float64)
    limits = np.iinfo(np.dtype(dtype).name)
    rounded = np.trunc(steps + np.copysign(0.5, steps))
    return np.asarray(np.clip(rounded + zero_point, limits.min, limits.max).astype(dtype))


def _with_valid_axes(tflite: bytes) -> bytes:
    """Old converters gave a depthwise bias the axis of its weights' scales. Only LiteRT Micro allows it."""
    data = bytearray(tflite)
    graph = schema.Model.GetRootAs(data, 0).Subgraphs(0)
    for tensor in map(graph.Tensors, range(graph.TensorsLength())):
        if tensor.ShapeLength() == 1 and (scales := tensor.Quantization()) and scales.QuantizedDimension():
            at = scales._tab.Pos + scales._tab.Offset(AXIS_FIELD)
            data[at : at + 4] = bytes(4)
    return bytes(data)


class Reference:
    def __init__(self, tflite: bytes) -> None:
        # The optimised kernels can differ from these by one step.
        self._interpreter = Interpreter(
            model_content=tflite, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
        )
        self._interpreter.allocate_tensors()
        self._inputs = self._interpreter.get_input_details()
        self._outputs = self._interpreter.get_output_details()

    def run(self, *raw: NDArray[Any]) -> list[NDArray[Any]]:
        """Every output, for inputs of the network's own types."""
        for detail, values in zip(self._inputs, raw, strict=True):
            self._interpreter.set_tensor(detail["index"], values.reshape(detail["shape"]))
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(output["index"]) for output in self._outputs]

    def run_real(self, values: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """The same in real numbers, quantised on the way in and dequantised on the way out."""
        raw = quantised(values, self._inputs[0]["dtype"], *self._inputs[0]["quantization"])
        return [
            (output.astype(np.float32) - detail["quantization"][1])
            * np.float32(detail["quantization"][0] or 1)
            for output, detail in zip(self.run(raw), self._outputs, strict=True)
        ]


def _answer() -> None:
    tflite, samples = pickle.load(sys.stdin.buffer)
    try:
        reference = Reference(_with_valid_axes(tflite))
        outputs = [reference.run(*sample) for sample in samples]
    except (RuntimeError, ValueError) as error:
        print(" ".join(str(error).split()), file=sys.stderr)
        sys.exit(REFUSED)
    pickle.dump(outputs, sys.stdout.buffer)


if __name__ == "__main__":
    _answer()
