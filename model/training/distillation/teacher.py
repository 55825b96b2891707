"""The teacher: a large network such as YAMNet, which takes samples and scores many classes."""

import hashlib
import zipfile
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from model.audio import Samples
from model.errors import EarmarkError
from model.frontend import Floats

RATE = 16_000
_PATCH_RMS, _PATCH_PEAK = 0.1, 0.95
_HINT = "give YAMNet's int8 .tflite with its labels, as TensorFlow Lite's audio examples have it."


class Teacher:
    """It runs up to the input of its last dense layer. Those bytes are all that needs keeping."""

    def __init__(self, path: Path) -> None:
        import flatbuffers
        from ai_edge_litert.interpreter import Interpreter

        try:
            data = path.read_bytes()
            with zipfile.ZipFile(path) as packed:
                self.names = packed.read(packed.namelist()[0]).decode().splitlines()
        except (OSError, zipfile.BadZipFile) as error:
            raise EarmarkError(f"Cannot read the teacher {path}: {error}.", _HINT) from error
        self.digest = hashlib.sha256(data).hexdigest()
        model = schema.ModelT.InitFromPackedBuf(data, 0)
        graph = model.subgraphs[0]
        codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
        dense = [
            op for op in graph.operators if codes[op.opcodeIndex] == schema.BuiltinOperator.FULLY_CONNECTED
        ]
        tensors = [graph.tensors[index] for index in dense[-1].inputs] if dense else []
        if len(tensors) != 3 or tensors[0].type != schema.TensorType.INT8:
            raise EarmarkError(f"The teacher {path} does not end in an int8 dense layer.", _HINT)
        features, kernel, bias = tensors
        self._scale, self._zero = features.quantization.scale[0], int(features.quantization.zeroPoint[0])
        weights = model.buffers[kernel.buffer].data.view(np.int8).reshape(kernel.shape)
        self.kernel: Floats = weights.T * kernel.quantization.scale
        self.bias: Floats = (model.buffers[bias.buffer].data.view(np.int32) * bias.quantization.scale).astype(
            "f"
        )
        self.patch_samples = int(np.prod(graph.tensors[graph.inputs[0]].shape))
        graph.outputs, model.signatureDefs = [dense[-1].inputs[0]], None
        graph.operators = graph.operators[: graph.operators.index(dense[-1])]
        builder = flatbuffers.Builder(len(data))
        builder.Finish(model.Pack(builder), b"TFL3")
        self._network = Interpreter(model_content=bytes(builder.Output()), num_threads=1)
        self._network.allocate_tensors()
        self._input, self._output = int(graph.inputs[0]), int(graph.outputs[0])

    @property
    def size(self) -> int:
        return len(self.kernel)

    def embed(self, samples: Samples, starts: range) -> NDArray[np.int8]:
        """The embedding of the patch at each start. Each is brought to one level, since loudness sways it."""
        rows = np.empty((len(starts), self.size), np.int8)
        for row, start in zip(rows, starts, strict=True):
            patch = samples[start : start + self.patch_samples]
            gain = min(_PATCH_RMS / (patch.std() + 1e-9), _PATCH_PEAK / (np.abs(patch).max() + 1e-9))
            self._network.set_tensor(self._input, patch * np.float32(gain))
            self._network.invoke()
            row[:] = self._network.get_tensor(self._output).ravel()
        return rows

    def features(self, embedding: NDArray[np.int8]) -> Floats:
        return np.asarray((embedding.astype(np.float32) - self._zero) * self._scale)

    def logits(self, embedding: NDArray[np.int8], classes: list[int] | slice = slice(None)) -> Floats:
        return self.features(embedding) @ self.kernel[:, classes] + self.bias[classes]

    def columns(self, names: tuple[str, ...]) -> list[int]:
        if strangers := [name for name in names if name not in self.names]:
            raise EarmarkError(f"The teacher has no class called {strangers[0]!r}.", "correct the recipe.")
        return [self.names.index(name) for name in names]
