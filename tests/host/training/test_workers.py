import os
import threading

import pytest

from host.training.workers import Workers
from model.errors import EarmarkError
from tests.support.cluster import local_cluster


def run(workers, folder):
    def task(number):
        def work(sounds, report):
            (folder / str(number)).mkdir()
            return (sounds[number], (os.getpid(), threading.get_ident())), folder / str(number)

        return work

    steps = []
    tasks = {f"Fold {number}": task(number) for number in range(3)}
    results = workers.run(tasks, "abc", "Folds", lambda stage, done, total: steps.append(done))
    assert steps == [0, 1, 2, 3]
    assert [sound for sound, _ in results] == ["a", "b", "c"]
    assert not list(folder.iterdir())
    return {place for _, place in results}


def test_jobs_run_in_other_processes(tmp_path):
    assert os.getpid() not in {process for process, _ in run(Workers(jobs=2), tmp_path)}


def test_even_a_cluster_of_one_thread_does_the_work(tmp_path):
    with local_cluster(1) as local:
        places = run(Workers(cluster=local.scheduler_address), tmp_path)
    assert (os.getpid(), threading.get_ident()) not in places


def test_a_cluster_without_workers_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("host.training.workers._WAIT_FOR_WORKERS_S", 0.01)
    with local_cluster(0) as local, pytest.raises(EarmarkError, match="no workers"):
        run(Workers(cluster=local.scheduler_address), tmp_path)


def test_a_process_that_dies_is_reported():
    tasks = {title: lambda sounds, report: os._exit(1) for title in "ab"}
    with pytest.raises(EarmarkError, match="fewer --jobs"):
        Workers(jobs=2).run(tasks, [], "Folds", lambda *_: None)
