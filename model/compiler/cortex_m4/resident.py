"""Keeps weights in RAM, for a model with state, whose activations last between runs anyway.

Such a model works at one position, so it waits for flash on every weight: a quarter of its time.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from model.compiler.calls import Call, Loop, Routine, repeated
from model.compiler.graph import Buffer, Tensor
from model.compiler.passes.memory import ALIGNMENT

# A constant must be read at least this much for each of the model's MACs, which saves half a percent or so.
FEWEST_BYTES_PER_MAC = 1 / 64


def homes(calls: Iterable[Call], macs: int, spare_bytes: int) -> dict[Tensor, Tensor]:
    """A place for each of the routines' constants that fits: the most often read first, then the largest."""
    readings, found = _readings(calls), {}
    for constant in sorted(readings, key=lambda each: (-readings[each], -each.nbytes)):
        if (
            macs * FEWEST_BYTES_PER_MAC <= readings[constant] * constant.nbytes
            and constant.nbytes < spare_bytes
        ):
            found[constant] = constant.moved(Buffer(constant.nbytes), constant.offset)
            spare_bytes -= constant.nbytes + ALIGNMENT
    return found


def _readings(calls: Iterable[Call], passes: int = 1) -> Counter[Tensor]:
    readings = Counter[Tensor]()
    for call in calls:
        if isinstance(call.target, Loop):
            readings += _readings(call.target.calls, passes * call.target.count)
        elif isinstance(call.target, Routine):
            readings.update({tensor: passes for tensor in call.arguments if tensor.is_constant})
    return readings


def redirected(calls: Sequence[Call], homes: dict[Tensor, Tensor]) -> list[Call]:
    changed = []
    for call in calls:
        if isinstance(loop := call.target, Loop):
            changed += repeated(loop.count, redirected(loop.calls, homes), loop.strides)
        else:
            changed.append(replace(call, arguments=[homes.get(tensor, tensor) for tensor in call.arguments]))
    return changed
