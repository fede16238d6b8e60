import json
import os
import shlex
import shutil
import sys

import pytest

import imgcls
from tests.helpers import assert_same_run
from tests.processes import AWKWARD, TREE, finished, launcher, stand_ins, training

# It stands where `python -m imgcls` would, and reports what JAX is told.
SPY = """
import json, sys, jax
sys.path.remove({spy!r}); del sys.modules["imgcls"]; sys.path.append({tree!r})
from imgcls.runtime import cluster
jax.distributed.initialize = lambda **options: sys.exit(print(json.dumps([sys.argv[1:], options])) or 75)
cluster.join()
"""
SCONTROL = """
answers = {"hostnames": "n1\\nn2", "node": f" NodeAddr={sys.argv[-1]}.example Version=22"}
print(answers.get(sys.argv[2], " ".join(sys.argv[1:])))
"""


@pytest.mark.parametrize("tasks", [{"SLURM_NTASKS": "2"}, {"SLURM_NTASKS": "8", "CUDA_VISIBLE_DEVICES": "0"}])
def test_a_task_gets_its_arguments_and_is_not_held_to_one_gpu(tmp_path, tasks):
    """With a task a node, and with --gpus-per-task=1. JAX's own detection would pick the GPU by SLURM_LOCALID."""
    tree = shutil.copytree(TREE / "launch", tmp_path / "my $tree's/launch").parent
    (tree / "imgcls").mkdir()
    (tree / "imgcls/__main__.py").write_text(SPY.format(spy=str(tree), tree=str(TREE)))
    (tree / "imgcls/__init__.py").touch()
    environment = stand_ins(
        tmp_path / "bin",
        sbatch="subprocess.run(['bash', '-c', sys.stdin.read()])",
        srun="os.execvp('bash', sys.argv[sys.argv.index('bash'):])",
        scontrol=SCONTROL,
    )
    environment |= tasks | {"SLURM_JOB_ID": "7", "SLURM_PROCID": "1", "SLURM_LOCALID": "1", "SLURM_JOB_NODELIST": "n"}
    command = [sys.executable, tree / "launch/slurm.py", "--time=5", "--no-check", "--", *AWKWARD]
    told, requeued = finished(command, env=environment).stdout.splitlines()
    arguments, options = json.loads(told)
    assert (arguments, requeued) == (AWKWARD, "requeue 7")
    assert "local_device_ids" not in options
    assert (options["cluster_detection_method"], options["coordinator_address"]) == ("deactivate", "n1.example:20007")
    assert (options["process_id"], options["num_processes"]) == (1, int(tasks["SLURM_NTASKS"]))


def test_a_dry_run_submits_nothing():
    command = launcher("slurm", "--dry-run", "--time=5", "--gpus-per-node=8", "--", *training({}, "run"))
    shown = finished(command, env={}).stdout
    assert all(part in shown for part in ("--ntasks-per-node=1", "--gpus-per-node=8", "--signal=TERM@120", "srun"))


needs_slurm = pytest.mark.skipif(
    not os.environ.get("IMGCLS_TEST_SLURM"), reason="needs root, Slurm and IMGCLS_TEST_SLURM=1"
)
# It stands where `python -m imgcls` would, and notes what Slurm has given to its own step.
ALLOCATION = """
import json, os, re, subprocess, sys
step = f"{os.environ['SLURM_JOB_ID']}.{os.environ['SLURM_STEP_ID']}"
shown = subprocess.check_output(["scontrol", "show", "step", step], text=True)
held = dict(each.split("=") for each in re.search(r"TRES=(\\S+)", shown)[1].split(","))
seen = [os.environ.get(name) for name in ("SLURM_CPUS_PER_TASK", "CUDA_VISIBLE_DEVICES", "IMGCLS_ACCELERATOR")]
json.dump([int(held["cpu"]), held["mem"], *seen], open(sys.argv[-1], "w"))
"""
GPU = "--sbatch=--partition=gpu"
SHARE = [GPU, "--parts=1", "--gpus-per-node=2"]
ALLOCATIONS = {
    "whole": ([GPU, "--gpus-per-node=2"], [16, "64G", None, "0,1", "gpu"]),
    "unasked": ([GPU], [16, "64G", None, "0,1", "gpu"]),
    "one": ([GPU, "--sbatch=--gres=gpu:1"], [16, "64G", None, "0", "gpu"]),
    "plain": ([], [1, "1000M", None, None, None]),
    "share": (SHARE, [8, "32G", "8", "0,1", "gpu"]),
    "own": ([*SHARE, "--sbatch=-c6", "--sbatch=--mem-per-cpu=1G"], [6, "6G", "6", "0,1", "gpu"]),
}
DRAIN = "while squeue -h | grep -q .; do sleep 0.5; done"


@needs_slurm
def test_a_task_holds_its_cores_memory_and_gpus_on_a_real_slurm(tmp_path, tmp_path_factory):
    """It is submitted as from within a job of one core, whose variables must not reach it."""
    shutil.copytree(TREE / "launch", tmp_path / "launch")
    (tmp_path / "imgcls").mkdir()
    (tmp_path / "imgcls/__main__.py").write_text(ALLOCATION)
    (tmp_path / "imgcls/__init__.py").touch()
    submit = [sys.executable, "launch/slurm.py", "--time=10", "--no-check"]
    lines = [
        shlex.join([*submit, *options, "--", "sweep" if "--parts=1" in options else "train", name])
        for name, (options, _) in ALLOCATIONS.items()
    ]
    outer = {"SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_CPU": "100", "SLURM_JOB_GPUS": "0"}
    cluster = ["bash", TREE / "tests/launch/slurm_cluster.sh", tmp_path_factory.mktemp("slurm")]
    finished([*cluster, "bash", "-ec", "\n".join([*lines, DRAIN])], cwd=tmp_path, env=os.environ | outer)
    found = {name: json.loads((tmp_path / name).read_text()) for name in ALLOCATIONS if (tmp_path / name).exists()}
    logs = [log.read_text() for log in tmp_path.glob("slurm-*.out")]
    assert found == {name: expected for name, (_, expected) in ALLOCATIONS.items()}, logs


SUPERVISE = """
"$@"
until grep -qs '"step": 60,' ./*/metrics.jsonl; do squeue -h | grep -q . || exit; sleep 0.05; done
scancel --signal=TERM 1 # as Slurm does before the time limit
until [[ $(scontrol show job 1) == *Restarts=1* ]]; do squeue -h | grep -q . || exit; sleep 0.2; done
while squeue -h | grep -q .; do sleep 0.5; done
scontrol show job 1
"""


@needs_slurm
def test_a_job_on_a_real_slurm_is_requeued_and_finishes(tmp_path, tmp_path_factory):
    config = {"train.steps": 800, "train.batch_size": 16, "log.every_steps": 5, "optim.name": "sgd"}
    workdir = tmp_path / """a "b" $HOME's"""
    submit = launcher("slurm", "--nodes=2", "--time=10", "--", *training(config, workdir))
    cluster = ["bash", TREE / "tests/launch/slurm_cluster.sh", tmp_path_factory.mktemp("slurm")]
    done = finished([*cluster, "bash", "-c", SUPERVISE, "supervise", *submit], cwd=tmp_path)
    log = (tmp_path / "slurm-1.out").read_text()
    assert "JobState=COMPLETED" in done.stdout, log
    assert all(part in log for part in ("in 2 processes", "Stopped, and saved step", "Resuming from step")), log
    imgcls.train("digits_linear", tmp_path / "alone", None, config)
    assert_same_run(workdir, tmp_path / "alone", 1e-4)


@needs_slurm
def test_a_sweep_runs_as_an_array_on_a_real_slurm(tmp_path, tmp_path_factory):
    sweep = ["sweep", "knn", "--data=digits", "--workdir=sweep", "--grid=model.k=1,3,99"]
    cluster = ["bash", TREE / "tests/launch/slurm_cluster.sh", tmp_path_factory.mktemp("slurm")]
    waiting = ["bash", "-c", f'"$@"; {DRAIN}', "wait"]
    finished([*cluster, *waiting, *launcher("slurm", "--parts=2", "--time=10", "--", *sweep)], cwd=tmp_path)
    logs = [(tmp_path / f"slurm-1_{part}.out").read_text() for part in range(2)]
    assert [log.count("Trial ") for log in logs] == [2, 1], logs
    assert sum(row["test"] is not None for row in imgcls.compare(tmp_path / "sweep")) == 1
