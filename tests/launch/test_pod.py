"""The first process of a Kubernetes pod, with real processes on loopback in place of pods."""

import os
import runpy
import socket
import time

import pytest

from tests.processes import TREE, finished, launcher, started, training, wait_for

pytestmark = pytest.mark.slow

# It stands where `python -m imgcls` would, and ends in the next of the ways that its arguments list.
ENDINGS = """
import os, signal, sys
with open("starts", "a") as starts:
    status = int(sys.argv[1 + starts.tell()])
    starts.write(".")
os.kill(os.getpid(), -status) if status < 0 else sys.exit(status)
"""


def test_when_one_pod_is_taken_away_the_other_stays_and_resumes_with_its_replacement(tmp_path):
    config = {"train.steps": 400, "train.batch_size": 16, "log.every_steps": 5, "checkpoint.every_steps": 1000}
    command = launcher("pod", "--restarts=1", "--peer=127.0.0.1", "--", *training(config, tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = {"IMGCLS_COORDINATOR": f"127.0.0.1:{free.getsockname()[1]}", "IMGCLS_PROCESSES": "2"}
    shared = os.environ | shared | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1", "PYTHONPATH": str(TREE)}
    first, second = (shared | {"IMGCLS_PROCESS": number} for number in "01")
    metrics = tmp_path / "metrics.jsonl"
    with started(command, env=first) as staying, started(command, env=second) as evicted:
        wait_for(lambda: metrics.exists() and '"step": 20,' in metrics.read_text(), staying)
        evicted.terminate()
        evicted.communicate(timeout=180)
        finished(command, env=second)
        _, errors = staying.communicate(timeout=180)
    assert (staying.returncode, evicted.returncode) == (0, 75), errors
    saved = errors.partition("Stopped, and saved step ")[2].partition(".")[0]
    assert f"Resuming from step {saved}." in errors


@pytest.mark.parametrize(
    ("endings", "status"), [([75, 75, -6, 75, 0], 0), ([-6, 75, -6], 134), ([2], 2), ([75, 1], 1), ([-9], 137)]
)
def test_stops_are_free_aborts_are_counted_and_all_else_ends_the_pod(tmp_path, endings, status):
    (tmp_path / "imgcls").mkdir()
    (tmp_path / "imgcls/__init__.py").touch()
    (tmp_path / "imgcls/__main__.py").write_text(ENDINGS)
    finished(launcher("pod", "--restarts=1", "--", *endings), status, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert len((tmp_path / "starts").read_text()) == len(endings)


def test_aborts_after_long_work_do_not_add_up(monkeypatch):
    monkeypatch.syspath_prepend(TREE / "launch")
    monkeypatch.setattr("sys.argv", ["pod.py", "--restarts=1", "--", "train"])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    main, endings = runpy.run_path(str(TREE / "launch/pod.py"))["main"], [0, 134, 134, 134]
    main.__globals__.update(run_once=lambda _: endings.pop(), HEALTHY_SECONDS=0)
    assert main() == 0


def test_it_waits_until_every_peer_has_an_address(monkeypatch):
    asked = []

    def look_up(name, _):
        asked.append(name)
        if name == "late" and asked.count(name) < 3:
            raise socket.gaierror

    monkeypatch.syspath_prepend(TREE / "launch")
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    runpy.run_path(str(TREE / "launch/pod.py"))["wait_for"](["early", "late", "last"])
    assert asked == ["early", "late", "late", "late", "last"]
