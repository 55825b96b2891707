"""From the text of `--port` to a port."""

from collections.abc import Callable

from host.build.firmware import Image
from host.home import home
from host.link.port import Port
from host.link.serial_port import SerialPort, find_st_link
from model.errors import EarmarkError

AUTO = "auto"
VIRTUAL = "virtual"


def resolve_port(port: str, allow_virtual: bool = True) -> str:
    """`auto` becomes the board that is plugged in, or else the virtual one if that is allowed."""
    if port != AUTO:
        return port
    if found := find_st_link():
        return str(found.device)
    if allow_virtual:
        return VIRTUAL
    raise EarmarkError(
        "No board is plugged in.",
        "connect one by its ST-LINK socket, with a cable that carries data, or use --port virtual.",
    )


def open_port(name: str, image: Callable[[], Image], estimate_cycles: bool = False) -> Port:
    """`image` is built only for the virtual board, which then runs it."""
    if name != VIRTUAL:
        return SerialPort(name)
    from host.virtual.port import VirtualPort

    return VirtualPort(image(), estimate_cycles, home() / "virtual" / "store.bin")
