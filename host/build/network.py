"""Where a firmware's network comes from: our compiler, or a folder that ST's tools generated."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from model.backends import Backend
from model.bundle import Bundle
from model.errors import EarmarkError

if TYPE_CHECKING:
    from model.compiler import Compiled


@dataclass(frozen=True)
class Network:
    """A network called `network`, as C."""

    files: dict[str, bytes]
    """Sources and headers, by name."""
    libraries: list[Path] = field(default_factory=list)
    include_folders: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, compiled: "Compiled") -> Self:
        return cls({name: text.encode() for name, text in compiled.files.items()})

    @property
    def adapter(self) -> str:
        """The listener's source file that speaks this network's API."""
        return "runtime_stai.c" if b"stai_network_run" in self.files["network.h"] else "runtime_ai.c"


def compile_network(tflite: bytes, stream: bool = False, backend: Backend = "cortex-m4") -> Network:
    from model.compiler import compile_model

    return Network.of(compile_model(tflite, stream=stream, backend=backend))


def compile_bundle(bundle: Bundle, backend: Backend = "cortex-m4") -> Network:
    check_shapes(bundle)
    return compile_network(bundle.tflite, bundle.settings.streaming, backend)


def check_shapes(bundle: Bundle) -> None:
    """Refuse a bundle whose settings do not describe its network, before the C compiler has to."""

    from model.compiler import describe

    settings, model = bundle.settings, describe(bundle.tflite)
    model.check_for_listening()
    window = (settings.window_frames, settings.front_end.bands)
    shapes = [tuple(tensor.shape) for tensor in model.inputs]
    labels = len(settings.network_labels)
    outputs = [math.prod(tensor.shape) for tensor in model.outputs]
    if len(shapes) != 1 or tuple(size for size in shapes[0] if size != 1) != window:
        cause = f"its input is shaped {shapes}, not {window[0]} frames × {window[1]} bands"
    elif outputs[settings.probabilities_output :][:1] != [labels]:
        cause = f"its output {settings.probabilities_output} is not {labels} probabilities"
    else:
        return
    raise EarmarkError(
        f"The network of {bundle.name} does not match its model.json: {cause}.",
        "correct model.json, or train the model again.",
    )
