"""Checks a compiled network against LiteRT's reference kernels: on this PC, in the emulator or on a board."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from host.validation.model_source import ModelSource
from host.validation.oracles import litert_outputs, onnx_runtime_outputs
from host.virtual.runner import EmulatedRunner, Runner
from model.compiler import Compiled, Port
from model.compiler.examples import as_inputs
from model.errors import EarmarkError
from model.reference import Reference, quantised

FLOAT_TOLERANCE = 1e-4
# ONNX rounds an int8 layer in float, so single steps differ, and later layers add them up.
ONNX_STEPS = 4
# Noise, in steps around the zero point. A float's step is taken as 1/32.
SPREADS = (32, 4, 96, 16, 64)
FLOAT_STEP = 1 / 32

Array = NDArray[Any]
Sample = Sequence[Array]
"""A value for each input."""


@dataclass(frozen=True)
class Trial:
    inputs: Sample
    outputs: Sequence[Array]
    cycles: int | None


@dataclass(frozen=True)
class Validation:
    runs: int
    values: int
    wrong_values: int
    """Integers that differ at all, and floats that differ by more than 1e-4, absolute plus relative."""
    largest_errors: list[float]
    """For each output, in its own units."""
    cycles: int | None
    """Of the slowest run."""
    reference: str = "LiteRT"
    tolerances: Sequence[float] = ()
    """For each output of a quantised ONNX model, the error that its rounding can explain."""


def random_samples(ports: Sequence[Port], count: int, seed: int = 0) -> list[Sample]:
    """Noise, then both ends of the range, then the ends mixed, then noise of other sizes."""
    random = np.random.default_rng(seed)

    def draw(port: Port, kind: int) -> Array:
        if kind in (1, 2, 3):
            ends = (-255, 255) if port.scale else (-128, 127)
            steps = random.choice(ends, port.shape) if kind == 3 else np.full(port.shape, ends[kind - 1])
        else:
            steps = random.normal(0, SPREADS[max(kind - 3, 0)], port.shape)
        if port.dtype == np.float32:
            return np.asarray(steps * FLOAT_STEP, np.float32)
        return quantised(
            np.asarray(steps), port.dtype, 1 / 256 if port.dtype == np.int16 else 1.0, port.zero_point
        )

    return [[draw(port, kind) for port in ports] for kind in islice(cycle(range(len(SPREADS) + 3)), count)]


def given_samples(ports: Sequence[Port], arrays: Sequence[Array]) -> list[Sample]:
    """An array of an input's own type is used as it is. Any other holds real values."""
    if len(arrays) != len(ports):
        raise EarmarkError(
            f"The model has {len(ports)} inputs, and {len(arrays)} files were given.",
            "repeat -vi, once for each.",
        )
    columns = []
    for port, values in zip(ports, arrays, strict=True):
        raw = (
            values
            if values.dtype == port.dtype
            else quantised(values, port.dtype, port.scale, port.zero_point)
        )
        columns.append(as_inputs(raw, port.shape))
    if len({len(column) for column in columns}) > 1:
        raise EarmarkError(
            f"The files hold different numbers of inputs: {[len(column) for column in columns]}."
        )
    return list(zip(*columns, strict=True))


def trials(runner: Runner, samples: Sequence[Sample]) -> Iterator[Trial]:
    """Run each sample or, on a stream, join them in time and take every step that has a whole window."""

    def cycles() -> int | None:
        return (runner.cycles or None) if isinstance(runner, EmulatedRunner) else None

    step = runner.compiled.step_frames
    if not step:
        yield from (Trial(sample, runner.run(*sample), cycles()) for sample in samples)
        return
    frames, window = np.concatenate([sample[0] for sample in samples], axis=1), samples[0][0].shape[1]
    runner.reset()
    # Going round to the first frames again fills the last step.
    frames = frames.take(range(-(-frames.shape[1] // step) * step), axis=1, mode="wrap")
    for end in range(step, frames.shape[1] + 1, step):
        outputs = runner.step(frames[:, end - step : end])
        if (outputs is None) != (end < window):
            raise RuntimeError(f"the stream's first answer did not come after {window} frames")
        if outputs is not None:
            yield Trial([frames[:, end - window : end]], outputs, cycles())


def emulated_trials(runner: EmulatedRunner, samples: Sequence[Sample]) -> list[Trial]:
    """A runner that counts roughly finds the slowest trial, then times it in full. It alone has cycles."""
    done = list(trials(runner, samples))
    slowest = max(done, key=lambda trial: trial.cycles or 0)
    runner.time_in_full(*slowest.inputs)
    return [replace(trial, cycles=runner.cycles if trial is slowest else None) for trial in done]


def board_trials(compiled: Compiled, samples: Sequence[Sample], port: str) -> Iterator[Trial]:
    from host.validation.on_board import run_network

    if len(compiled.inputs) > 1:
        raise EarmarkError("A board can validate only a model with one input.", "use --mode emulator.")
    results = run_network(compiled, [sample[0] for sample in samples], port)
    return (Trial(sample, *result) for sample, result in zip(samples, results, strict=True))


def compare(tflite: bytes, done: Iterable[Trial]) -> Validation:
    """With LiteRT in this process, which is quicker, and safe for a model that it is known to run."""
    reference, done = Reference(tflite), list(done)
    return _judged(done, [reference.run(*trial.inputs) for trial in done])


def compare_source(source: ModelSource, done: Iterable[Trial]) -> Validation:
    """For ONNX, it must match LiteRT on the converted model, and be near ONNX Runtime on the original."""
    done = list(done)
    samples = [trial.inputs for trial in done]
    exact = _judged(done, litert_outputs(source.tflite, samples))
    if not source.onnx or exact.wrong_values:
        return exact
    answers, slack = onnx_runtime_outputs(source.onnx, samples), [0.0] * len(source.grains)
    if any(source.grains):
        shaken = onnx_runtime_outputs(source.onnx, _shaken(samples))
        changes = [
            [np.abs(np.subtract(*pair, dtype=float)).max() for pair in zip(*run, strict=True)]
            for run in zip(answers, shaken, strict=True)
        ]
        slack = (ONNX_STEPS * np.array(source.grains) + np.max(changes, axis=0)).tolist()
    return replace(_judged(done, answers, slack), reference="ONNX Runtime", tolerances=slack)


def _shaken(samples: Sequence[Sample]) -> list[Sample]:
    """With about one int8 step of noise, which shows how far the model amplifies a difference in rounding."""
    random, columns = np.random.default_rng(0), []
    for values in map(np.array, zip(*samples, strict=True)):
        step = np.ptp(values) / 255 if values.dtype == np.float32 else 1
        moved = values + step * random.integers(-1, 2, values.shape)
        columns.append(moved.clip(values.min(), values.max()).astype(values.dtype))
    return list(zip(*columns, strict=True))


def _judged(done: Sequence[Trial], answers: Sequence[Sample], slack: Sequence[float] = ()) -> Validation:
    values, wrong, errors = 0, 0, []
    for index, expected in enumerate(map(np.array, zip(*answers, strict=True))):
        actual = np.array([trial.outputs[index] for trial in done], np.float64).reshape(expected.shape)
        tolerance = FLOAT_TOLERANCE * (expected.dtype == np.float32)
        is_right = np.isclose(
            actual, expected, tolerance, tolerance + (slack[index] if slack else 0), equal_nan=True
        )
        values, wrong = values + actual.size, wrong + int((~is_right).sum())
        is_finite = np.isfinite(actual) & np.isfinite(expected)
        errors.append(float(np.abs(actual[is_finite] - expected[is_finite]).max(initial=0)))
    return Validation(len(done), values, wrong, errors, max(trial.cycles or 0 for trial in done) or None)
