"""Chooses the kernel for a layer that is not plain int8 or float: recurrent, wider, or with no weights."""

from collections.abc import Callable

from model.compiler.calls import Call
from model.compiler.cortex_m4 import direct
from model.compiler.graph import Composite, Layer
from model.compiler.operators.convolution import Convolution
from model.compiler.operators.rearrange import Movement


def lower(layer: Layer, scratch_bytes: int, lower_part: Callable[[Layer], list[Call]]) -> list[Call] | None:
    """None for a layer that the usual kernels take."""
    if isinstance(layer, Composite):
        return layer.calls(lower_part)
    if not isinstance(layer, Movement) and "int16" in (layer.input.dtype, layer.output.dtype):
        return layer.portable()
    if isinstance(layer, Convolution) and layer.output.dtype == "int32":
        plans = direct.plans(layer, scratch_bytes)
        return direct.convolve(
            min(plans, key=lambda plan: (max(plan.scratch_bytes, scratch_bytes), plan.cycles))
        )
    return None
