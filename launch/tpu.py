"""Run imgcls on a Cloud TPU VM or pod slice. Only `create`, `delete` and `run --recreate` make or remove one.

python launch/tpu.py create NAME --zone ZONE --type v5litepod-16 --version v2-alpha-tpuv5-lite --spot
python launch/tpu.py run NAME --zone ZONE -- train CONFIG --data gs://bucket/data --workdir gs://bucket/run
python launch/tpu.py logs NAME --zone ZONE
python launch/tpu.py delete NAME --zone ZONE
"""

import argparse
import contextlib
import functools
import io
import os
import shlex
import subprocess
import sys
import tarfile
import tempfile
import time
import uuid
from pathlib import Path

from common import ABORTED, REQUEUE, TREE, call, parse, parser_for, run, setting

POLL_SECONDS = float(os.environ.get("IMGCLS_POLL_SECONDS", 60))
GONE = ("PREEMPTED", "TERMINATED")
# The machines' own Python is too old, so uv fetches one.
INSTALL = (
    "rm -rf imgcls-tree && mkdir imgcls-tree && tar -xzf imgcls-tree.tar.gz -C imgcls-tree"
    " && python3 -m pip install --user --quiet uv"
    " && python3 -m uv venv --quiet --allow-existing --python 3.12 imgcls-venv"
    " && python3 -m uv pip install --quiet --python imgcls-venv"
    " -c imgcls-tree/tested-versions.txt -e './imgcls-tree[tpu]'"
)
IDLE = "flock -n imgcls.lock true || { echo 'imgcls is still running on this worker.' >&2; exit 1; }"


def gcloud(options: argparse.Namespace, verb: str, *arguments: str) -> list[str]:
    project = [f"--project={options.project}"] if options.project else []
    return ["gcloud", "compute", "tpus", "tpu-vm", verb, *arguments, f"--zone={options.zone}", *project]


def ssh(options: argparse.Namespace, script: str, worker: str = "all") -> list[str]:
    return gcloud(options, "ssh", options.name, f"--worker={worker}", f"--command={script}")


def create(options: argparse.Namespace) -> None:
    kind = [f"--accelerator-type={options.type}", f"--version={options.version}", *["--spot"] * options.spot]
    run(gcloud(options, "create", options.name, *kind), options.dry_run)


def delete(options: argparse.Namespace) -> None:
    run(gcloud(options, "delete", options.name, "--quiet"), options.dry_run)


def logs(options: argparse.Namespace) -> None:
    run(ssh(options, "tail -n 100 -F imgcls.log", options.worker), options.dry_run)


@functools.cache
def packed_tree() -> bytes:
    """What git tracks, and new files that it does not ignore. Packed once, so a recreated TPU gets the same code."""
    listed = call(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=TREE, stdout=subprocess.PIPE
    )
    if listed.returncode:
        sys.exit(f"Error: {TREE} must be a git checkout, to tell its code from its data and runs.")
    with io.BytesIO() as buffer:
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for name in filter(lambda name: (TREE / name).is_file(), listed.stdout.split("\0")):
                archive.add(TREE / name, name)
        return buffer.getvalue()


def install(options: argparse.Namespace) -> None:
    run(ssh(options, IDLE), options.dry_run)
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "imgcls-tree.tar.gz")
        archive.write_bytes(packed_tree())
        run(gcloud(options, "scp", str(archive), f"{options.name}:{archive.name}", "--worker=all"), options.dry_run)
    run(ssh(options, INSTALL), options.dry_run)


def start(options: argparse.Namespace) -> str:
    """Start all workers, detached so that a lost connection does not stop them. Returns the file of their status."""
    status = f"imgcls-{uuid.uuid4().hex[:8]}.status"
    settings = ["IMGCLS_COORDINATOR=detect", "NO_GCE_CHECK=false", *map("=".join, options.env)]
    command = shlex.join(["env", *settings, "../imgcls-venv/bin/python", "-m", "imgcls", *options.command])
    script = f"cd imgcls-tree; {command}; echo $? > ../{status}"
    run(
        ssh(options, f"nohup flock imgcls.lock bash -c {shlex.quote(script)} >> imgcls.log 2>&1 < /dev/null &"),
        options.dry_run,
    )
    return status


def state(options: argparse.Namespace) -> str:
    """After a pause, in which a pre-emption has time to show."""
    time.sleep(POLL_SECONDS)
    answer = call(gcloud(options, "describe", options.name, "--format=value(state)"), capture_output=True)
    return "ABSENT" if "NOT_FOUND" in answer.stderr else answer.stdout.strip() or answer.stderr.strip()


def wait(options: argparse.Namespace, status_file: str) -> int:
    """The first worker's exit status. A reboot or the loss of the TPU counts as a request to start again."""
    ask = f"if flock -n imgcls.lock true; then cat {status_file} 2> /dev/null || echo {REQUEUE}; fi"
    while (now := state(options)) not in (*GONE, "ABSENT"):
        if now != "READY":
            print(f"Waiting: {now}", file=sys.stderr)
        elif (answer := call(ssh(options, ask, "0"), capture_output=True).stdout.strip()).isdecimal():
            return int(answer)
    return REQUEUE


def revive(options: argparse.Namespace) -> None:
    """Return with a TPU that is ready and installed. Spot capacity may take many tries."""
    replacing = False
    while (now := state(options)) != "READY" or replacing:
        if now == "ABSENT" and not replacing:
            sys.exit(f"{options.name} has been deleted.")
        if now in GONE and not options.recreate:
            sys.exit(f"{options.name} was pre-empted. Delete it, create it and run again, or use --recreate.")
        replacing |= now in GONE
        with contextlib.suppress(SystemExit):  # gcloud has said why, and the next round tries again
            if now in GONE:
                delete(options)
            if now in (*GONE, "ABSENT"):
                create(options)
            if now == "READY":
                install(options)
                return


def train(options: argparse.Namespace) -> None:
    install(options)
    status_file = start(options)
    if options.dry_run:
        return
    status = wait(options, status_file)
    for _ in range(options.restarts):
        if status not in (REQUEUE, ABORTED):
            break
        revive(options)
        with contextlib.suppress(SystemExit):  # it may be taken away again while it starts
            status = wait(options, start(options))
    print(f"Ended with status {status}. {options.name} costs money until it is deleted.", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    actions = {"create": create, "install": install, "run": train, "logs": logs, "delete": delete}
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("name")
    parser.add_argument("--zone", required=True)
    parser.add_argument("--project")
    parser.add_argument("--type", help="the accelerator type, such as v4-32")
    parser.add_argument("--version", help="the runtime version, such as tpu-ubuntu2204-base")
    parser.add_argument("--spot", action="store_true")
    parser.add_argument(
        "--recreate", action="store_true", help="after a pre-emption, delete it and make a spot one anew"
    )
    parser.add_argument("--restarts", type=int, default=100, help="how often to start again")
    parser.add_argument("--env", action="append", default=[], type=setting, metavar="NAME=VALUE")
    parser.add_argument("--worker", default="all", help="whose log to follow")
    options = parse(parser, needs_command=False)
    options.spot |= options.recreate
    if (options.action == "create" or options.recreate) and not (options.type and options.version):
        parser.error("making a TPU needs --type and --version")
    in_a_bucket = "--workdir gs://" in " ".join(options.command).replace("--workdir=", "--workdir ")
    if options.action == "run" and not in_a_bucket:
        parser.error("give `-- train CONFIG --workdir gs://…`: workers share no disk, and lose theirs when pre-empted")
    actions[options.action](options)


if __name__ == "__main__":
    main()
