"""Events as records, and as the lines of each kind of file."""

import csv
import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from host.link.messages import Event

CSV_COLUMNS = ("board", "id", "label", "start", "end", "confidence", "peak_db", "time")


class Format(StrEnum):
    TEXT = "text"
    JSONL = "jsonl"
    CSV = "csv"
    AUDACITY = "audacity"


FORMATS_BY_SUFFIX = {
    ".jsonl": Format.JSONL,
    ".json": Format.JSONL,
    ".csv": Format.CSV,
    ".txt": Format.AUDACITY,
}


def event_record(
    event: "Event", board: str, began: datetime | None = None, synthetic: bool = False
) -> dict[str, object]:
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
    if synthetic:
        record["synthetic"] = True
    return record


def one_line(text: str) -> str:
    """No tab, line break or terminal command."""
    return "".join(character if character.isprintable() else " " for character in text)


class EventWriter:
    """Text and JSON Lines get each start and each end; CSV and Audacity get a row once a sound has ended."""

    def __init__(self, file: TextIO, format: Format) -> None:
        self._file, self._format = file, format
        self._table = csv.writer(file, lineterminator="\n")
        if format is Format.CSV:
            self._table.writerow(CSV_COLUMNS)

    def write(self, record: Mapping[str, Any]) -> None:
        label, start, end = one_line(record["label"]), record["start"], record["end"]
        if self._format is Format.JSONL:
            self._file.write(f"{json.dumps(record)}\n")
        elif self._format is Format.TEXT and end is None:
            self._file.write(f"{start:8.1f} s  {label} starts\n")
        elif self._format is Format.TEXT:
            details = (
                f"{end - start:.1f} s, {record['confidence']:.0%} sure, peak {record['peak_db']:.0f} dBFS"
            )
            self._file.write(f"{end:8.1f} s  {label} ends: {details}\n")
        elif end is not None and self._format is Format.CSV:
            self._table.writerow(_as_text(record.get(column, "")) for column in CSV_COLUMNS)
        elif end is not None:
            self._file.write(f"{start:.3f}\t{end:.3f}\t{label}\n")
        self._file.flush()


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
