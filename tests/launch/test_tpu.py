import json
import shutil
import sys

import pytest

from tests.processes import AWKWARD, TREE, finished, launcher, stand_ins

# Each verb's flags are among those of Google Cloud CLI 588. Commands for the worker really run, in a home of its own.
GCLOUD = """
import pathlib, shutil
FLAGS = {"create": "accelerator-type version spot", "delete": "quiet", "describe": "format"}
FLAGS |= {"scp": "worker", "ssh": "worker command"}
assert sys.argv[1:4] == ["compute", "tpus", "tpu-vm"]
verb, home = sys.argv[4], pathlib.Path(os.environ["WORKER"])
flags = dict(each[2:].partition("=")[::2] for each in sys.argv[5:] if each.startswith("--"))
assert {"zone"} <= flags.keys() <= {"zone", "project", *FLAGS[verb].split()}
with open(home.with_name("calls"), "a") as calls:
    print(json.dumps([verb, flags]), file=calls)
taken, absent, full = (home.with_name(name) for name in ("taken", "absent", "full"))
if verb == "describe":
    sys.exit("NOT_FOUND" if absent.exists() else print("PREEMPTED" if taken.exists() else "READY"))
elif verb == "delete" and taken.exists():
    taken.rename(absent)
elif verb == "create":
    sys.exit(full.unlink() or "no capacity" if full.exists() else absent.unlink(missing_ok=True))
elif verb == "scp":
    shutil.copy(sys.argv[5], home / sys.argv[6].partition(":")[2])
elif verb == "ssh":
    sys.exit(subprocess.call(["bash", "-c", flags["command"]], cwd=home))
"""
# The installer, and the Python that it makes. That one is told to stop on its first run.
PYTHON = """
if sys.argv[0].endswith("python3"):
    os.makedirs("imgcls-venv/bin", exist_ok=True)
    subprocess.run(["cp", sys.argv[0], "imgcls-venv/bin/python"])
else:
    first = not os.path.exists("../ran")
    json.dump([sys.argv[1:], os.environ["IMGCLS_COORDINATOR"], sorted(os.listdir())], open("../ran", "w"))
    sys.exit(75 if first else 0)
"""
COMMAND = ["train", "--workdir", "gs://bucket/run", *AWKWARD]
KIND = ["--type=v4-16", "--version=tpu-ubuntu2204-base"]


@pytest.fixture
def tpu(tmp_path):
    tree = shutil.copytree(TREE / "launch", tmp_path / "tree/launch").parent
    (tree / ".gitignore").write_text("private\n")
    for name in ("uncommitted.py", "private"):
        (tree / name).touch()
    finished(["git", "init", "-q", tree])
    (tmp_path / "worker").mkdir()
    (tmp_path / "calls").touch()
    environment = stand_ins(tmp_path / "bin", gcloud=GCLOUD, python3=PYTHON)
    environment |= {"WORKER": str(tmp_path / "worker"), "IMGCLS_POLL_SECONDS": "0.1"}

    def call(action, *arguments, status=0):
        command = [sys.executable, tree / "launch/tpu.py", action, "pod", "--zone=z", *arguments]
        finished(command, status, env=environment)
        return [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]

    return call


def costly(calls):
    return [verb for verb, _ in calls if verb in ("create", "delete")]


def test_it_runs_the_working_tree_with_the_arguments_intact_and_again_after_a_stop(tpu, tmp_path):
    assert costly(tpu("run", "--", *COMMAND)) == []
    arguments, coordinator, files = json.loads((tmp_path / "worker/ran").read_text())
    assert (arguments, coordinator, files) == (
        ["-m", "imgcls", *COMMAND],
        "detect",
        [".gitignore", "launch", "uncommitted.py"],
    )
    assert sorted(path.read_text() for path in (tmp_path / "worker").glob("*.status")) == ["0\n", "75\n"]


def test_a_pre_empted_tpu_is_made_anew_only_if_asked(tpu, tmp_path):
    (tmp_path / "taken").touch()
    assert costly(tpu("run", "--", *COMMAND, status=1)) == []
    (tmp_path / "full").touch()
    assert costly(tpu("run", "--recreate", *KIND, "--", *COMMAND)) == ["delete", "create", "create"]


def test_create_and_delete(tpu):
    tpu("create", "--spot", "--project=p", *KIND)
    wanted = {"accelerator-type": "v4-16", "version": "tpu-ubuntu2204-base", "spot": "", "zone": "z", "project": "p"}
    assert tpu("delete") == [["create", wanted], ["delete", {"quiet": "", "zone": "z"}]]


def test_a_dry_run_and_a_mistake_call_nothing(tpu):
    for action in ("create", "logs", "delete", "run"):
        tpu(action, "--dry-run", *KIND, "--", *COMMAND)
    assert tpu("run", "--", "train", "--data", "gs://bucket/data", "--workdir=runs/a", status=2) == []
    assert "tail" in finished(launcher("tpu", "logs", "pod", "--zone=z", "--dry-run")).stdout
