"""The graph that the passes work on: layers that read and write views of buffers."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

if TYPE_CHECKING:
    from model.compiler.calls import Call

Array = NDArray[Any]
Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Buffer:
    """Bytes in RAM or, with `data`, in flash."""

    nbytes: int
    data: Array | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Tensor:
    """A contiguous view of a buffer, so a reshape or a slice of rows costs nothing.

    A row is one index of the first axis. Layers view their tensors without the batch axis,
    which makes a row one step in time.
    """

    buffer: Buffer
    shape: Shape
    dtype: np.dtype[Any]
    scale: float = 0.0
    zero_point: int = 0
    offset: int = 0

    @classmethod
    def empty(cls, shape: Sequence[int], dtype: DTypeLike, scale: float = 0.0, zero_point: int = 0) -> Tensor:
        kind = np.dtype(dtype)
        return cls(Buffer(math.prod(shape) * kind.itemsize), tuple(map(int, shape)), kind, scale, zero_point)

    @classmethod
    def constant(cls, values: Array, scale: float = 0.0, zero_point: int = 0) -> Tensor:
        return cls(Buffer(values.nbytes, values.ravel()), values.shape, values.dtype, scale, zero_point)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def row_bytes(self) -> int:
        return self.nbytes // self.shape[0]

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_int8(self) -> bool:
        return self.dtype == np.int8

    @property
    def suffix(self) -> str:
        """What the name of a portable kernel for this type ends with."""
        return f"{'f' if self.is_float else 's'}{8 * self.dtype.itemsize}"

    @property
    def extremes(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        limits = np.iinfo(self.dtype)
        return int(limits.min), int(limits.max)

    @property
    def is_constant(self) -> bool:
        return self.buffer.data is not None

    @property
    def is_whole(self) -> bool:
        return self.nbytes == self.buffer.nbytes

    @property
    def values(self) -> Array:
        assert self.buffer.data is not None
        start = self.offset // self.dtype.itemsize
        return self.buffer.data[start : start + self.size].reshape(self.shape)

    def like(self, shape: Sequence[int]) -> Tensor:
        """A new tensor of the same type and quantisation."""
        return Tensor.empty(shape, self.dtype, self.scale, self.zero_point)

    def reshaped(self, *shape: int) -> Tensor:
        known = math.prod(length for length in shape if length != -1)
        resolved = tuple(self.size // known if length == -1 else int(length) for length in shape)
        if math.prod(resolved) != self.size or min(resolved, default=1) < 0:
            raise ValueError(f"cannot reshape {self.shape} to {shape}")
        return replace(self, shape=resolved)

    def rows(self, start: int, stop: int) -> Tensor:
        return replace(
            self, shape=(stop - start, *self.shape[1:]), offset=self.offset + start * self.row_bytes
        )

    def span(self, start: int, stop: int) -> Tensor:
        """Some of the tensor's bytes."""
        return Tensor(self.buffer, (stop - start,), np.dtype(np.int8), offset=self.offset + start)

    def moved(self, buffer: Buffer, first_byte: int = 0) -> Tensor:
        """The same view of a buffer that holds the old one's contents from `first_byte` on."""
        return replace(self, buffer=buffer, offset=self.offset - first_byte)


@dataclass(frozen=True)
class Axis:
    """How a window slides along one axis. The padding after the end follows from the output's length."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @property
    def extent(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def reads(self, start: int, stop: int) -> range:
        """The input indices, padding included, that lie under these outputs."""
        return range(start * self.stride - self.before, (stop - 1) * self.stride - self.before + self.extent)

    def after(self, inputs: int, outputs: int) -> int:
        return max(0, self.reads(0, outputs).stop - inputs)

    def pads(self, inputs: int, outputs: int) -> bool:
        return self.before > 0 or self.after(inputs, outputs) > 0

    def misses(self, inputs: int, outputs: int) -> bool:
        """Whether a window lies wholly in the padding."""
        return max(self.before, self.after(inputs, outputs)) >= self.extent


@dataclass(frozen=True, order=True)
class Origin:
    """The operator of the .tflite that a layer comes from."""

    index: int
    operator: str

    def __str__(self) -> str:
        return f"layer {self.index} ({self.operator})"


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    origin: Origin
    inputs: tuple[Tensor, ...]
    output: Tensor

    @property
    def input(self) -> Tensor:
        return self.inputs[0]

    @property
    def macs(self) -> int:
        return 0

    @property
    def keeps_order(self) -> bool:
        """Whether it maps single values, by a rule that never falls and varies only along the last axis."""
        return False

    def along_rows(self) -> Axis | None:
        """Which rows of the inputs make a row of the output, or None if it takes them all."""
        return Axis()

    def portable(self) -> list[Call]:
        """The layer as calls to portable C."""
        raise NotImplementedError

    def padded_before(self, rows: int) -> Self:
        """The same layer with this many rows of padding before its input."""
        return self

    def band(self, start: int, stop: int) -> Self:
        """The part of this layer that makes these rows of the output."""
        axis = self.along_rows()
        assert axis is not None
        reads = axis.reads(start, stop)
        inputs = tuple(
            tensor.rows(max(reads.start, 0), min(reads.stop, tensor.shape[0]))
            if self.slides_over(tensor)
            else tensor
            for tensor in self.inputs
        )
        part = replace(self, inputs=inputs, output=self.output.rows(start, stop))
        return part.padded_before(max(-reads.start, 0))

    def rewired(self, move: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, inputs=tuple(map(move, self.inputs)), output=move(self.output))

    def slides_over(self, tensor: Tensor) -> bool:
        """False for an input that every row of the output reads whole."""
        return True


@dataclass(frozen=True, eq=False, kw_only=True)
class Pointwise(Layer):
    """Each output follows from the inputs at the same index, in a way that can be worked out in advance."""

    def results(self, *values: Array) -> Array:
        """The stored outputs for these stored inputs, which broadcast. Their last axis is the channels."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class Composite(Layer):
    """Made of simpler layers that the passes do not see."""

    def along_rows(self) -> Axis | None:
        return None

    def calls(self, lower: Callable[[Layer], list[Call]]) -> list[Call]:
        """`lower` is the back end, for the parts."""
        raise NotImplementedError

    def portable(self) -> list[Call]:
        return self.calls(lambda part: part.portable())


@dataclass(frozen=True)
class Graph:
    """A model with state takes the old state as its last inputs, and gives the new as its last outputs."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    layers: tuple[Layer, ...]
    initial_state: tuple[Tensor, ...] = ()

    @cached_property
    def _readers(self) -> dict[Buffer, list[Layer]]:
        readers: dict[Buffer, list[Layer]] = {}
        for layer in self.layers:
            for buffer in {tensor.buffer for tensor in layer.inputs}:
                readers.setdefault(buffer, []).append(layer)
        return readers

    @cached_property
    def _writers(self) -> dict[Buffer, Layer]:
        return {layer.output.buffer: layer for layer in reversed(self.layers)}

    def writer(self, buffer: Buffer) -> Layer | None:
        return self._writers.get(buffer)

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    def readers(self, buffer: Buffer) -> list[Layer]:
        return list(self._readers.get(buffer, ()))

    def is_output(self, buffer: Buffer) -> bool:
        return any(tensor.buffer is buffer for tensor in self.outputs)

    def only_reader(self, layer: Layer) -> Layer | None:
        """The layer that reads all of this one's output as its one input, if nothing else reads any of it."""
        readers = self.readers(layer.output.buffer)
        if len(readers) != 1 or self.is_output(layer.output.buffer):
            return None
        (reader,) = readers
        return reader if len(reader.inputs) == 1 and reader.input.is_whole else None

    def producer(self, tensor: Tensor) -> Layer | None:
        """The layer that makes this tensor for a single reader."""
        layer = self.writer(tensor.buffer)
        return layer if layer and self.only_reader(layer) else None

    def replacing(self, changes: Mapping[Layer, Sequence[Layer]]) -> Graph:
        return replace(self, layers=tuple(new for old in self.layers for new in changes.get(old, [old])))
