"""What listening hands to each of its subscribers."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from types import MappingProxyType
from typing import NamedTuple, Self

from host.device.board import Board
from host.link.messages import Decision, Event
from model.audio import Samples
from model.frontend import Frames


class Profile(NamedTuple):
    """What teaching and settings can change. A subscriber reads it here, since the board may have gone."""

    name: str = ""
    labels: tuple[str, ...] = ()
    """One for each of a decision's probabilities."""
    muted: frozenset[str] = frozenset()

    @classmethod
    def of(cls, board: Board) -> Self:
        return cls(board.name, tuple(board.labels), frozenset(filter(board.config.is_muted, board.labels)))


class Update(NamedTuple):
    time: float
    """How many seconds have been heard."""
    decisions: list[Decision]
    frames: Frames | None = None
    """None when the board's own microphone is the source."""
    samples: Samples | None = None
    """All the sound since the last update that had any. It ends at `time`."""
    lost: bool = False
    """The board or the source has gone, and is being waited for."""
    began: datetime | None = None
    """When `time` was 0, if the source is live."""
    profile: Profile = Profile()
    tags: Mapping[str, object] = MappingProxyType({})
    """More fields for each record."""

    @property
    def events(self) -> list[Event]:
        return [event for decision in self.decisions for event in decision.events]

    @property
    def level_db(self) -> float | None:
        """The loudest frame, in dBFS."""
        if self.frames is not None and len(self.frames.level_db):
            return float(self.frames.level_db.max())
        return max((decision.level_db for decision in self.decisions), default=None)

    def records(self) -> list[dict[str, object]]:
        return [{**event_record(event, self.profile.name, self.began), **self.tags} for event in self.events]


def event_record(event: Event, board: str, began: datetime | None = None) -> dict[str, object]:
    """`began` is when a live stream began. A record's `time` is when its sound started or ended."""
    record: dict[str, object] = {
        "board": board,
        "event": "start" if event.end is None else "end",
        "id": event.id,
        "label": event.label,
        "start": round(event.start, 3),
        "end": None if event.end is None else round(event.end, 3),
        "confidence": round(event.confidence, 4),
        "peak_db": round(event.peak_db, 1),
    }
    if began:
        moment = began + timedelta(seconds=event.start if event.end is None else event.end)
        record["time"] = moment.isoformat(timespec="milliseconds")
    return record
