"""The recordings in a folder."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from model.files import printable

_AUDIO = (
    "3ga aac ac3 aif aifc aiff amr ape au awb caf flac m4a m4b m4r mka mp2 mp3 oga ogg opus rf64 snd spx w64 "
    "wav wave weba wma wv"
)
_VIDEO = "3g2 3gp 3gpp asf avi dav flv m2ts m4v mkv mov mp4 mpeg mpg mts ogv ts webm wmv"
EXTENSIONS = frozenset(f".{ending}" for ending in f"{_AUDIO} {_VIDEO}".split())
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
_SYSTEM_FILES = ("Thumbs.db", "desktop.ini")
_NAMED_AT_MOST = 3

OnError = Callable[[OSError], object]
log = logging.getLogger(__name__)


def is_hidden(name: str) -> bool:
    """Whether a file or folder is one that an operating system or an archiver leaves behind."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS or name in _SYSTEM_FILES


def scan(folder: str | Path, on_error: OnError | None = None) -> tuple[list[Path], list[Path]]:
    """The recordings in and below `folder`, and its other files. `on_error` lets it pass a closed folder."""
    recordings: list[Path] = []
    others: list[Path] = []
    try:
        for path in sorted(Path(folder).iterdir()):
            if is_hidden(path.name):
                continue
            if not path.is_dir():
                (recordings if path.suffix.lower() in EXTENSIONS else others).append(path)
            elif path.resolve() not in (parent.resolve() for parent in path.parents):
                inner = scan(path, on_error)
                recordings += inner[0]
                others += inner[1]
    except OSError as error:
        if not on_error:
            raise
        on_error(error)
    return recordings, others


def find_audio(folder: str | Path, on_error: OnError | None = None) -> list[Path]:
    """The recordings in and below `folder`, sorted. It warns of the files that it passes over."""
    recordings, others = scan(folder, on_error)
    report_passed_over(others, folder)
    return recordings


def report_passed_over(
    files: Sequence[Path], folder: str | Path, reason: str = "not named as audio or video"
) -> None:
    if files:
        count = f"{len(files)} files" if len(files) > 1 else "1 file"
        names = ", ".join(file.name for file in files[:_NAMED_AT_MOST])
        more = " and others" if len(files) > _NAMED_AT_MOST else ""
        log.warning(printable(f"Passed over {count} in {folder}, {reason}: {names}{more}."))
