"""The values of a network's tensors at every step along a run of frames.

Neighbouring windows share nearly all their work. So the network is cut in two. The trunk, whose operators
treat every moment alike, runs once along many windows. The tail runs on each window's slice of the result.
"""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from model.bundle import Bundle
from model.features.network import Network
from model.frontend import Floats
from model.reference import quantised
from model.training.quiet import quietly

MOST_STEPS = 256
_STEPS_ROUNDED_TO = 16
_SLIDING = ("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D")
_POINTWISE = ("ADD", "MUL", "CONCATENATION", "QUANTIZE", "RELU", "RELU6", "LOGISTIC", "TANH")
_VALID = 1
_hushing, _hushed = threading.Lock(), threading.Event()


class Tracer:
    def __init__(self, bundle: Bundle, tensors: Sequence[int]) -> None:
        _hush(bundle.tflite)
        self._bundle, self._tensors = bundle, tensors
        self._window, self._step = bundle.settings.window_frames, bundle.settings.step_frames
        self._network = network = Network(bundle.tflite)
        self._strides = _trunk_strides(network, self._step)
        tail = network.between(list(self._strides), tensors)
        used = {*tensors, *(tensor for operator in tail for tensor in network.variables(operator))}
        self._joints = sorted(used & self._strides.keys())
        self._tail = _interpreter(network.pack(self._joints, tensors))
        self._trunks: dict[int, Any] = {}

    def trace(self, frames: Iterable[Floats]) -> Iterator[list[Floats]]:
        """For some steps at a time, each tensor as steps × real values. Rest frames lie before and after."""
        rest = np.array([self._bundle.settings.rest_frame], np.float32)
        history = self._window - self._step
        waiting = [rest.repeat(history, 0)]
        count = 0
        for block in frames:
            waiting.append(block)
            count += len(block)
            if count >= MOST_STEPS * self._step:
                joined = np.concatenate(waiting)
                while count >= MOST_STEPS * self._step:
                    yield self._run(joined, MOST_STEPS)
                    joined, count = joined[MOST_STEPS * self._step :], count - MOST_STEPS * self._step
                waiting = [joined]
        steps = math.ceil((count + self._window // 2) / self._step)
        joined = np.concatenate([*waiting, rest.repeat(self._window + _STEPS_ROUNDED_TO * self._step, 0)])
        for first in range(0, steps, MOST_STEPS):
            yield self._run(joined[first * self._step :], min(steps - first, MOST_STEPS))

    def _run(self, frames: Floats, steps: int) -> list[Floats]:
        network, tail = self._network, self._tail
        slices = []
        for tensor, values in zip(self._joints, self._run_trunk(frames, steps), strict=True):
            shape, hop = network.shape(tensor), self._step // self._strides[tensor]
            length = self._window if tensor in network.inputs else shape[1]
            slices.append((tensor, [values[at * hop :][:length].reshape(shape) for at in range(steps)]))
        rows: list[list[NDArray[Any]]] = [[] for _ in self._tensors]
        for step in range(steps):
            for tensor, windows in slices:
                tail.set_tensor(tensor, windows[step])
            tail.invoke()
            for tensor, found in zip(self._tensors, rows, strict=True):
                found.append(tail.get_tensor(tensor))
        results = []
        for tensor, found in zip(self._tensors, rows, strict=True):
            scale, zero_point = network.quantisation(tensor)
            results.append((np.array(found, np.float32).reshape(steps, -1) - zero_point) * (scale or 1))
        return results

    def _run_trunk(self, frames: Floats, steps: int) -> list[NDArray[Any]]:
        """Each joint's values, with time as the first axis."""
        steps = math.ceil(steps / _STEPS_ROUNDED_TO) * _STEPS_ROUNDED_TO
        entry = self._network.inputs[0]
        scale, zero_point = self._network.quantisation(entry)
        frames = frames[: self._window + (steps - 1) * self._step]
        raw = quantised(frames, np.int8 if scale else np.float32, scale, zero_point)
        made = [tensor for tensor in self._joints if tensor != entry]
        if not made:
            return [raw]
        if steps not in self._trunks:
            stretched = _stretch(Network(self._bundle.tflite), self._strides, (steps - 1) * self._step)
            self._trunks[steps] = _interpreter(stretched.pack([entry], made))
        trunk = self._trunks[steps]
        trunk.set_tensor(entry, raw.reshape(1, len(raw), *self._network.shape(entry)[2:]))
        trunk.invoke()
        return [raw if tensor == entry else trunk.get_tensor(tensor)[0] for tensor in self._joints]


def _hush(tflite: bytes) -> None:
    """LiteRT announces its fast kernels on stderr, the first time that a process uses them."""
    with _hushing:
        if not _hushed.is_set():
            with quietly():
                _interpreter(tflite)
            _hushed.set()


def _interpreter(tflite: bytes) -> Any:
    interpreter = Interpreter(model_content=tflite, num_threads=1)
    interpreter.allocate_tensors()
    return interpreter


def _trunk_strides(network: Network, step_frames: int) -> dict[int, int]:
    """For the input and each tensor of the trunk, the frames between two of its rows."""
    strides = {network.inputs[0]: 1}
    for operator in network.operators:
        inputs, output = network.variables(operator), int(operator.outputs[0])
        if any(at not in strides for at in inputs) or len({strides[at] for at in inputs}) != 1:
            continue
        if all(len(network.shape(at)) == 4 for at in (*inputs, output)):
            stride = strides[inputs[0]] * _own_stride(network, operator)
            if stride and step_frames % stride == 0:
                strides[output] = stride
    return strides


def _own_stride(network: Network, operator: Any) -> int:
    """0 if its answer at one moment depends on where the window starts."""
    kind, options = network.kind(operator), operator.builtinOptions
    if kind in _SLIDING:
        rows = options.filterHeight if "POOL" in kind else network.shape(operator.inputs[1])[1]
        return int(options.strideH) if options.padding == _VALID or rows == 1 else 0
    if kind == "STRIDED_SLICE":
        reshapes = options.ellipsisMask or options.newAxisMask or options.shrinkAxisMask
        return int(not reshapes and (network.constant(operator.inputs[3], "int32") == 1).all())
    lengths = {network.shape(at)[1] for at in (*network.variables(operator), operator.outputs[0])}
    return int(
        kind in _POINTWISE and len(lengths) == 1 and len(network.variables(operator)) == len(operator.inputs)
    )


def _stretch(network: Network, strides: dict[int, int], more_frames: int) -> Network:
    for operator in network.operators:
        if network.kind(operator) == "STRIDED_SLICE" and operator.outputs[0] in strides:
            source, begin, end, unit = map(int, operator.inputs)
            firsts, lasts = (network.constant(at, "int32").copy() for at in (begin, end))
            firsts[1] += network.shape(source)[1] if firsts[1] < 0 else 0
            lasts[1] += more_frames // strides[source] if lasts[1] > 0 else 0
            operator.inputs = [source, network.add_tensor(firsts), network.add_tensor(lasts), unit]
    for tensor, stride in strides.items():
        batch, rows, *rest = network.shape(tensor)
        network.tensors[tensor].shape = [batch, rows + more_frames // stride, *rest]
        network.tensors[tensor].shapeSignature = None
    return network
