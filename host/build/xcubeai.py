"""Finds a network that ST's tools generated, and the runtime library that it needs."""

import math
import re
from pathlib import Path

from host.build.aliases import alias_headers
from host.build.network import Network
from model.bundle import Bundle
from model.errors import EarmarkError

_PARTS = ("", "_config", "_data", "_data_params", "_details")
_MIDDLEWARE = "Middlewares/ST/AI"
_DEPTH = 4
"""ST's installers keep the library this deep, as in Lib/GCC/ARMCortexM4."""
_GENERATE = "generate it with `stedgeai generate -m model.tflite --target stm32`, or with CubeMX."


def st_network(generated: Path, runtime: Path | None = None) -> Network:
    """The one network in a CubeMX project or a stedgeai output folder, whatever it is called.

    ST's headers and library are looked for in `runtime`, or else with the network. They need gcc,
    and are licensed for ST's chips alone, so an image that holds them is never emulated.
    """
    for folder in (generated, runtime):
        if folder and not folder.is_dir():
            raise EarmarkError(f"{folder} is not a folder.", "give the folder that holds ST's files.")
    header = _find_header(generated.resolve())
    files = _read_files(header)
    if header.stem != "network":
        files |= alias_headers(files, header.stem)
    if not re.search(rb"\b(stai_network_run|ai_network_create_and_init)\b", files["network.h"]):
        raise EarmarkError(
            f"The network in {header.parent} has no ai_{header.stem}_create_and_init.",
            "generate it again with X-CUBE-AI 7.1 or later.",
        )
    library, headers = _find_runtime([runtime.resolve()] if runtime else [*header.parents[:3]])
    return Network(files, [library], [headers])


def check_st_network(network: Network, bundle: Bundle) -> None:
    """Refuse a network that was generated from another model than the bundle's."""
    settings = bundle.settings
    expected = {
        "IN_1": ("input", settings.window_frames * settings.front_end.bands),
        f"OUT_{settings.probabilities_output + 1}": ("probabilities output", len(settings.labels)),
    }
    headers = b"\n".join(data for name, data in network.files.items() if name.endswith(".h"))
    for port, (what, values) in expected.items():
        size = re.search(rf"#define \w+_{port}_SIZE +([(\d][(\d *)]*)".encode(), headers)
        found = math.prod(map(int, re.findall(rb"\d+", size[1]))) if size else 0
        if found != values:
            raise EarmarkError(
                f"The {what} of ST's network has {found} values, and that of {bundle.name} has {values}.",
                f"generate the network from {bundle.path / 'model.tflite'}, or choose its own model.",
            )


def _search(folder: Path, pattern: str) -> list[Path]:
    """Shallowest first. Hidden folders are left out: CubeMX keeps scratch copies in one."""
    return [path for depth in range(_DEPTH) for path in sorted(folder.glob("[!.]*/" * depth + pattern))]


def _find_header(folder: Path) -> Path:
    candidates = (
        path.with_name(path.name.removesuffix("_data.h") + ".h") for path in _search(folder, "*_data.h")
    )
    headers = [
        path for path in candidates if path.is_file() and f"ai_{path.stem}_run".encode() in path.read_bytes()
    ]
    if not headers:
        raise EarmarkError(f"There is no generated network in {folder}.", _GENERATE)
    if len(headers) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in headers)
        raise EarmarkError(
            f"There are several networks in {folder}: {names}.", "give a folder with only one."
        )
    return headers[0]


def _read_files(header: Path) -> dict[str, bytes]:
    """Sources lie beside their headers, or in the Src folder beside an Inc folder."""
    name = header.stem
    paths = [
        folder / f"{name}{part}{suffix}"
        for folder in (header.parent.parent / "Src", header.parent)
        for part in _PARTS
        for suffix in (".h", ".c")
    ]
    files = {path.name: path.read_bytes() for path in paths if path.is_file()}
    for source in (f"{name}.c", f"{name}_data.c"):
        if source not in files:
            raise EarmarkError(f"{source} is missing from the network in {header.parent}.", _GENERATE)
    return files


def _find_runtime(folders: list[Path]) -> tuple[Path, Path]:
    """The library and the folder of its headers, from the first folder that holds any library."""
    hint = (
        f"find {_MIDDLEWARE} in the ST release that generated the network, and copy its Inc and Lib "
        "beside the network, or give it as the runtime."
    )
    roots = [folders[0], *(folder / _MIDDLEWARE for folder in folders)]
    for root in roots:
        if libraries := _search(root, "NetworkRuntime*.a"):
            break
    else:
        raise EarmarkError(f"ST's runtime library is not in {folders[0]}.", hint)
    names = sorted({path.name for path in libraries})
    fitting = [name for name in names if name.endswith("_CM4_GCC.a")]
    if len(fitting) != 1:
        raise EarmarkError(
            f"{root} must hold one NetworkRuntime library for the Cortex-M4 and GCC, "
            f"and holds {', '.join(fitting or names)}.",
            hint,
        )
    headers = _search(root, "ai_platform.h") or _search(root, "stai.h")
    if not headers:
        raise EarmarkError(f"ST's headers, such as ai_platform.h, are not in {root}.", hint)
    return next(path for path in libraries if path.name == fitting[0]), headers[0].parent
