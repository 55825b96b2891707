"""A CSV file that lists clips, as ESC-50 and UrbanSound8K have, and as a spreadsheet saves it."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from model.audio import scan
from model.errors import EarmarkError
from model.files import read_bounded

META_FOLDERS = ("meta", "metadata")
COLUMNS_HINT = (
    "it must be UTF-8, with file, start, end and label, with filename and category as in ESC-50, "
    "or slice_file_name and class as in UrbanSound8K."
)
_MOST_TITLE_ROWS = 10
_MOST_TITLE_CHARACTERS = 1 << 16
_MOST_BYTES = 64 << 20


class Columns(NamedTuple):
    """For each column, the names that it goes by, as lower-case letters only."""

    needed: tuple[tuple[str, ...], ...]
    optional: tuple[tuple[str, ...], ...] = ()


_ESC50 = Columns((("filename",), ("category",)), (("srcfile",), ("fold",)))
_URBANSOUND = Columns((("slicefilename",), ("class",)), (("fsid",), ("fold",)))


class Row(NamedTuple):
    path: Path
    label: str
    source: str
    """Empty if the table gives none."""
    fold: int | None


def is_table(path: Path) -> bool:
    """Whether it has the header of a list of clips. Any other CSV file is a stray one."""
    if path.suffix.lower() != ".csv" or not path.is_file():
        return False
    return split_cells(read_start(path), _ESC50, _URBANSOUND) is not None


def read_start(path: Path) -> str:
    """Enough of a text file to tell what it is."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_MOST_TITLE_CHARACTERS)


def read_text(path: Path) -> str:
    try:
        return read_bounded(path, _MOST_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise EarmarkError(f"Cannot read {path}: {error}.", "save it in UTF-8.") from error


def read_cells(table: Path, *kinds: Columns) -> dict[int, list[str]]:
    try:
        return dict(split_cells(read_text(table), *kinds) or ())
    except csv.Error as error:
        raise EarmarkError(f"Cannot read {table}: {error}.", "save it as CSV in UTF-8.") from error


def read_table(table: Path) -> list[Row]:
    if not is_table(table):
        raise EarmarkError(f"{table} does not have the columns of a data set.", COLUMNS_HINT)
    lines = read_cells(table, _ESC50, _URBANSOUND)
    if not lines:
        raise EarmarkError(f"{table} lists no clips.", "add a row for each clip.")
    locate = locator(table)
    has_folds = any(fold for *_, fold in lines.values())
    rows = []
    for number, (name, label, source, fold_text) in lines.items():
        fold = re.fullmatch(r"(\d+)([.,]0*)?", fold_text)
        if not name or not label or (has_folds and not fold):
            lacking = (
                f"a whole number as its fold, not {fold_text!r}" if name and label else "a file and a label"
            )
            raise EarmarkError(f"Row {number} of {table} needs {lacking}.", "correct or delete the row.")
        rows.append(Row(locate(name), label, source, int(fold[1]) if fold else None))
    return rows


def split_cells(text: str, *kinds: Columns) -> Iterator[tuple[int, list[str]]] | None:
    """Each row's number, and its cells in the columns of the kind whose header it has, if any.

    Spreadsheets add titles and empty rows, and in many countries use semicolons.
    """
    for delimiter in ",;\t":
        lines = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        numbered = enumerate(([cell.strip() for cell in line] for line in lines), start=1)
        for _, cells in islice(numbered, _MOST_TITLE_ROWS):
            header = [re.sub(r"[\W_]", "", cell).lower() for cell in cells]
            for needed, optional in kinds:
                names = [
                    next((name for name in choice if name in header), None) for choice in needed + optional
                ]
                if all(names[: len(needed)]):
                    rows = ((at, dict(zip(header, row, strict=False))) for at, row in numbered if any(row))
                    return ((at, [row.get(name, "") if name else "" for name in names]) for at, row in rows)
    return None


def locator(table: Path) -> Callable[[str], Path]:
    """Finds a listed file, whatever its case, below the table's folder or the one above `meta`."""
    root = table.parent if table.parent.name not in ("", "..") else table.parent.resolve()
    root = root.parent if root.name.lower() in META_FOLDERS else root

    def key(name: str) -> str:
        return "/" + unicodedata.normalize("NFC", name).replace("\\", "/").casefold()

    @cache
    def by_name() -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in scan(root)[0]:
            found.setdefault(key(path.name), []).append(path)
        return found

    def locate(name: str) -> Path:
        candidates = by_name().get(key(key(name).rpartition("/")[2]), [])
        matches = [path for path in candidates if key(path.as_posix()).endswith(key(name))]
        if len(matches) > 1 and root / name not in matches:
            raise EarmarkError(
                f"{name} could be {matches[0]} or {matches[1]}.",
                "add the folder to its name in the CSV file.",
            )
        return matches[0] if len(matches) == 1 else root / name

    return locate
