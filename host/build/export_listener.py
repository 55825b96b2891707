"""A bundle as one flat folder of C, for any product: front end, network, detector and labels."""

import re
import string
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from host.build.firmware import FIRMWARE, LISTENER
from host.build.frontend_source import frontend_files
from host.build.generated import bundle_files, render
from host.build.network import Backend, check_shapes
from model.bundle import Bundle
from model.compiler import Compiled, Limits, compile_model
from model.errors import EarmarkError

PREFIX = "earmark"
_LIBRARY = FIRMWARE / "listener"
_ADAPTERS = {"legacy": "runtime_ai.c", "st-ai": "runtime_stai.c"}
_INCLUDE = re.compile(r'(?<=#include ")[^"]+')
# The learner takes 20 KiB of RAM, so a product has to ask for it.
_EMBEDDING_SIZE = re.compile(r"(#define EARMARK_EMBEDDING_SIZE) .*")
_ONLY_IF_TEACHING = r"#ifdef EARMARK_TEACHING\n\g<0>\n#else\n\1 0\n#endif"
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
) -> Compiled:
    """The result describes the library's network, but its `files` are all of the library's."""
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
    library = _library_files(bundle, backend, _ADAPTERS[c_api], name)
    if clashes := sorted({file.lower() for file in network.files} & set(library)):
        raise EarmarkError(
            f"A network named {name!r} would replace the library's {clashes[0]}.", "choose another name."
        )
    return replace(network, files=library | network.files)


def c_string(text: str) -> str:
    """A literal of the text's UTF-8. Unlike a hex escape, an octal one never swallows the next digit."""
    return '"' + "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in text.encode()) + '"'


def _library_files(bundle: Bundle, backend: Backend, adapter: str, network_name: str) -> dict[str, str]:
    """Everything but the network. Each name gets the prefix, so that none hides a file of the product."""
    generated = bundle_files(bundle) | frontend_files(bundle, backend)
    generated["earmark_model.h"] = _EMBEDDING_SIZE.sub(_ONLY_IF_TEACHING, generated["earmark_model.h"])
    generated |= render(["earmark_labels.c"], labels=map(c_string, bundle.settings.labels))
    available = generated | {
        path.name: _rename_network(path.read_text("utf-8"), network_name) for path in _LIBRARY.rglob("*.[ch]")
    }
    # One name for either adapter, so that generating again never leaves both in the folder.
    available["runtime.c"] = available[adapter]
    sources = [file for file in generated if not file.endswith(".h")]
    sources += ["earmark.c", "runtime.c", *(Path(path).name for path in LISTENER)]
    names = {
        file: file if file.startswith(PREFIX) else f"{PREFIX}_{file}"
        for file in _with_headers(sources, available)
    }
    return {
        new: _INCLUDE.sub(lambda header: names.get(header[0], header[0]), available[old])
        for old, new in names.items()
    }


def _with_headers(sources: Iterable[str], available: dict[str, str]) -> list[str]:
    needed = list(sources)
    for file in needed:
        needed += sorted(set(_INCLUDE.findall(available[file])) & available.keys() - set(needed))
    return needed


def _rename_network(text: str, name: str) -> str:
    """Change the name in the network's functions, macros and headers."""
    text = re.sub(r'(?<=ai_)network(?=_)|(?<=#include ")network(?=(_data)?\.h")', name, text)
    return re.sub("(?<=AI_)NETWORK(?=_)", name.upper(), text)
