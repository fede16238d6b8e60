"""Run imgcls on a Cloud TPU VM or pod slice. Only `create`, `delete` and `run --recreate` make or remove one.

python launch/tpu.py create NAME --zone ZONE --type v5litepod-16 --version v2-alpha-tpuv5-lite --spot
python launch/tpu.py run NAME --zone ZONE -- train CONFIG --data gs://bucket/data --workdir gs://bucket/run
python launch/tpu.py logs NAME --zone ZONE
python launch/tpu.py delete NAME --zone ZONE

To reach several workers, gcloud needs its key in an SSH agent, or it may stall: ssh-add ~/.ssh/google_compute_engine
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

import gcloud
from common import ABORTED, MISTAKE, REQUEUE, TREE, add_parts, call, check, parse, parser_for, run, setting
from gcloud import COMING, GONE, create, delete, ssh

POLL_SECONDS = float(os.environ.get("IMGCLS_POLL_SECONDS", 60))
# A worker of a pod slice waits for the others, unless libtpu is told that its four chips are the whole slice.
ALONE = ["TPU_PROCESS_BOUNDS=1,1,1", "TPU_CHIPS_PER_PROCESS_BOUNDS=2,2,1", "TPU_VISIBLE_DEVICES=0,1,2,3"]
# The machines' own Python is too old, so uv fetches one.
INSTALL = (
    "rm -rf imgcls-tree && mkdir imgcls-tree && tar -xzf imgcls-tree.tar.gz -C imgcls-tree"
    " && python3 -m pip install --user --quiet uv"
    " && python3 -m uv venv --quiet --allow-existing --python 3.14 imgcls-venv"
    " && python3 -m uv pip install --quiet --python imgcls-venv"
    " -c imgcls-tree/tested-versions.txt -e './imgcls-tree[tpu]'"
)
IDLE = "flock -n imgcls.lock true || { echo 'imgcls is still running on this worker.' >&2; exit 1; }"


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


def check_as_on_a_worker(options: argparse.Namespace) -> None:
    """A worker has only the files that are packed."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-xzf", "-"], input=packed_tree(), cwd=folder, check=True)
        check(options, Path(folder))


def install(options: argparse.Namespace) -> None:
    run(ssh(options, IDLE), options.dry_run)
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "imgcls-tree.tar.gz")
        archive.write_bytes(packed_tree())
        copying = gcloud.command(options, "scp", str(archive), f"{options.name}:{archive.name}", "--worker=all")
        run(copying, options.dry_run)
    run(ssh(options, INSTALL), options.dry_run)


def roles(options: argparse.Namespace) -> dict[int | str, list[str]]:
    """The variables of all workers, or of each one that takes a part of a sweep."""
    if not options.parts:
        return {"all": ["IMGCLS_COORDINATOR=detect"]}
    workers = options.parts if options.dry_run else gcloud.worker_count(options)
    if options.parts > workers:
        print(f"Error: each of a sweep's --parts needs a worker, and {options.name} has {workers}.", file=sys.stderr)
        sys.exit(MISTAKE)
    shared = [f"IMGCLS_PARTS={options.parts}", *(ALONE if workers > 1 else [])]
    return {part: [f"IMGCLS_PART={part}", *shared] for part in range(options.parts)}


def start(options: argparse.Namespace, workers: dict[int | str, list[str]]) -> str:
    """Start the workers, detached so that a lost connection does not stop them. Returns the file of their status."""
    status = f"imgcls-{uuid.uuid4().hex[:8]}.status"
    for worker, role in workers.items():
        settings = [*role, "IMGCLS_ACCELERATOR=tpu", "NO_GCE_CHECK=false", *map("=".join, options.env)]
        command = shlex.join(["env", *settings, "../imgcls-venv/bin/python", "-m", "imgcls", *options.command])
        script = shlex.quote(f"cd imgcls-tree; {command}; echo $? > ../{status}")
        detached = f"nohup flock imgcls.lock bash -c {script} >> imgcls.log 2>&1 < /dev/null &"
        run(ssh(options, detached, worker), options.dry_run)
    return status


def state(options: argparse.Namespace) -> str:
    """After a pause, in which a pre-emption has time to show."""
    time.sleep(POLL_SECONDS)
    return gcloud.state(options)


def wait(options: argparse.Namespace, status_file: str) -> int:
    """The first worker's exit status, or the worst of a sweep's. A reboot or a lost TPU asks to start again."""
    ask = f"if flock -n imgcls.lock true; then cat {status_file} 2> /dev/null || echo {REQUEUE}; fi"
    running, statuses = list(range(options.parts or 1)), []
    while running:
        if (now := state(options)) in (*GONE, "ABSENT"):
            return REQUEUE
        if now != "READY":
            print(f"Waiting: {now}", file=sys.stderr)
            continue
        while (
            running and (answer := call(ssh(options, ask, running[0]), capture_output=True).stdout.strip()).isdecimal()
        ):
            statuses.append(int(answer))
            del running[0]
    return max(statuses, key=lambda status: (status not in (0, REQUEUE, ABORTED), status))


def revive(options: argparse.Namespace) -> None:
    """Return with a TPU that is ready and installed. Spot capacity may take many tries."""
    replacing = False
    while (now := state(options)) != "READY" or replacing:
        if now == "ABSENT" and not replacing:
            sys.exit(f"{options.name} has been deleted.")
        if now in GONE and not options.recreate:
            sys.exit(f"{options.name} is {now}. Delete it, create it and run again, or use --recreate.")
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
    while not options.dry_run and (now := gcloud.state(options)) in COMING:
        print(f"Waiting: {now}", file=sys.stderr)
        time.sleep(POLL_SECONDS)
    if not options.dry_run and now in GONE:
        revive(options)
    else:
        install(options)
    workers = roles(options)
    status_file = start(options, workers)
    if options.dry_run:
        return
    status = wait(options, status_file)
    for _ in range(options.restarts):
        if status not in (REQUEUE, ABORTED):
            break
        revive(options)
        with contextlib.suppress(SystemExit):  # it may be taken away again while it starts
            status = wait(options, start(options, workers))
    print(f"Ended with status {status}. {options.name} costs money until it is deleted.", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    actions = {"create": create, "install": install, "run": train, "logs": logs, "delete": delete}
    parser = parser_for(__doc__)
    parser.add_argument("action", choices=actions)
    gcloud.add_options(parser)
    parser.add_argument("--recreate", action="store_true", help="after a pre-emption, delete it and make it anew")
    parser.add_argument("--restarts", type=int, default=100, help="how often to start again")
    parser.add_argument("--env", action="append", default=[], type=setting, metavar="NAME=VALUE")
    parser.add_argument("--worker", default="all", help="whose log to follow")
    add_parts(parser, "workers, each with its own chips")
    options = parse(parser, needs_command=False)
    options.spot |= options.recreate and not options.reserved
    if (options.action == "create" or options.recreate) and not (options.type and options.version):
        parser.error("making a TPU needs --type and --version")
    in_a_bucket = "--workdir gs://" in " ".join(options.command).replace("--workdir=", "--workdir ")
    if options.action == "run" and not in_a_bucket:
        parser.error("give `-- train CONFIG --workdir gs://…`: workers share no disk, and lose theirs when pre-empted")
    if options.command:
        check_as_on_a_worker(options)
    actions[options.action](options)


if __name__ == "__main__":
    main()
