"""Downloading ESC-10, which is published as a part of ESC-50."""

import csv
import http.client
import io
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import soundfile

from model.datasets.layouts import ESC10_FOLDERS, ESC_NAME
from model.errors import EarmarkError
from model.files import write_whole

ESC50_URL = "https://raw.githubusercontent.com/karolpiczak/ESC-50/master"
_CONNECTIONS = 8
_TIMEOUT_S = 30
_TRIES = 3
_LARGEST_BYTES = 16 << 20


def fetch_esc10(
    output: Path, url: str = ESC50_URL, report: Callable[[str, int, int], None] = lambda *_: None
) -> int:
    """Fill `output` with a folder for each class, and count the clips. Those already there are kept."""
    url = url.rstrip("/")
    clips = _list_clips(url)
    output.mkdir(parents=True, exist_ok=True)
    if not (output / "LICENSE.txt").exists():
        _save(output / "LICENSE.txt", _download(f"{url}/LICENSE"))

    def fetch(clip: Path) -> None:
        if not (output / clip).exists():
            _save(output / clip, _download_audio(f"{url}/audio/{clip.name}"))

    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        for done, _ in enumerate(pool.map(fetch, clips), start=1):
            report("Downloading", done, len(clips))
    return len(clips)


def _list_clips(url: str) -> list[Path]:
    address = f"{url}/meta/esc50.csv"
    rows = csv.DictReader(io.StringIO(_download(address).decode("utf-8-sig", "replace")), restval="")
    names = [(row.get("category", ""), row.get("filename", "")) for row in rows if row.get("esc10") == "True"]
    # The names become paths, so only those of the expected form will do.
    if not names or not all(
        label in ESC10_FOLDERS.values() and name.endswith(".wav") and ESC_NAME.fullmatch(name[:-4])
        for label, name in names
    ):
        raise EarmarkError(f"{address} is not ESC-50's list of clips.", "check --url, and any proxy.")
    return [Path(label, name) for label, name in names]


def _download(address: str) -> bytes:
    for _ in range(_TRIES):
        try:
            with urllib.request.urlopen(address, timeout=_TIMEOUT_S) as response:
                content: bytes = response.read(_LARGEST_BYTES + 1)
                if len(content) > _LARGEST_BYTES:
                    raise EarmarkError(f"{address} is too large to be part of ESC-50.", "check --url.")
                if len(content) >= int(response.headers.get("Content-Length", 0)):
                    return content
                cause = "the connection closed early"
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = str(error)
    raise EarmarkError(
        f"Cannot download {address}: {cause}.", "check the connection and run it again; it resumes."
    )


def _download_audio(address: str) -> bytes:
    content = _download(address)
    try:
        soundfile.info(io.BytesIO(content))
    except soundfile.LibsndfileError as error:
        raise EarmarkError(f"{address} is not audio.", "check --url, and any proxy.") from error
    return content


def _save(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    write_whole(path, content)
