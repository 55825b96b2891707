"""Downloading ESC-10, from one commit of its repository and checked against `esc10.sha256`."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import pooch
import requests

from model.datasets.layouts import ESC10_FOLDERS
from model.errors import EarmarkError
from model.progress import Report, no_report

ESC10_URL = "https://raw.githubusercontent.com/karolpiczak/ESC-10/553c8f1743b9dba6b282e1323c3ca8fa76923448"
CHECKSUMS = Path(__file__).with_name("esc10.sha256")
RETRIES = 2
_CREDITS = "LICENSE.txt"
_CONNECTIONS = 8


def fetch_esc10(output: Path, url: str = ESC10_URL, report: Report = no_report) -> int:
    """Fill `output` with a folder for each class, and count the clips. Whole ones that are there are kept."""
    hashes, urls = {}, {}
    for line in CHECKSUMS.read_text().splitlines():
        digest, path = line.split(maxsplit=1)
        folder, name = PurePosixPath(path).parent.name, PurePosixPath(path).name
        ours = f"{ESC10_FOLDERS[folder]}/{name}" if folder else _CREDITS
        hashes[ours], urls[ours] = digest, f"{url.rstrip('/')}/{quote(path)}"
    for name in hashes:
        (output / name).parent.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel(logging.WARNING)
    files = pooch.Pooch(output, url, hashes, urls, retry_if_failed=RETRIES)

    def fetch(name: str) -> None:
        if _is_there_from_esc50(output / name):
            return
        try:
            files.fetch(name, downloader=pooch.HTTPDownloader(chunk_size=1 << 16))
        except requests.RequestException as error:
            raise EarmarkError(
                f"Cannot download {urls[name]}: {error}.",
                "check the connection and run it again; it resumes.",
            ) from error
        except ValueError as error:
            raise EarmarkError(
                f"{urls[name]} is not ESC-10's file: its SHA-256 differs.", "check --url, and any proxy."
            ) from error

    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        for done, _ in enumerate(pool.map(fetch, hashes), start=1):
            report("Downloading", done, len(hashes))
    return len(hashes.keys() - {_CREDITS})


def _is_there_from_esc50(file: Path) -> bool:
    """ESC-50 has the same clips as WAV files, with the class's number added. Both would count."""
    return file.exists() if file.name == _CREDITS else any(file.parent.glob(f"{file.stem}-*.wav"))
