"""The Cortex-M4 back end: assembly written for each layer's shape."""

from model.compiler.calls import Call
from model.compiler.cortex_m4 import arithmetic, convolution, expansion, floating, movement, pool, special
from model.compiler.cortex_m4.assembler import Unsuited
from model.compiler.graph import Layer
from model.compiler.operators.activation import Lookup
from model.compiler.operators.arithmetic import Arithmetic
from model.compiler.operators.convolution import Convolution, Weighted
from model.compiler.operators.depthwise import Depthwise
from model.compiler.operators.pad import Pad
from model.compiler.operators.pool import Pool
from model.compiler.operators.quantize import Conversion
from model.compiler.operators.rearrange import Movement
from model.compiler.operators.reduce import Mean


def lower(layer: Layer, scratch_bytes: int, formats: convolution.WeightFormats) -> list[Call]:
    """The layer's calls. Where no kernel here can prove itself exact, they are the portable ones."""
    try:
        if calls := special.lower(layer, scratch_bytes, lambda part: lower(part, scratch_bytes, formats)):
            return calls
        return (
            _float_calls(layer, scratch_bytes)
            if layer.input.is_float
            else _int8_calls(layer, scratch_bytes, formats)
        )
    except Unsuited:
        return layer.portable()


def _int8_calls(layer: Layer, scratch_bytes: int, formats: convolution.WeightFormats) -> list[Call]:
    match layer:
        case Convolution():
            calls = convolution.convolve(layer, scratch_bytes, formats)
        case Depthwise():
            calls = convolution.convolve_depthwise(layer, scratch_bytes)
        case expansion.Expanded():
            calls = expansion.convolve(layer, scratch_bytes)
        case Pool():
            calls = pool.pool(layer, scratch_bytes)
        case Arithmetic():
            calls = arithmetic.combine(layer)
        case Mean():
            return pool.mean(layer)
        case Lookup():
            return movement.look_up(layer)
        case _:
            return _movement_calls(layer)
    return calls + movement.clamp(layer.output, layer.low, layer.high)


def _float_calls(layer: Layer, scratch_bytes: int) -> list[Call]:
    match layer:
        case Weighted():
            return floating.convolve(layer, scratch_bytes)
        case Pool():
            return floating.pool(layer, scratch_bytes)
        case Conversion():
            return floating.quantize(layer)
        case _:
            return _movement_calls(layer)


def _movement_calls(layer: Layer) -> list[Call]:
    if not isinstance(layer, Movement):
        raise Unsuited
    return movement.pad(layer) if isinstance(layer, Pad) else movement.move(layer)
