"""What is heard when in a long recording: Audacity's labels, or a CSV file with a start and an end."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from model.bundle import SILENCE, UNKNOWN
from model.datasets.tables import Columns, locator, read_cells, read_start, read_text, split_cells
from model.errors import EarmarkError

_FILE = ("filename", "file", "path", "recording", "audiofile")
_COLUMNS = Columns(
    (
        ("start", "starts", "startsec", "startseconds", "starttime", "starttimes", "onset", "begin"),
        ("end", "ends", "endsec", "endseconds", "endtime", "endtimes", "offset", "stop"),
        ("label", "category", "class", "eventlabel", "sound"),
    ),
    (_FILE,),
)
_CLIPS_OF_URBANSOUND = Columns((("slicefilename",),))
_TIME = re.compile(
    r"((?P<hours>\d+):(?=\d+:))?((?P<minutes>\d+):)?(?P<seconds>(\d*[.,])?\d+([eE][+-]?\d\d?)?|\d+\.)",
    re.ASCII,
)
_LABEL_LINE = re.compile(r"^ *-?[\d.][\d.,:eE+-]*[ \t]+-?[\d.][\d.,:eE+-]*(\s|$)", re.MULTILINE)
_LATE_S = 1.0


class Region(NamedTuple):
    start: float
    end: float
    label: str
    certain: bool = True
    """`?label` marks a stretch that may hold the sound. It is neither learnt nor scored."""


def clean_label(text: str) -> str:
    """macOS stores an accent apart from its letter, and other systems do not."""
    label = unicodedata.normalize("NFC", " ".join(text.split()))
    if not label or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in label):
        raise EarmarkError(f"The label {text!a} is not readable text.", "rename the class.")
    return UNKNOWN if label.lower() in (UNKNOWN, SILENCE) else label


def is_label_file(path: Path) -> bool:
    """Whether it is empty or has a line of two times. Notes and transcripts have none."""
    text = read_start(path)
    return not text.strip() or bool(_LABEL_LINE.search(text))


def read_labels(path: Path) -> list[Region]:
    """Each line is a start, an end and a label. One that starts with a backslash gives frequencies."""
    regions = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if line.strip() and not line.startswith("\\"):
            start, end, label = [*line.split("\t" if "\t" in line else None, 2), "", ""][:3]
            regions.append(_region(start, end, label, f"Line {number} of {path}"))
    return sorted(regions)


def format_labels(regions: Iterable[Region]) -> str:
    return "".join(
        f"{start:.3f}\t{end:.3f}\t{'' if certain else '?'}{label}\n" for start, end, label, certain in regions
    )


def is_region_table(path: Path) -> bool:
    if path.suffix.lower() not in (".csv", ".tsv") or not path.is_file():
        return False
    text = read_start(path)
    return split_cells(text, _COLUMNS) is not None and split_cells(text, _CLIPS_OF_URBANSOUND) is None


def read_region_table(table: Path, namesake: Path | None) -> dict[Path, list[Region]]:
    """A row with only a file says that it holds no sound. One with no file is of the `namesake`."""
    locate, found = locator(table), {namesake: []} if namesake else dict[Path, list[Region]]()
    for number, (start, end, label, name) in read_cells(table, _COLUMNS).items():
        place = f"Row {number} of {table}"
        if not (path := locate(name) if name else namesake):
            raise EarmarkError(f"{place} names no recording.", "add a column `file`, or fill it in.")
        regions = found.setdefault(path, [])
        regions += [_region(start, end, label, place)] if start or end or label else []
    return {path: sorted(regions) for path, regions in found.items()}


def _region(start: str, end: str, label: str, place: str) -> Region:
    start_s, end_s = _seconds(start, place), _seconds(end, place)
    if end_s < start_s:
        raise EarmarkError(f"{place} ends before it starts.", "give the start, then the end.")
    if not (name := label.strip().removeprefix("?").strip()):
        raise EarmarkError(f"{place} has no label.", "name the sound, or delete the label.")
    return Region(start_s, end_s, clean_label(name), not label.strip().startswith("?"))


def _seconds(text: str, place: str) -> float:
    if not (time := _TIME.fullmatch(text.strip())):
        raise EarmarkError(f"{place} has {text[:40]!r} for a time.", "give seconds, such as 75.5, or 1:15.5.")
    minutes = 60 * float(time["hours"] or 0) + float(time["minutes"] or 0)
    return 60 * minutes + float(time["seconds"].replace(",", "."))


def check_within(regions: Iterable[Region], seconds: float, recording: object) -> None:
    if late := [region for region in regions if region.start > seconds + _LATE_S]:
        raise EarmarkError(
            f"{recording} lasts {seconds:.1f} s, but a label {late[0].label} starts at {late[0].start:g} s.",
            "check that the labels are this recording's, and in seconds.",
        )


def merged(regions: Iterable[Region], gap_s: float) -> list[Region]:
    """Those of one label that are closer than `gap_s` become one."""
    result: list[Region] = []
    latest: dict[tuple[str, bool], int] = {}
    for region in sorted(regions):
        index = latest.get(key := (region.label, region.certain))
        if index is not None and region.start - result[index].end < gap_s:
            result[index] = result[index]._replace(end=max(region.end, result[index].end))
        else:
            latest[key] = len(result)
            result.append(region)
    return result
