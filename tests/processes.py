"""Real processes, for the tests that need them."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

TREE = Path(__file__).parents[1]
AWKWARD = ["a b", "it's", '"$HOME"', "$(true) `true` $$", "*;\\", "", "--", "two\nlines"]


def launcher(name, *arguments):
    return [sys.executable, TREE / f"launch/{name}.py", *map(str, arguments)]


def training(config, workdir, *arguments):
    """The arguments of `imgcls` for a config that is a dict of keys."""
    keys = [f"--config.{key}={value}" for key, value in config.items()]
    return ["train", "digits_linear", f"--workdir={workdir}", *keys, *map(str, arguments)]


@contextlib.contextmanager
def started(command, **options):
    """It and its children are gone when the block ends."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()


def finished(command, status=0, **options):
    with started(command, **options) as process:
        out, errors = process.communicate(timeout=180)
    assert process.returncode == status, errors
    return subprocess.CompletedProcess(command, status, out, errors)


def wait_for(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stand_ins(folder, **scripts):
    """An environment in which these Python scripts are programs."""
    folder.mkdir(exist_ok=True)
    for name, script in scripts.items():
        (folder / name).write_text(f"#!{sys.executable}\nimport json, os, subprocess, sys\n{script}")
        (folder / name).chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
