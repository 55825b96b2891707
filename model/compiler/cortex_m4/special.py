"""Chooses the kernel for a layer that a plain int8 or float CNN does not have."""

from collections.abc import Callable

from model.compiler.calls import Call
from model.compiler.cortex_m4 import delay_line, direct, lstm, pairwise, product, resize, wide
from model.compiler.graph import Composite, Layer
from model.compiler.operators.activation import Rescaling
from model.compiler.operators.arithmetic import Arithmetic
from model.compiler.operators.convolution import Convolution, Depthwise, Weighted
from model.compiler.operators.lstm import Cell
from model.compiler.operators.matmul import Product
from model.compiler.operators.pairwise import Pairwise
from model.compiler.operators.rearrange import Movement
from model.compiler.operators.resize import Bilinear


def lower(layer: Layer, scratch_bytes: int, lower_part: Callable[[Layer], list[Call]]) -> list[Call] | None:
    """None for a layer that the usual kernels take."""
    is_wide = "int16" in (layer.input.dtype, layer.output.dtype)
    match layer:
        case Composite():
            return layer.calls(lower_part)
        case Cell():
            return lstm.cell(layer)
        case Pairwise():
            return pairwise.pair(layer)
        case Bilinear() if layer.output.is_int8:
            return resize.bilinear(layer)
        case Product() if layer.output.is_int8:
            return product.multiply(layer)
        case Convolution() if layer.input.is_int8 and not layer.output.is_int8:
            plans = direct.plans(layer, scratch_bytes)
            return direct.convolve(
                min(plans, key=lambda plan: (max(plan.scratch_bytes, scratch_bytes), plan.cycles))
            )
        case Depthwise() if delay_line.suits(layer):
            return delay_line.convolve(layer)
        case Weighted() if is_wide:
            return wide.convolve(layer, scratch_bytes)
        case Rescaling() if is_wide:
            return pairwise.requantize(layer)
        case Arithmetic() if is_wide:
            return pairwise.wide_arithmetic(layer)
    return layer.portable() if is_wide and not isinstance(layer, Movement) else None
