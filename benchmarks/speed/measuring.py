"""Run both sides in processes of their own, in turns, so that a machine's changing speed touches all alike."""

import dataclasses
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from imgcls.__main__ import HUGE_PAGES

# The peers get the huge pages that our command gives itself. JAX must leave them room on a GPU.
ENVIRONMENT = {"GLIBC_TUNABLES": HUGE_PAGES, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
Command = Sequence[object]


@dataclasses.dataclass
class Result:
    name: str
    values: list[float] = dataclasses.field(default_factory=list)  # one a round
    peak_bytes: int = 0  # on the accelerator, or else of the largest process
    scores: list[float] = dataclasses.field(default_factory=list)


def rates(workers: dict[str, Command], rounds: int, seconds: float) -> list[Result]:
    """Images a second, of commands that speak as `worker.serve` does. They warm up together."""
    results = [Result(name) for name in workers]
    with tempfile.TemporaryFile("w+") as log:
        processes = [_start(command, log, stdin=subprocess.PIPE) for command in workers.values()]
        try:
            for process in processes:
                print("0", file=process.stdin, flush=True)
            for process in processes:
                _answer(process, log)
            for _ in range(rounds):
                for process, result in zip(processes, results, strict=True):
                    time.sleep(0.5)  # for the last one's queues to fill, and its threads to rest
                    print(seconds, file=process.stdin, flush=True)
                    answer = _answer(process, log)
                    result.values.append(answer["rate"])
                    result.peak_bytes = answer["device_bytes"]
        except BaseException:
            for process in processes:
                process.kill()
            raise
        for process, result in zip(processes, results, strict=True):
            process.stdin.close()
            host_bytes = _finish(process, log)
            result.peak_bytes = result.peak_bytes or host_bytes
    return results


def time_command(result: Result, command: Command, environment: dict[str, str] | None = None) -> str:
    """Add the seconds of a whole command, which runs in a new folder, and return its output."""
    with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        process = _start(command, log, environment, cwd=folder)
        output = process.stdout.read()
        result.peak_bytes = max(result.peak_bytes, _finish(process, log))
        result.values.append(time.perf_counter() - began)
    return output


def script(name: str) -> Path:
    return Path(__file__).with_name(name).resolve()


def _start(command: Command, log: IO[str], environment: dict[str, str] | None = None, **options: Any) -> Any:
    options |= {"env": os.environ | ENVIRONMENT | (environment or {}), "stdout": subprocess.PIPE, "stderr": log}
    return subprocess.Popen(list(map(str, command)), text=True, **options)


def _answer(process: Any, log: IO[str]) -> dict[str, Any]:
    if not (line := process.stdout.readline()):
        _finish(process, log)
    return json.loads(line)


def _finish(process: Any, log: IO[str]) -> int:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        log.seek(0)
        raise ChildProcessError(f"{' '.join(process.args)} failed:\n{log.read()[-3000:]}")
    return usage.ru_maxrss * 1024
