"""A model's decisions on whole recordings, from the firmware built for this PC, with nothing taught."""

from host.build.firmware import build_for_pc
from host.device.pc_port import PcPort
from host.device.stream import Stream
from host.link.link import Link
from host.link.messages import Decision
from model.bundle import Bundle, DetectorSettings
from model.frontend import Frames


class Listener:
    """Any number can work at once, and threads may share one."""

    def __init__(self, bundle: Bundle) -> None:
        self._settings, self._library = bundle.settings, build_for_pc(bundle)

    def hear(self, frames: Frames, detector: DetectorSettings | None = None) -> list[Decision]:
        """Every decision on one whole recording. `detector` replaces the bundle's settings."""
        link = Link(PcPort(self._library))
        link.hello()
        stream = Stream(link, self._settings, detector)
        return stream.hear(frames) + stream.finish()
