"""Large jobs of checking and evaluation, whose images are decoded in other processes."""

import os
import signal
import sys

import numpy as np
import psutil
import pytest

from imgcls import UserError
from imgcls.config import Preprocessing
from imgcls.data import mapping
from imgcls.data.checks import check
from imgcls.data.preprocessing import prepared_array
from imgcls.runtime import parallel, workers
from tests.helpers import class_folders, read
from tests.processes import started


def test_processes_give_what_threads_do_and_name_what_is_unreadable(tmp_path, monkeypatch):
    class_folders(tmp_path / "photos", count=30)
    (tmp_path / "photos/b/7.png").write_bytes(b"damaged")
    results, worker, started_workers = [], workers.worker, []
    monkeypatch.setattr(workers, "worker", lambda *each: started_workers.append(1) or worker(*each))
    monkeypatch.setattr(mapping, "cores", lambda: 2)
    for long_job in (10_000, 1):
        monkeypatch.setenv("IMGCLS_CACHE", str(tmp_path / f"cache{long_job}"))
        monkeypatch.setattr(mapping, "LONG_JOB", long_job)
        monkeypatch.setattr(mapping, "IMAGES_A_WORKER", 10)
        split = check(read(tmp_path / "photos"), True).splits["train"]
        results.append((split.facts, prepared_array(split, Preprocessing(image_size=5)), split.skipped))
        assert len(started_workers) == (4 if long_job == 1 else 0)
    np.testing.assert_equal(*results)
    assert "b/7.png" in results[1][2][0]
    with pytest.raises(UserError, match=r"b/7\.png"):
        check(read(tmp_path / "photos"), False)


def test_a_worker_passes_errors_on_and_outlasts_a_schedulers_signal():
    with workers.worker() as call:
        os.kill(number := call(os.getpid), signal.SIGTERM)
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            call(divmod, 1, 0)
        assert call(os.getpid) == number
        with pytest.raises(ChildProcessError, match="status 3"):
            call(os._exit, 3)


def test_a_worker_ends_quietly_with_a_parent_that_is_killed():
    script = "import os, imgcls.runtime.workers as w\nwith w.worker() as call: input(f'{call(os.getpid)}\\n')"
    with started([sys.executable, "-c", script], stdin=-1) as parent:
        assert psutil.Process(int(parent.stdout.readline())).ppid() == parent.pid
        parent.kill()
        assert parent.stderr.read() == ""  # which ends only once the worker has closed it too


def test_the_cores_are_those_of_the_allocation(monkeypatch):
    before = os.sched_getaffinity(0)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert parallel.cores.__wrapped__() == 1
    monkeypatch.delenv("SLURM_CPUS_PER_TASK")
    try:
        os.sched_setaffinity(0, {min(before)})
        assert parallel.cores.__wrapped__() == 1
    finally:
        os.sched_setaffinity(0, before)
