"""A bundle as one flat folder of C, for any product: front end, network, detector and labels."""

import string
from dataclasses import replace
from pathlib import Path
from typing import Any

from host.build.aliases import alias_headers
from host.build.firmware import FIRMWARE, LISTENER
from host.build.flatten import flatten, read_files
from host.build.frontend_source import frontend_files
from host.build.generated import bundle_files, render
from host.build.network import Network, check_shapes
from model.backends import Backend
from model.bundle import Bundle
from model.compiler import Compiled, Limits, compile_model
from model.errors import EarmarkError

PREFIX = "earmark"
# A question mark could start a trigraph.
_PLAIN = frozenset((string.ascii_letters + string.digits + " _-+.,:;()'!").encode())


def export_listener(bundle: Bundle, folder: str | Path, *, force: bool = False, **options: Any) -> Compiled:
    """Write the library, with the options of `compile_listener`. Only `force` replaces the user's work."""
    library = compile_listener(bundle, **options)
    library.write(Path(folder), force)
    return library


def compile_listener(
    bundle: Bundle,
    *,
    name: str = "network",
    backend: Backend = "cortex-m4",
    optimize: str = "time",
    c_api: str = "legacy",
    limits: Limits | None = None,
    taught: bytes = b"",
) -> Compiled:
    """The result describes the library's network, but its `files` are all of the library's.

    `taught` is a learner's memory, which the library starts with.
    """
    check_shapes(bundle)
    stream = bundle.settings.streaming
    network = compile_model(
        bundle.tflite,
        name=name,
        stream=stream,
        backend=backend,
        optimize=optimize,
        c_api=c_api,
        limits=limits,
    )
    library = _library_files(bundle, backend, network, taught)
    if clashes := sorted({file.lower() for file in network.files} & set(library)):
        raise EarmarkError(
            f"A network named {name!r} would replace the library's {clashes[0]}.", "choose another name."
        )
    return replace(network, files=library | network.files)


def c_string(text: str) -> str:
    """A literal of the text's UTF-8. Unlike a hex escape, an octal one never swallows the next digit."""
    return '"' + "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in text.encode()) + '"'


def _library_files(bundle: Bundle, backend: Backend, network: Compiled, taught: bytes) -> dict[str, str]:
    """Everything but the network. Each name gets the prefix, so that none hides a file of the product."""
    labels = map(c_string, bundle.settings.labels)
    texts = bundle_files(bundle) | frontend_files(bundle, backend)
    texts |= render(["earmark_labels.c", "earmark_library_model.h"], labels=labels, taught=taught)
    texts["earmark_bundle.h"] = texts["earmark_model.h"]
    texts["earmark_model.h"] = texts.pop("earmark_library_model.h")
    generated = {name: text.encode() for name, text in texts.items()}
    sources = {name: data for name, data in generated.items() if not name.endswith(".h")}
    sources |= read_files(FIRMWARE / name for name in ("listener/earmark.c", *LISTENER))

    own = Network.of(network).files
    aliases = alias_headers(own, network.name) if network.name != "network" else {}
    adapter = Network({"network.h": own[f"{network.name}.h"]} | aliases).adapter
    # One name for either adapter, so that a project's list of sources stays the same.
    sources["runtime.c"] = (FIRMWARE / "listener/network" / adapter).read_bytes()
    files = flatten(sources, generated | dict.fromkeys(aliases, b""), _prefixed)
    # Added afterwards, since the network that they include may share its name with a part of the listener.
    files |= {_prefixed(name): aliases["network.h"] for name in aliases}
    return {name: data.decode() for name, data in files.items()}


def _prefixed(name: str) -> str:
    return name if name.startswith(PREFIX) else f"{PREFIX}_{name}"
