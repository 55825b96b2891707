"""From the text of `--port` to a port."""

from collections.abc import Callable
from pathlib import Path

from host.build.firmware import Image, build_firmware, build_for_pc
from host.device.pc_port import PcPort
from host.home import home
from host.link.port import Port
from host.link.serial_port import SerialPort, find_st_link
from model.bundle import Bundle
from model.errors import EarmarkError

AUTO = "auto"
VIRTUAL = "virtual"
PC = "pc"


def resolve_port(port: str, allow_virtual: bool = True, emulate: bool = False) -> str:
    """`auto` becomes the board that is plugged in, or else the virtual one if that is allowed.

    That runs as a build for this PC, unless the job needs to `emulate` the chip.
    """
    if port != AUTO:
        return port
    if found := find_st_link():
        return str(found.device)
    if allow_virtual:
        return VIRTUAL if emulate else PC
    raise EarmarkError(
        "No board is plugged in.",
        "connect one by its ST-LINK socket, with a cable that carries data, or use --port virtual.",
    )


def open_port(
    name: str, image: Callable[[], Image], estimate_cycles: bool = False, store: Path | None = None
) -> Port:
    """A port to a chip. `image` is built only for the emulated one, which then runs it."""
    if name == PC:
        raise EarmarkError("This needs a chip, and --port pc has none.", "use --port virtual, or a board.")
    if name != VIRTUAL:
        return SerialPort(name)
    from host.virtual.port import VirtualPort

    return VirtualPort(image(), estimate_cycles, store or _usual_store())


def open_listener(
    name: str, bundle: Bundle, estimate_cycles: bool = False, store: Path | None = None
) -> Port:
    """A port to the listening firmware. Where there is no board, it is built for `bundle`."""
    if name == PC and not estimate_cycles:
        return PcPort(build_for_pc(bundle), store or _usual_store())
    return open_port(name, lambda: build_firmware(bundle), estimate_cycles, store)


def _usual_store() -> Path:
    return home() / "virtual" / "store.bin"
