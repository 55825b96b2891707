"""One event as the service keeps it."""

import itertools
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

URGENT = ("smoke_alarm", "co_alarm", "glass_break", "scream", "gunshot")
"""These get a notification's highest priority, and stay on the page until they are dismissed."""
KEYS_PER_S = 1_000_000
LAST_KEY = 2**53
"""JavaScript's numbers are exact up to here, which is in the year 2255."""
_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_tie_breakers = itertools.count(secrets.randbelow(1000))


def first_key_at(moment: datetime) -> int:
    """A moment with no zone is in UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MILLISECOND * 1000


def moment_of(key: int) -> datetime:
    return _EPOCH + key // 1000 * _MILLISECOND


@dataclass(frozen=True)
class Entry:
    key: int
    """The millisecond at which the sound started, then three digits that tell such sounds apart.

    So keys sort by time, and one can be given out while the disk is away.
    """
    source: str
    label: str
    board: str
    id: int
    start: float
    end: float | None
    confidence: float
    peak_db: float
    synthetic: bool = False
    logged: bool = False
    """The board heard it by itself, and it was collected later."""
    embedding: bytes | None = None
    """What the board needs to learn from the event."""
    corrected_to: str | None = None
    """What the user says that it was: a label, or `unknown` for plain wrong."""
    undo: str = ""
    """The ids of what the board learned from that, with spaces between them."""

    @classmethod
    def of(cls, source: str, record: Mapping[str, Any], logged: bool = False) -> Self:
        """From the record of a live event's start or end."""
        lasted_s = 0 if record["end"] is None else record["end"] - record["start"]
        began = datetime.fromisoformat(record["time"]) - timedelta(seconds=lasted_s)
        fields = (record[name] for name in ("label", "board", "id", "start", "end", "confidence", "peak_db"))
        key = first_key_at(began) + next(_tie_breakers) % 1000
        return cls(key, source, *fields, synthetic=record.get("synthetic", False), logged=logged)  # type: ignore[misc]

    def record(self) -> dict[str, Any]:
        """The latest record that `earmark listen --json` prints of it, and what the service adds."""
        began = moment_of(self.key)
        latest = began + timedelta(seconds=0 if self.end is None else round(self.end - self.start, 3))
        return {
            "board": self.board,
            "event": "start" if self.end is None else "end",
            "id": self.id,
            "label": self.label,
            "start": self.start,
            "end": self.end,
            "confidence": self.confidence,
            "peak_db": self.peak_db,
            "time": latest.isoformat(timespec="milliseconds"),
            **({"synthetic": True} if self.synthetic else {}),
            "key": self.key,
            "source": self.source,
            "began": began.isoformat(timespec="milliseconds"),
            "logged": bool(self.logged),
            "teachable": self.embedding is not None,
            "corrected_to": self.corrected_to,
        }


@dataclass(frozen=True)
class Selection:
    """Which events are wanted. The bounds are keys, and `until` is not included."""

    source: str | None = None
    label: str | None = None
    since: int = 0
    until: int = LAST_KEY

    def holds(self, entry: Entry) -> bool:
        return (
            self.source in (None, entry.source)
            and self.label in (None, entry.label)
            and self.since <= entry.key < self.until
        )
