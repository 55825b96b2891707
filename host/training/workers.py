"""Several runs on one data set: in turn, in other processes, or on a Dask cluster."""

import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

from model.datasets.sounds import Sound
from model.errors import EarmarkError
from model.progress import Report

Result = TypeVar("Result")
Task = Callable[[Sequence[Sound], Report], tuple[Result, Path | None]]
"""Gives its result, and the folder of its checkpoints if it has one. It must be fit to pickle."""

_CONNECT_S = 10
_WAIT_FOR_WORKERS_S = 30
# Keras keeps its seed in a global, and a Dask worker runs tasks in threads.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class _Parcel:
    """Dask sends this as one object, where it would take a list apart."""

    sounds: Sequence[Sound]


class Workers(NamedTuple):
    jobs: int = 1
    cluster: str | None = None
    """The address of a Dask scheduler."""

    def run(
        self, tasks: Mapping[str, Task[Result]], sounds: Sequence[Sound], stage: str, report: Report
    ) -> list[Result]:
        """The results, in the order of the titled tasks. Checkpoints stay until all are done."""

        def collect(outcomes: Iterable[tuple[Result, Path | None]]) -> tuple[list[Result], list[Path]]:
            results, checkpoints = [], []
            report(stage, 0, len(tasks))
            for result, folder in outcomes:
                results.append(result)
                checkpoints += [folder] if folder else []
                report(stage, len(results), len(tasks))
            return results, checkpoints

        parcel = _Parcel(sounds)
        if self.cluster is None:
            results, checkpoints = collect(_run_here(tasks, parcel, self.jobs, report))
            _discard(checkpoints)
        else:
            with _connect(self.cluster) as client:
                results, checkpoints = collect(_run_on(client, tasks, parcel))
                client.run(_discard, checkpoints)
        return results


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy's products here are too small to share out, and their last bits depend on how they are."""
    with threadpool_limits(1, "blas"):
        yield


def _run(
    task: Task[Result], parcel: _Parcel, title: str, report: Report | None
) -> tuple[Result, Path | None]:
    def tell(stage: str, done: int, total: int) -> None:
        if report:
            report(f"{title}: {stage.lower()}", done, total)

    with _one_at_a_time, one_blas_thread():
        return task(parcel.sounds, tell)


def _discard(folders: Iterable[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _run_here(tasks: Mapping[str, Task[Any]], parcel: _Parcel, jobs: int, report: Report) -> Iterable[Any]:
    import joblib

    calls = [
        joblib.delayed(_run)(task, parcel, title, report if jobs == 1 else None)
        for title, task in tasks.items()
    ]
    try:
        yield from joblib.Parallel(min(jobs, len(calls)), return_as="generator", max_nbytes=None)(calls)
    except BrokenExecutor as error:
        raise EarmarkError(
            "A process was stopped, most likely for lack of memory.", "resume with fewer --jobs."
        ) from error


def _run_on(client: Any, tasks: Mapping[str, Task[Any]], parcel: _Parcel) -> Iterable[Any]:
    """Not through joblib, which would train on this PC if the cluster has only one thread."""
    from distributed import KilledWorker

    sent = client.scatter(parcel, broadcast=True, hash=False)
    futures = [client.submit(_run, task, sent, title, None, pure=False) for title, task in tasks.items()]
    try:
        for future in futures:
            yield future.result()
    except (KilledWorker, CancelledError) as error:
        raise EarmarkError(
            "The cluster lost a worker or its scheduler.",
            "see its log; each worker needs about 3 GB of memory.",
        ) from error


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise EarmarkError(
            "Dask is not installed.", 'in Earmark\'s folder, run: pip install ".[cluster]"'
        ) from error
    try:
        client = Client(address, timeout=_CONNECT_S)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise EarmarkError(
            f"Cannot reach a Dask scheduler at {address}: {error}.", "give its address as tcp://HOST:8786."
        ) from error
    try:
        client.wait_for_workers(1, _WAIT_FOR_WORKERS_S)
    except TimeoutError as error:
        client.close()  # type: ignore[no-untyped-call]
        raise EarmarkError(
            f"The cluster at {address} has no workers.", f"start one: dask worker {address} --nthreads 1"
        ) from error
    return client
