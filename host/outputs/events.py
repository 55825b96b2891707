"""Events as the lines of each kind of file."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from model.errors import EarmarkError

if TYPE_CHECKING:
    from host.outputs.update import Update

CSV_COLUMNS = ("board", "id", "label", "start", "end", "confidence", "peak_db", "time")
_LONGEST_HEAD = 4096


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


def one_line(text: str) -> str:
    """No tab, line break or terminal command."""
    return "".join(character if character.isprintable() else " " for character in text)


class EventWriter:
    """Text and JSON Lines get each start and each end; CSV and Audacity get a row once a sound has ended."""

    def __init__(
        self, file: TextIO | None, format: Format, several: bool = False, headed: bool = False
    ) -> None:
        """None is standard output. The records of `several` recordings name theirs."""
        self._file, self._format, self._columns = file, format, _columns(several)
        if format is Format.CSV and not headed:
            self._print(_row(self._columns))

    def add(self, update: "Update") -> None:
        for record in update.records():
            self.write(record)

    def write(self, record: Mapping[str, Any]) -> None:
        label, start, end = one_line(record["label"]), record["start"], record["end"]
        place = f"{one_line(record['file'])} " if "file" in record else ""
        if self._format is Format.JSONL:
            self._print(json.dumps(record))
        elif self._format is Format.TEXT and end is None:
            self._print(f"{place}{start:8.1f} s  {label} starts")
        elif self._format is Format.TEXT:
            details = (
                f"{end - start:.1f} s, {record['confidence']:.0%} sure, peak {record['peak_db']:.0f} dBFS"
            )
            self._print(f"{place}{end:8.1f} s  {label} ends: {details}")
        elif end is not None and self._format is Format.CSV:
            self._print(_row(as_text(record.get(column, "")) for column in self._columns))
        elif end is not None:
            self._print(f"{start:.3f}\t{end:.3f}\t{label}")

    def _print(self, line: str) -> None:
        file = self._file or sys.stdout  # which a progress bar replaces for a while
        file.write(f"{line}\n")
        file.flush()


@contextmanager
def open_events(path: Path, format: Format, several: bool, append: bool) -> Iterator[EventWriter]:
    headed = append and path.is_file() and bool(_first_line(path))
    with path.open("a" if append else "w", encoding="utf-8", errors="backslashreplace") as file:
        if headed and not _ends_with_a_line(path):  # the last run was cut off, or an editor saved it so
            file.write("\n")
        yield EventWriter(file, format, several, headed)


def check_appendable(path: Path, format: Format, several: bool) -> None:
    first = _first_line(path) if path.is_file() else ""
    fits = {
        Format.CSV: first.replace('"', "") == _row(_columns(several)),
        Format.JSONL: first.startswith("{"),
    }
    if first and not fits.get(format, "\0" not in first):
        raise EarmarkError(
            f"Cannot add to {path}: it holds something other than these events as {format} in UTF-8.",
            "name another file.",
        )


def as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _columns(several: bool) -> tuple[str, ...]:
    return (*CSV_COLUMNS, "file") if several else CSV_COLUMNS


def _row(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def _first_line(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_LONGEST_HEAD).strip().partition("\n")[0].strip()


def _ends_with_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, io.SEEK_END)
        return file.read() == b"\n"
