"""A Keras model that was saved elsewhere, as a .tflite for the compiler."""

import inspect
import json
import shutil
import tempfile
import textwrap
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import keras
from numpy.typing import NDArray

from model.compiler.examples import as_inputs
from model.compiler.passes.read import FIXED_HINT
from model.errors import EarmarkError
from model.training.export import to_tflite

EXPORT_HINT = "export it to a .tflite with the program that trained it, and give that file."
# What Keras 2 saved for layers that did not use it, and Keras 3 refuses: at these values, or at any.
IDLE_SETTINGS = {"groups": 1, "time_major": False, "ragged": False, "renorm": False}
UNUSED_SETTINGS = ("implementation", "kernel_initializer", "kernel_regularizer", "kernel_constraint")


def import_keras(path: Path, calibration: NDArray[Any] | None) -> bytes:
    """Int8 if there are calibration inputs, else float32."""
    # Keras would say that it cannot find the file.
    if path.suffix.lower() == ".keras" and not zipfile.is_zipfile(path):
        raise EarmarkError(
            f"Keras cannot load {path}: its {path.stat().st_size:,} bytes are not a whole .keras file.",
            "save or copy it again. If Keras 2 saved it as HDF5, rename it to .h5.",
        )
    try:
        model = _load(path)
        shapes = [tuple(tensor.shape[1:]) for tensor in model.inputs]
    except Exception as error:  # Keras has no type of its own for a file that it cannot load.
        raise EarmarkError(f"Keras cannot load {path}: {_reason(error)}", EXPORT_HINT) from error
    if len(shapes) != 1:
        raise EarmarkError(f"{path} has {len(shapes)} inputs, and a Keras file may have one.", EXPORT_HINT)
    if None in shapes[0]:
        raise EarmarkError(f"The input of {path} has no fixed shape: {shapes[0]}.", FIXED_HINT)
    for layer in _recurrent_layers(model):
        if layer.stateful:
            raise EarmarkError(f"{path} has a stateful layer, whose state would be lost here.", EXPORT_HINT)
        # The converter crashes when it calibrates a loop.
        layer.unroll = True
    if calibration is not None:
        calibration = as_inputs(calibration, shapes[0])
        if calibration.min() == calibration.max():
            raise EarmarkError(
                "The calibration data is one value throughout, so it shows no range.", "give typical inputs."
            )
    try:
        return to_tflite(model, None if calibration is None else [calibration])
    except Exception as error:  # Nor has the converter.
        raise EarmarkError(f"Cannot convert {path}: {_reason(error)}", EXPORT_HINT) from error


def _load(path: Path) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        if path.suffix.lower() != ".keras":
            path = Path(shutil.copyfile(path, Path(folder) / "model.h5"))
            with h5py.File(path, "r+") as file:
                if "model_config" not in file.attrs:
                    raise ValueError("it holds only weights, and no layers.")
                file.attrs["model_config"] = json.dumps(
                    json.loads(file.attrs["model_config"], object_hook=_modernised)
                )
        # Safe mode refuses Lambda layers, which would run code from the file.
        return keras.saving.load_model(path, compile=False, safe_mode=True)


def _modernised(entry: dict[str, Any]) -> dict[str, Any]:
    kind = getattr(keras.layers, str(entry.get("class_name")), None)
    if not inspect.isclass(kind) or not isinstance(entry.get("config"), dict):
        return entry
    accepted = inspect.signature(kind.__init__).parameters
    settings = {
        name: value
        for name, value in entry["config"].items()
        if name in accepted or not (name in UNUSED_SETTINGS or (name, value) in IDLE_SETTINGS.items())
    }
    return entry | {"config": settings}


def _recurrent_layers(layer: Any) -> Iterator[Any]:
    if isinstance(layer, keras.layers.RNN):
        yield layer
    wrapped = (getattr(layer, name, None) for name in ("layer", "forward_layer", "backward_layer"))
    for inner in (*getattr(layer, "layers", ()), *filter(None, wrapped)):
        yield from _recurrent_layers(inner)


def _reason(error: Exception) -> str:
    """Keras puts a layer's whole configuration before what is wrong with it."""
    text = str(error).rpartition("Exception encountered: ")[2].strip() or type(error).__name__
    return textwrap.shorten(text.splitlines()[0], 300)
