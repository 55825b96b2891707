"""The model that `analyze`, `generate` and `validate` are given, as a .tflite."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from model.compiler.examples import read_array
from model.compiler.passes.read import refuse_pointer
from model.errors import EarmarkError

if TYPE_CHECKING:
    from model.bundle import Bundle

KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
MAX_MODEL_BYTES = 32 << 20


@dataclass(frozen=True)
class ModelSource:
    tflite: bytes
    bundle: "Bundle | None" = None
    was_converted: bool = False
    onnx: Path | None = None
    grains: Sequence[float] = ()
    """For each output of an ONNX model, how far one step of its last quantised layers can move it."""


def load_model(name: str | None, calibration: Path | None = None) -> ModelSource:
    """A .tflite, a Keras or ONNX file, or a bundle. The default is the shipped bundle."""
    path = Path(name or "")
    is_keras = path.suffix.lower() in KERAS_SUFFIXES
    if calibration and not is_keras:
        raise EarmarkError(
            "Only a .keras or .h5 model can be quantised here.",
            "leave out --calibration."
            + " docs/compiler.md shows how to quantise an ONNX model." * (path.suffix.lower() == ".onnx"),
        )
    if not path.is_file():
        if is_keras or path.suffix.lower() in (".tflite", ".onnx"):
            raise EarmarkError(f"Cannot read {path}: there is no such file.")
        from model.bundle import Bundle  # brings pydantic, which a file need not wait for

        bundle = Bundle.load(name)
        return ModelSource(bundle.tflite, bundle)
    if (nbytes := path.stat().st_size) > MAX_MODEL_BYTES:
        raise EarmarkError(
            f"{path} has {nbytes:,} bytes; the limit is {MAX_MODEL_BYTES:,}.", "use a smaller model."
        )
    data = path.read_bytes()
    refuse_pointer(data, str(path))
    if path.suffix.lower() == ".onnx":
        return _from_onnx(path)
    if not is_keras:
        return ModelSource(data)
    examples = read_array(calibration) if calibration else None
    try:
        from model.training.quiet import quietly

        with quietly():
            from model.training.keras_import import import_keras
    except ImportError as error:
        raise EarmarkError(
            f"Reading {path} needs Keras and TensorFlow.", 'pip install "earmark[train]", or give a .tflite.'
        ) from error
    return ModelSource(import_keras(path, examples), was_converted=True)


def _from_onnx(path: Path) -> ModelSource:
    try:
        from model.compiler.from_onnx import convert
    except ImportError as error:
        raise EarmarkError(
            f"Reading {path} needs the ONNX library.", 'pip install "earmark[onnx]".'
        ) from error
    converted = convert(path, MAX_MODEL_BYTES)
    return ModelSource(converted.tflite, was_converted=True, onnx=path, grains=converted.grains)
