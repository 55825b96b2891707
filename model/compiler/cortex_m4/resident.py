"""Keeps weights in RAM, for layers that work at one position and so wait for flash on every weight.

That pays in a model with state, whose activations last between runs anyway, and in an unrolled loop.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from model.compiler.calls import Call, Loop, Routine, repeated
from model.compiler.cortex_m4.movement import move
from model.compiler.graph import Buffer, Tensor
from model.compiler.operators.rearrange import copy
from model.compiler.passes.memory import ALIGNMENT
from model.compiler.passes.state import STATE

# A constant must be read at least this much for each of the model's MACs, which saves half a percent or so.
FEWEST_BYTES_PER_MAC = 1 / 64


def homes(calls: Iterable[Call], macs: int, spare_bytes: int) -> dict[bytes, Buffer]:
    """Room for the routines' constants that fit: the most often read first, then the largest."""
    readings, found = _readings(calls), {}
    for data in sorted(readings, key=lambda each: (-readings[each], -len(each))):
        if macs * FEWEST_BYTES_PER_MAC <= readings[data] * len(data) and len(data) + ALIGNMENT <= spare_bytes:
            found[data] = Buffer(len(data))
            spare_bytes -= len(data) + ALIGNMENT
    return found


def _data(tensor: Tensor) -> bytes:
    """Equal constants are one in flash, whichever layer made them."""
    return b"" if tensor.buffer.data is None else tensor.buffer.data.tobytes()


def _readings(calls: Iterable[Call], passes: int = 1) -> Counter[bytes]:
    readings = Counter[bytes]()
    for call in calls:
        if isinstance(call.target, Loop):
            readings += _readings(call.target.calls, passes * call.target.count)
        elif isinstance(call.target, Routine):
            readings.update({_data(tensor): passes for tensor in call.arguments if tensor.is_constant})
    return readings


def loading(homes: dict[bytes, Buffer]) -> list[Call]:
    constants = {Tensor.constant(np.frombuffer(data, np.int8)): home for data, home in homes.items()}
    return [call for each, home in constants.items() for call in move(copy(STATE, each, each.moved(home)))]


def redirected(calls: Sequence[Call], homes: dict[bytes, Buffer]) -> list[Call]:
    changed = []
    for call in calls:
        if isinstance(loop := call.target, Loop):
            changed += repeated(loop.count, redirected(loop.calls, homes), loop.strides)
        elif isinstance(call.target, Routine):
            moved = [each.moved(homes.get(_data(each), each.buffer)) for each in call.arguments]
            changed.append(replace(call, arguments=moved))
        else:
            changed.append(call)
    return changed
