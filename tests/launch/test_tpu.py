import json
import shutil
import sys

import pytest

import imgcls
from tests.processes import AWKWARD, TREE, finished, launcher, stand_ins

pytestmark = pytest.mark.slow

# Each verb's flags are among those of Google Cloud CLI 528. Commands for a worker really run, in a home of its own.
GCLOUD = """
import pathlib, shutil
MAKING = "accelerator-type spot reserved service-account network subnetwork internal-ips tags"
NODE = {"create": f"{MAKING} version", "delete": "quiet", "describe": "format"}
NODE |= {"scp": "worker internal-ip", "ssh": "worker command internal-ip"}
QUEUED = {"create": f"{MAKING} runtime-version node-id", "delete": "quiet force", "describe": "format"}
assert sys.argv[1:3] == ["compute", "tpus"]
group, verb, root = sys.argv[3], sys.argv[4], pathlib.Path(os.environ["CLOUD"])
flags = dict(each[2:].partition("=")[::2] for each in sys.argv[5:] if each.startswith("--"))
known = {"tpu-vm": NODE, "queued-resources": QUEUED}[group][verb].split()
assert {"zone"} <= flags.keys() <= {"zone", "project", *known}
with open(root / "calls", "a") as calls:
    print(json.dumps([group, verb, flags]), file=calls)
taken, absent, full, queued = (root / name for name in ("taken", "absent", "full", "queued"))
homes = sorted(root.glob("worker" + flags.get("worker", "all").replace("all", "*")))
if verb == "describe" and group == "queued-resources" and not absent.exists():
    print("SUSPENDED" if taken.exists() else "WAITING_FOR_RESOURCES" if queued.exists() else "ACTIVE")
    queued.unlink(missing_ok=True)
elif verb != "create" and (absent.exists() or queued.exists()):
    sys.exit("NOT_FOUND")
elif verb == "describe" and flags["format"] == "json":
    print(json.dumps({"networkEndpoints": [{} for _ in homes]}))
elif verb == "describe":
    print("PREEMPTED" if taken.exists() else "READY")
elif verb == "delete" and taken.exists():
    taken.rename(absent)
elif verb == "create" and group == "queued-resources":
    absent.unlink(missing_ok=True), queued.touch()
elif verb == "create":
    sys.exit(full.unlink() or "no capacity" if full.exists() else absent.unlink(missing_ok=True))
elif verb == "scp":
    [shutil.copy(sys.argv[5], home / sys.argv[6].partition(":")[2]) for home in homes]
elif verb == "ssh":
    sys.exit(max(subprocess.call(["bash", "-c", flags["command"]], cwd=home) for home in homes))
"""
# The installer, and the Python that it makes. That one runs a sweep on the CPU, or stops once and then ends.
PYTHON = """
if sys.argv[0].endswith("python3"):
    os.makedirs("imgcls-venv/bin", exist_ok=True)
    subprocess.run(["cp", sys.argv[0], "imgcls-venv/bin/python"])
else:
    first = not os.path.exists("../ran")
    told = {name: value for name, value in os.environ.items() if name.startswith(("IMGCLS_", "TPU_"))}
    json.dump([sys.argv[1:], told, sorted(os.listdir())], open("../ran", "w"))
    if "sweep" in sys.argv:
        del os.environ["IMGCLS_ACCELERATOR"]
        arguments = [each.replace("gs://bucket", os.environ["CLOUD"]) for each in sys.argv[1:]]
        os.execve(sys.executable, [sys.executable, *arguments], os.environ | {"NO_GCE_CHECK": "true"})
    sys.exit(75 if first else 0)
"""
COMMAND = ["--no-check", "--", "train", "--workdir", "gs://bucket/run", *AWKWARD]
KIND = ["--type=v4-16", "--version=tpu-ubuntu2204-base"]


@pytest.fixture
def tpu(tmp_path):
    tree = shutil.copytree(TREE / "launch", tmp_path / "tree/launch").parent
    for name in ("imgcls", "configs"):
        shutil.copytree(TREE / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(TREE / "configs/digits_cnn.py", tree / "private.py")
    (tree / ".gitignore").write_text("private*\n__pycache__\n")
    for name in ("uncommitted.py", "private"):
        (tree / name).touch()
    finished(["git", "init", "-q", tree])
    (tmp_path / "worker0").mkdir()
    (tmp_path / "calls").touch()
    environment = stand_ins(tmp_path / "bin", gcloud=GCLOUD, python3=PYTHON)
    environment |= {"CLOUD": str(tmp_path), "IMGCLS_POLL_SECONDS": "0.1"}

    def call(action, *arguments, status=0):
        command = [sys.executable, tree / "launch/tpu.py", action, "pod", "--zone=z", *arguments]
        finished(command, status, env=environment)
        return [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]

    return call


def costly(calls):
    return [verb for _, verb, _ in calls if verb in ("create", "delete")]


def test_it_runs_the_working_tree_with_the_arguments_intact_and_again_after_a_stop(tpu, tmp_path):
    assert costly(tpu("run", "--internal-ips", *COMMAND)) == []
    arguments, told, files = json.loads((tmp_path / "worker0/ran").read_text())
    assert arguments == ["-m", "imgcls", *COMMAND[2:]]
    assert (told["IMGCLS_COORDINATOR"], told["IMGCLS_ACCELERATOR"]) == ("detect", "tpu")
    assert files == [".gitignore", "configs", "imgcls", "launch", "uncommitted.py"]
    assert sorted(path.read_text() for path in (tmp_path / "worker0").glob("*.status")) == ["0\n", "75\n"]


def test_a_pre_empted_tpu_is_made_anew_only_if_asked(tpu, tmp_path):
    (tmp_path / "taken").touch()
    assert costly(tpu("run", *COMMAND, status=1)) == []
    (tmp_path / "full").touch()
    assert costly(tpu("run", "--recreate", *KIND, *COMMAND)) == ["delete", "create", "create"]


def test_a_queued_resource_is_waited_for_and_queued_again(tpu, tmp_path):
    tpu("create", "--queued", *KIND)
    assert costly(tpu("run", "--queued", *COMMAND)) == ["create"]
    (tmp_path / "taken").touch()
    calls = tpu("run", "--queued", "--recreate", "--reserved", *KIND, *COMMAND)
    _, deleted, created = (each for each in calls if costly([each]))
    assert deleted == ["queued-resources", "delete", {"quiet": "", "force": "", "zone": "z"}]
    wanted = {"accelerator-type": "v4-16", "runtime-version": "tpu-ubuntu2204-base", "node-id": "pod", "reserved": ""}
    assert created == ["queued-resources", "create", wanted | {"zone": "z"}]


def test_each_worker_runs_its_part_of_a_sweep_alone(tpu, tmp_path):
    sweep = ["--", "sweep", "knn", "--data=digits", "--workdir=gs://bucket/sweep", "--grid=model.k=1,3,99"]
    tpu("run", "--parts=2", *sweep, status=2)
    assert not (tmp_path / "worker0/ran").exists()
    (tmp_path / "worker1").mkdir()
    tpu("run", "--parts=2", *sweep)
    assert [(tmp_path / f"worker{part}/imgcls.log").read_text().count("Trial ") for part in range(2)] == [2, 1]
    assert sum(row["test"] is not None for row in imgcls.compare(tmp_path / "sweep")) == 1
    _, told, _ = json.loads((tmp_path / "worker1/ran").read_text())
    assert (told["TPU_PROCESS_BOUNDS"], told["IMGCLS_ACCELERATOR"]) == ("1,1,1", "tpu")


def test_create_and_delete(tpu):
    own = {"project": "p", "service-account": "a@b", "network": "n", "subnetwork": "s"}
    given = [f"--{name}={value}" for name, value in own.items()]
    tpu("create", "--spot", "--internal-ips", "--gcloud=--tags=t", *given, *KIND)
    wanted = {"accelerator-type": "v4-16", "version": "tpu-ubuntu2204-base", "spot": "", "zone": "z"}
    wanted |= own | {"internal-ips": "", "tags": "t"}
    assert tpu("delete") == [["tpu-vm", "create", wanted], ["tpu-vm", "delete", {"quiet": "", "zone": "z"}]]


def test_a_dry_run_and_a_mistake_call_nothing(tpu):
    for action in ("create", "logs", "delete", "run"):
        tpu(action, "--dry-run", *KIND, *COMMAND)
    tpu("run", "--", "train", "private.py", "--workdir=gs://bucket/run", status=2)  # which git ignores
    assert tpu("run", "--", "train", "--data", "gs://bucket/data", "--workdir=runs/a", status=2) == []
    assert "tail" in finished(launcher("tpu", "logs", "pod", "--zone=z", "--dry-run")).stdout
