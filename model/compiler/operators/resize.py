"""RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR. Where each output lies in the input is worked out here."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from model.compiler.calls import Call, call
from model.compiler.fixed_point import round_away
from model.compiler.graph import Array, Axis, Layer, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.gather import taken
from model.compiler.operators.reshape import relabelled

# On integers, places have this many bits of fraction.
PLACE_BITS = 10


@dataclass(frozen=True)
class Between:
    """For each output along an axis: the inputs on either side of it, and the weight of the second."""

    first: Array
    second: Array
    weight: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Bilinear(Layer):
    rows: Between
    columns: Between

    def along_rows(self) -> Axis | None:
        return None

    def portable(self) -> list[Call]:
        _, columns, channels = self.input.shape
        axes = {
            name: {
                "outputs": len(axis.weight),
                "neighbours": (np.stack([axis.first, axis.second], axis=1) * pitch).astype(np.int32),
                "weights": axis.weight,
            }
            for name, axis, pitch in (
                ("rows", self.rows, columns * channels),
                ("columns", self.columns, channels),
            )
        }
        return [
            call(
                "resize", f"bilinear_{self.input.suffix}", self.input, self.output, channels=channels, **axes
            )
        ]


def _spans(inputs: int, outputs: int, options: Any) -> tuple[int, int]:
    return (inputs - 1, outputs - 1) if options.AlignCorners() and outputs > 1 else (inputs, outputs)


def _centres(inputs: int, outputs: int, options: Any) -> Array:
    """In float32, as LiteRT has them."""
    span, count = _spans(inputs, outputs, options)
    indices = np.arange(outputs, dtype=np.float32) + 0.5 * options.HalfPixelCenters()
    return np.asarray(indices * (np.float32(span) / np.float32(count)))


def _between(inputs: int, outputs: int, options: Any, is_float: bool) -> Between:
    if is_float:
        places = _centres(inputs, outputs, options) - 0.5 * options.HalfPixelCenters()
    else:
        span, count = _spans(inputs, outputs, options)
        step = ((span << PLACE_BITS) + count // 2) // count
        shift = (step // 2 - (1 << PLACE_BITS) // 2) * options.HalfPixelCenters()
        places = (np.arange(outputs) * step + shift) / (1 << PLACE_BITS)
    first, second = (end(places).clip(0, inputs - 1) for end in (np.floor, np.ceil))
    weight = (places - first) * (first != second)
    return Between(first, second, weight if is_float else (weight * (1 << PLACE_BITS)).astype(np.int16))


def _images(node: Node) -> tuple[Tensor, Tensor]:
    batch, *lengths, channels = node.inputs[0].shape
    if batch != 1 or len(lengths) != 2:
        node.refuse(f"it works on the shape {node.inputs[0].shape}", "export the model with a batch of one.")
    rows, columns = node.constant(1, "size").ravel().tolist()
    return node.inputs[0].reshaped(*lengths, channels), node.output((rows, columns, channels))


@reads("RESIZE_NEAREST_NEIGHBOR")
def read_nearest(node: Node) -> Tensor:
    (source, output), options = _images(node), node.options(tflite.ResizeNearestNeighborOptions)
    nearest = round_away if options.AlignCorners() else np.floor
    rows, columns = (
        nearest(_centres(inputs, outputs, options)).astype(int).clip(0, inputs - 1).tolist()
        for inputs, outputs in zip(source.shape[:2], output.shape[:2], strict=True)
    )
    return relabelled(node, taken(node, source, rows, columns).reshaped(1, *output.shape))


@reads("RESIZE_BILINEAR")
def read_bilinear(node: Node) -> Tensor:
    (source, output), options = _images(node), node.options(tflite.ResizeBilinearOptions)
    node.require_one_type(source)
    rows, columns = (
        _between(inputs, outputs, options, source.is_float)
        for inputs, outputs in zip(source.shape[:2], output.shape[:2], strict=True)
    )
    layer = Bilinear(origin=node.origin, inputs=(source,), output=output, rows=rows, columns=columns)
    return node.add(layer).reshaped(1, *output.shape)
