"""Verdicts on many files. A real board hears them in turn; virtual ones share them over the cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing.connection import Connection, wait
from pathlib import Path

from host.device.board import Board
from host.device.connect import PC
from host.device.verdict import Verdict
from host.link.port import LinkLost
from model.audio import duration_s, find_audio
from model.errors import EarmarkError

Outcome = Verdict | EarmarkError

_WORKER_START_S = 30.0
"""Starting a worker takes about as long as hearing this much sound."""
_FILE_START_S = 2.0
"""And a file's start and end take as long as this much."""
_PC_SPEEDUP = 10
"""Those are the emulator's figures. The build for the PC hears so many times as much."""
_MOST_WORKERS = 61  # that Windows allows


def classify_paths(
    board: Board, paths: Iterable[Path], model: str | None, jobs: int | None = None
) -> Iterator[tuple[Path, Outcome]]:
    """The outcome for each file, in order. One bad file or folder does not stop the others."""
    items = [item for path in paths for item in expand(path)]
    # A pipe is open in this process alone.
    files = [path for path, error in items if not error and os.path.isfile(path)]  # noqa: PTH113
    workers = (
        count_workers(files, jobs, _PC_SPEEDUP if board.port_name == PC else 1) if board.is_virtual else 1
    )
    if workers <= 1:
        yield from ((path, error or _classify(board, path)) for path, error in items)
        return
    # Forking would copy the emulator's threads in mid-stride, and Windows cannot fork at all.
    context = multiprocessing.get_context("spawn")
    dismissed, dismissal = context.Pipe(duplex=False)
    with ProcessPoolExecutor(workers, context, _start_worker, (dismissed,)) as pool, dismissed, dismissal:
        futures = {path: pool.submit(_classify_in_worker, board.port_name, model, path) for path in files}
        for path, error in items:
            yield path, error or (futures[path].result() if path in futures else _classify(board, path))


def count_workers(files: list[Path], jobs: int | None, speedup: float = 1) -> int:
    """As many as will each have more to do than to start."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    most, work_s = min(jobs or cores, len(files), _MOST_WORKERS), 0.0
    for file in files:
        if work_s >= most * _WORKER_START_S:
            break
        work_s += (duration_s(file) + _FILE_START_S) / speedup
    return min(most, int(work_s / _WORKER_START_S))


def expand(path: Path) -> list[tuple[Path, EarmarkError | None]]:
    """The files that a path stands for, and with an error each folder that gives none."""
    if not os.path.isdir(path):  # noqa: PTH112, since Path's raises on a path that it may not look at
        return [(path, None)]
    closed: list[OSError] = []
    items: list[tuple[Path, EarmarkError | None]] = [(file, None) for file in find_audio(path, closed.append)]
    for error in closed:
        cause = f"Cannot read {error.filename}: {error.strerror}."
        items.append((Path(error.filename), EarmarkError(cause, "check its permissions.")))
    nothing = EarmarkError(f"There is no audio file in {path}.", "give files by name to try any extension.")
    return items or [(path, nothing)]


def _classify(board: Board, path: Path) -> Outcome:
    try:
        return board.classify(path)
    except LinkLost:
        raise
    except EarmarkError as error:
        return error


def _start_worker(dismissed: Connection) -> None:
    """It ends, even in the middle of a file, once the command has closed this pipe or has been killed."""

    def end_when_dismissed() -> None:
        wait([dismissed])
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_when_dismissed, daemon=True).start()


@cache
def _worker_board(port: str, model: str | None) -> Board:
    return Board.open(port, model)


def _classify_in_worker(port: str, model: str | None, path: Path) -> Outcome:
    return _classify(_worker_board(port, model), path)
