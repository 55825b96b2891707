"""What a compiled network is compared with: LiteRT, in a process of its own, and ONNX Runtime."""

import pickle
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from model import reference
from model.errors import EarmarkError

Tensors = Sequence[NDArray[Any]]
"""One for each input, or for each output."""
UNCHECKED_HINT = "`generate` still works, but test its code on inputs whose answers you know."


def litert_outputs(tflite: bytes, samples: Sequence[Tensors]) -> list[Tensors]:
    """For each sample in turn, from a fresh start. Some models make LiteRT abort, or write out of bounds."""
    # -P keeps the script's own folder, whose modules have common names, off the path.
    command = [sys.executable, "-P", reference.__file__]
    done = subprocess.run(command, input=pickle.dumps((tflite, samples)), capture_output=True, check=False)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        is_refusal = done.returncode == reference.REFUSED and lines
        reason = lines[-1] if is_refusal else f"it crashed, with status {done.returncode}."
        raise EarmarkError(
            f"LiteRT cannot run the model, so there is nothing to compare with: {reason}", UNCHECKED_HINT
        )
    outputs: list[Tensors] = pickle.loads(done.stdout)
    return outputs


def onnx_runtime_outputs(path: Path, samples: Sequence[Tensors]) -> list[Tensors]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Its fused int8 kernels saturate on some processors.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        names = [each.name for each in session.get_inputs()]
        return [session.run(None, dict(zip(names, sample, strict=True))) for sample in samples]
    except Exception as error:  # Its errors share no other base.
        raise EarmarkError(
            f"ONNX Runtime cannot run the model, so there is nothing to compare with: {error}", UNCHECKED_HINT
        ) from error
