"""Adds subgraphs and variables to the compiler's writer of .tflite files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ai_edge_litert import schema_py_generated as schema

from model.compiler.writer import ModelWriter, Ref


class ModelBuilder(ModelWriter):
    @contextmanager
    def subgraph(self, outputs: Sequence[Ref] = ()) -> Iterator[int]:
        """Write to a new subgraph, and give its index. `outputs` may be filled meanwhile."""
        outer, self._graph = self._graph, schema.SubGraphT(tensors=[], operators=[], inputs=[])
        self._model.subgraphs.append(self._graph)
        yield len(self._model.subgraphs) - 1
        self._graph.outputs, self._graph = [ref.index for ref in outputs], outer

    def variable(self, shape: Sequence[int], dtype: str, scale: float = 0.0, zero_point: int = 0) -> Ref:
        """A tensor that an operator changes in place."""
        tensor = self.tensor(shape, dtype, scale, zero_point)
        self._graph.tensors[-1].isVariable = True
        return tensor

    def handle(self, name: str) -> Ref:
        tensor = self.tensor((), "int32")
        self._graph.tensors[-1].type = schema.TensorType.RESOURCE
        return self.operator("VAR_HANDLE", [], tensor, "VarHandleOptions", container="", sharedName=name)
