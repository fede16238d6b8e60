"""Kill training at random moments, start it again, and count the runs that end unlike an unbroken one.

Each start is killed once, by SIGKILL or SIGTERM to one of its processes. Most kills fall among the steps,
evaluations and saves, and a fifth fall anywhere in the start before them.
"""

import argparse
import collections
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

import imgcls
from imgcls.inference.variables import weights_digest

LAUNCHER = Path(__file__).parents[1] / "launch/local.py"
KEYS = {
    "train.steps": 600,
    "model.widths": "8,16",
    "model.dropout": 0.1,
    "augment.pad": 1,
    "augment.mixup": 0.2,
    "train.average_decay": 0.9,
    "data.validation": 0.1,
    "eval.every_steps": 35,
    "checkpoint.every_steps": 20,
    "log.every_steps": 3,
}
STEPS_BETWEEN_KILLS = 90  # at most


def start(workdir: Path, processes: int) -> psutil.Popen:
    launcher = ["-m", "imgcls"] if processes == 1 else [str(LAUNCHER), f"-n{processes}", "--no-check", "--"]
    keys = [f"--config.{key}={value}" for key, value in KEYS.items()]
    with workdir.with_suffix(".log").open("a") as log:
        command = [sys.executable, *launcher, "train", "digits_cnn", f"--workdir={workdir}", *keys]
        return psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)


def lines(workdir: Path) -> list[dict]:
    text = (workdir / "metrics.jsonl").read_text() if (workdir / "metrics.jsonl").exists() else ""
    return [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]


def outcome(workdir: Path) -> tuple:
    """The weights that it serves, the checksums of its whole last state, its curves, and its scores."""
    last = json.loads((workdir / f"checkpoints/{KEYS['train.steps']}/progress/metadata").read_text())
    curves = [line | {"images_per_second": None} for line in lines(workdir)]
    summary = json.loads((workdir / "summary.json").read_text()) | {"seconds": None}
    return weights_digest(imgcls.load(workdir).variables), last["checksums"], curves, summary


def kill_once(workdir: Path, processes: int, startup: float, draw: random.Random) -> str | None:
    """How it was killed, or None if it finished first."""
    logged = lines(workdir)
    target = (logged[-1]["step"] if logged else 0) + draw.randint(1, STEPS_BETWEEN_KILLS)
    early = draw.random() < 0.2
    deadline, running = time.monotonic() + (draw.uniform(0.3, startup) if early else 600), start(workdir, processes)
    while (
        running.poll() is None
        and time.monotonic() < deadline
        and not any(each["step"] >= target for each in lines(workdir))
    ):
        time.sleep(0.01)
    time.sleep(draw.uniform(0, 0.1))
    number = draw.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
    if running.poll() is None:
        os.kill(draw.choice(running.children() or [running]).pid, number)
    status = running.wait(timeout=120)
    if status in (1, 2):
        sys.exit(f"A start failed by itself. See {workdir.with_suffix('.log')}")
    return f"{number.name} {'at the start' if early else 'in training'}" if status else None


def soak(folder: Path, processes: int, kills: int, draw: random.Random) -> int:
    began, unbroken = time.monotonic(), start(folder / f"unbroken{processes}", processes)
    while not lines(folder / f"unbroken{processes}") and unbroken.poll() is None:
        time.sleep(0.05)
    startup = time.monotonic() - began
    unbroken.wait()
    expected, done, same = outcome(folder / f"unbroken{processes}"), collections.Counter[str](), []
    while done.total() < kills:
        workdir = folder / f"broken{processes}_{len(same)}"
        while done.total() < kills and (how := kill_once(workdir, processes, startup, draw)):
            done[how] += 1
        same.append(start(workdir, processes).wait() == 0 and outcome(workdir) == expected)
    print(f"{processes} processes: {same.count(False)} of {len(same)} runs differ, after {dict(done)}", flush=True)
    return same.count(False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one, for the runs")
    parser.add_argument("--kills", type=int, default=100, help="shared among the numbers of processes")
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.folder.mkdir(parents=True)
    each, generator = options.kills // len(options.processes), random.Random(options.seed)
    sys.exit(sum(soak(options.folder, count, each, generator) for count in options.processes) > 0)
