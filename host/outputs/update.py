"""What listening hands to each of its outputs."""

from typing import NamedTuple

from host.link.messages import Decision, Event
from model.frontend import Frames


class Update(NamedTuple):
    time: float
    """How many seconds have been heard."""
    decisions: list[Decision]
    frames: Frames | None = None
    """None when the board's own microphone is the source."""
    lost: bool = False
    """The board or the microphone has gone, and is being waited for."""

    @property
    def events(self) -> list[Event]:
        return [event for decision in self.decisions for event in decision.events]
