"""Two real processes of two devices each, on loopback, against one process of one device."""

import contextlib
import json
import os
import signal
import socket
import sys
import time

import numpy as np
import psutil
import pytest

import imgcls
from imgcls.runtime import cluster
from tests.helpers import TINY, assert_same_run, checkpoint_steps, class_folders, logged, noise, write_images
from tests.launch.worker import run_case
from tests.processes import TREE, finished, launcher, started, training, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")]

SGD = TINY | {"optim.name": "sgd", "optim.learning_rate": 0.05, "augment.group_size": 2, "log.every_steps": 1}
CNN = SGD | {"model.name": "cnn", "model.widths": 4, "model.dropout": 0.3, "augment.mixup": 1.0}
CROPPED = {"augment.crop_area": (0.3, 1)}
SHARDED = {"train.strategy": "sharded", "model.hidden_width": 64, "eval.batch_size": 4}
SHARDED |= {"data.exclude": ""}  # or each process looks for masks among the same few images


@contextlib.contextmanager
def two_processes(command, second=None):
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = {"IMGCLS_COORDINATOR": f"127.0.0.1:{free.getsockname()[1]}", "IMGCLS_PROCESSES": "2"}
    shared = os.environ | shared | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2", "PYTHONPATH": str(TREE)}
    with (
        started([sys.executable, *command], env=shared | {"IMGCLS_PROCESS": "0"}) as first,
        started([sys.executable, *(second or command)], env=shared | {"IMGCLS_PROCESS": "1"}) as other,
    ):
        yield first, other


def ends(processes, seconds=180):
    errors = [process.communicate(timeout=seconds)[1] for process in processes]
    return [process.returncode for process in processes], "".join(errors)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    from tests.tinted import prepared_builder

    root = tmp_path_factory.mktemp("processes")
    photos, uneven = str(class_folders(root / "photos")), class_folders(root / "uneven/train").parent
    write_images(uneven, *(f"val/{label}/{number}.png" for number, label in enumerate("aabbc")), "test/b/0.png")
    np.savez(root / "repeated.npz", images=np.repeat(noise(1, 8, 8, 3), 8, axis=0), labels=np.arange(8) % 2)
    prepared_builder()
    imgcls.train(CNN, root / "source", photos)
    cases = {
        "folders": (CNN | CROPPED | {"train.batch_size": 7}, photos),
        "records": (CNN | CROPPED | {"train.strategy": "pmap", "data.lanes": 4}, "tfds:tinted"),
        "sharded": (CNN | SHARDED, str(uneven)),
        "repeated": (SGD | {"train.steps": 2, "augment.color_jitter": 0.5}, str(root / "repeated.npz")),
        "probe": ({"init": str(root / "source"), "head.keep": False, "head.start": "probe", "train.steps": 0}, photos),
    }
    (root / "two").mkdir()
    (root / "two/cases.json").write_text(json.dumps(cases))
    with two_processes([TREE / "tests/launch/worker.py", root / "two"]) as processes:
        alone = {name: run_case(config, root / "one" / name, data) for name, (config, data) in cases.items()}
        statuses, errors = ends(processes)
    assert statuses == [0, 0], errors
    return root, alone, [json.loads((root / f"two/{number}.json").read_text()) for number in range(2)]


@pytest.mark.parametrize("case", ["folders", "records", "sharded"])
def test_the_same_batches_give_the_same_run(trained, case):
    root, alone, (first, second) = trained
    assert len(alone[case]["batches"]) == 4
    assert first[case]["batches"] == second[case]["batches"] == alone[case]["batches"]
    assert first[case]["summary"] == second[case]["summary"]
    assert_same_run(root / "two" / case, root / "one" / case, 1e-4)
    assert len(list((root / "two" / case / "tensorboard").iterdir())) == 1


def test_evaluation_is_exact_on_five_examples_and_on_one(trained):
    _, alone, (first, _) = trained
    for split, count in {"validation": 5, "test": 1}.items():
        found, expected = first["sharded"]["summary"][split], alone["sharded"]["summary"][split]
        assert (found["count"], found["confusion"]) == (count, expected["confusion"])
        assert found["loss"] == pytest.approx(expected["loss"], 1e-4)


@pytest.mark.parametrize("stage", [0, 1], ids=["training", "calibrating"])
def test_each_process_reads_only_its_share(trained, stage):
    _, _, both = trained
    mine, theirs = ({name for name in each["sharded"]["read"][stage] if name.startswith("train")} for each in both)
    assert len(mine | theirs) == 30
    assert len(mine & theirs) <= 2  # the shares of checking and of loading differ by the padding


def test_one_image_is_augmented_anew_in_every_place_and_epoch(trained):
    _, alone, (first, second) = trained
    views = first["repeated"]["augmented"] + second["repeated"]["augmented"]
    assert len(set(views)) == 16
    assert sorted(views) == pytest.approx(sorted(alone["repeated"]["augmented"]), 1e-5)


def test_a_probe_agrees(trained):
    _, alone, (first, _) = trained
    assert first["probe"]["summary"]["test"]["confusion"] == alone["probe"]["summary"]["test"]["confusion"]


def test_they_listen_on_loopback_alone(trained):
    addresses = {address for each in trained[2] for address in each["listening"]}
    assert addresses
    assert all(address.removeprefix("::ffff:") == "127.0.0.1" for address in addresses)


LONG = {"train.steps": 400, "train.batch_size": 16, "checkpoint.every_steps": 1000, "log.every_steps": 5}
LONG |= {"data.validation": 0.1, "eval.every_steps": 50, "optim.name": "sgd", "optim.learning_rate": 0.1}
ENDLESS = LONG | {"train.steps": 10**7}


def has_reached(workdir, step):
    return lambda: (
        (workdir / "metrics.jsonl").exists() and f'"step": {step},' in (workdir / "metrics.jsonl").read_text()
    )


def test_sigterm_to_one_makes_both_save_and_the_launcher_goes_on(tmp_path):
    workdir = tmp_path / """a "b" $HOME's"""
    command = launcher("local", "--cpu-devices=2", "--restarts=1", "--", *training(LONG, workdir, "--json"))
    with started(command, cwd=tmp_path) as process:
        wait_for(has_reached(workdir, 60), process)
        psutil.Process(process.pid).children()[1].terminate()
        out, errors = process.communicate(timeout=200)
    assert (process.returncode, json.loads(out)["steps"]) == (0, 400), errors
    saved = errors.partition("[0] Stopped, and saved step ")[2].partition(".")[0]
    assert f"[0] Resuming from step {saved}." in errors
    imgcls.train("digits_linear", tmp_path / "alone", None, LONG)
    assert_same_run(workdir, tmp_path / "alone", 1e-4)


@pytest.mark.parametrize(
    ("number", "statuses"), [(signal.SIGINT, [[130, 130]]), (signal.SIGKILL, [[75, -9], [-signal.SIGABRT, -9]])]
)
def test_ctrl_c_saves_and_a_dead_peer_ends_the_other(tmp_path, number, statuses):
    with two_processes(["-m", "imgcls", *training(ENDLESS, tmp_path)]) as processes:
        wait_for(has_reached(tmp_path, 20), processes[0])
        with pytest.raises(imgcls.UserError, match="Another process is training"):
            imgcls.train("digits_linear", tmp_path, None, ENDLESS)
        processes[1].send_signal(number)
        sent = time.monotonic()
        found, errors = ends(processes)
    assert found in statuses, errors
    assert time.monotonic() - sent < 2 * cluster.HEARTBEAT_SECONDS
    assert number == signal.SIGKILL or checkpoint_steps(tmp_path)[-1] >= logged(tmp_path, "step")[-1][0]


def test_a_mistake_in_one_process_ends_both(tmp_path):
    commands = (
        ["-m", "imgcls", *training(LONG, tmp_path / "run", data)] for data in ("--data=digits", "--data=absent")
    )
    with two_processes(*commands) as processes:
        statuses, errors = ends(processes)
    assert statuses == [2, 2], errors
    assert "absent does not exist" in errors


def test_the_launcher_stops_all_when_one_fails_and_shows_a_dry_run(tmp_path):
    unchecked = launcher("local", "--no-check")
    errors = finished([*unchecked, "--", "train", "nonesuch", "--workdir", tmp_path], status=2).stderr
    assert "] Error: nonesuch is neither" in errors
    lines = finished([*unchecked, "--dry-run", "-n3", "--gpus=2", "--", "train", "a b"]).stdout.splitlines()
    assert len(lines) == 3
    assert "JAX_LOCAL_DEVICE_IDS=4,5" in lines[2]
    assert lines[2].endswith("-m imgcls train 'a b'")


def test_the_parts_of_a_sweep_get_gpus_of_their_own():
    command = launcher("local", "--parts=2", "--gpus=2", "--dry-run", "--no-check", "--", "sweep")
    lines = finished(command, env={"CUDA_VISIBLE_DEVICES": "4,5,6,7"}).stdout.splitlines()
    assert ["CUDA_VISIBLE_DEVICES=6,7" in line and "IMGCLS_PART=1" in line for line in lines] == [False, True]
