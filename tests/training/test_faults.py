import json
import os
import resource
import shutil
import signal
import sys
import time

import pytest

import imgcls
from imgcls import UserError
from imgcls.inference.classifier import Classifier
from imgcls.runtime import stopping
from imgcls.training import stepping
from tests.helpers import TINY, arrays, assert_same_run, checkpoint_steps, train_until
from tests.processes import finished, started, training, wait_for

CONFIG = TINY | {"train.steps": 9, "checkpoint.every_steps": 2, "log.every_steps": 3, "eval.every_steps": 4}
CONFIG |= {"eval.batch_size": 1, "data.validation": 0.3}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    imgcls.train(CONFIG, folder, arrays())
    return folder


def signal_at(monkeypatch, owner, method, call, number=signal.SIGTERM):
    original, calls = getattr(owner, method), []

    def signalling(*arguments):
        calls.append(None)
        if len(calls) == call:
            os.kill(os.getpid(), number)
            while stopping._watch.stop_at is None:
                time.sleep(0.001)
        return original(*arguments)

    monkeypatch.setattr(owner, method, signalling)


@pytest.mark.parametrize(
    ("owner", "method", "call", "saved"),
    [(stepping.Stepper, "_record", 5, 6), (Classifier, "_padded_size", 4, 4), (Classifier, "_padded_size", 6, 9)],
    ids=["between steps", "in an evaluation", "in the last evaluation"],
)
def test_sigterm_saves_and_the_run_ends_as_if_unbroken(tmp_path, monkeypatch, whole, owner, method, call, saved):
    before = signal.getsignal(signal.SIGTERM)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="75"):  # noqa: PT012
        signal_at(patch, owner, method, call)
        imgcls.train(CONFIG, tmp_path, arrays())
    assert (checkpoint_steps(tmp_path)[-1], signal.getsignal(signal.SIGTERM)) == (saved, before)
    summary = imgcls.train(CONFIG, tmp_path, arrays())
    assert_same_run(tmp_path, whole)
    assert summary["weights"] == json.loads((whole / "summary.json").read_text())["weights"]


def test_a_step_that_was_stopped_and_then_killed_is_logged_once(tmp_path, monkeypatch, whole):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        signal_at(patch, stepping.Stepper, "_record", 3)
        imgcls.train(CONFIG, tmp_path, arrays())
    assert checkpoint_steps(tmp_path)[-1] == 3
    train_until(3, monkeypatch, CONFIG, tmp_path, arrays())
    imgcls.train(CONFIG, tmp_path, arrays())
    assert_same_run(tmp_path, whole)


def test_a_lost_best_costs_only_itself_and_deleted_checkpoints_cost_no_results(tmp_path, capsys):
    images, labels = arrays()
    data = {"x_train": images, "y_train": labels, "x_val": images, "y_val": (labels + 1) % 3}
    config = TINY | {"train.steps": 12, "eval.metric": "loss", "checkpoint.every_steps": 2}
    assert imgcls.train(config, tmp_path, data)["weights"]["step"] == 3
    shutil.rmtree(tmp_path / "checkpoints/3/state")
    summary = imgcls.train(config, tmp_path, data)
    assert "of step 3, cannot be read" in capsys.readouterr().err
    assert (summary["weights"]["step"], imgcls.eval(tmp_path, data)["count"]) == (12, 24)
    shutil.rmtree(tmp_path / "checkpoints")
    assert imgcls.train(config, tmp_path, data) == summary


def test_ctrl_c_saves_and_reaches_the_caller(tmp_path, monkeypatch):
    signal_at(monkeypatch, stepping.Stepper, "_record", 1, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        imgcls.train(CONFIG, tmp_path, arrays())
    assert checkpoint_steps(tmp_path) == [2]


def test_sigterm_during_compilation_stops_at_once(tmp_path):
    slow = {"model.name": "resnet152", "data.image_size": 64, "train.batch_size": 2}
    with started([sys.executable, "-m", "imgcls", *training(slow, tmp_path)]) as process:
        wait_for((tmp_path / "tensorboard").exists, process)
        process.terminate()
        _, errors = process.communicate(timeout=20)
    assert (process.returncode, checkpoint_steps(tmp_path)) == (75, [])
    assert "Traceback" not in errors


def data_files(folder):
    return [path for path in (folder / "state").rglob("d/*") if path.is_file()]


def flip_a_bit_of_a_weight(folder):
    record = folder / "progress/metadata"
    stored = json.loads(record.read_text())
    stored["checksums"]["variables"] ^= 1  # as if it were flipped in the file, wherever compression has put it
    record.write_text(json.dumps(stored))


DAMAGE = {
    "truncated": lambda folder: [path.write_bytes(path.read_bytes()[:9]) for path in data_files(folder)],
    "lost": lambda folder: shutil.rmtree(folder / "state"),
    "record": lambda folder: (folder / "progress/metadata").write_text("{"),
    "flipped": flip_a_bit_of_a_weight,
}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Orbax abandons its other reads
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_latest_checkpoint_gives_way_to_the_one_before(tmp_path, monkeypatch, capsys, whole, damage):
    train_until(7, monkeypatch, CONFIG, tmp_path, arrays())
    DAMAGE[damage](tmp_path / "checkpoints/6")
    (tmp_path / "checkpoints/8.orbax-checkpoint-tmp/state").mkdir(parents=True)  # as a kill during a save leaves it
    (tmp_path / "checkpoints/notes").mkdir()
    imgcls.train(CONFIG, tmp_path, arrays())
    assert "Falling back to step 4" in capsys.readouterr().err
    assert_same_run(tmp_path, whole)
    assert {path.name for path in (tmp_path / "checkpoints").glob("*[a-z]*")} == {"damaged-6", "notes"}


def test_a_finished_run_is_mended_and_one_with_no_good_checkpoint_is_left_alone(tmp_path, whole):
    run = shutil.copytree(whole, tmp_path / "run")
    DAMAGE["lost"](run / "checkpoints/9")
    imgcls.train(CONFIG, run, arrays())
    assert_same_run(run, whole)
    steps = checkpoint_steps(run)
    for step in steps:
        DAMAGE["record"](run / f"checkpoints/{step}")
    with pytest.raises(UserError, match="Nor is there a good one"):
        imgcls.train(CONFIG, run, arrays())
    assert checkpoint_steps(run) == steps


def test_a_save_that_does_not_fit_is_a_clear_error_and_harms_nothing(tmp_path, monkeypatch):
    config = {"data.image_size": 96, "train.batch_size": 8, "train.steps": 6, "checkpoint.every_steps": 2}
    train_until(3, monkeypatch, "digits_linear", tmp_path, None, config)
    command = [sys.executable, "-m", "imgcls", *training(config, tmp_path)]
    limit = "import os, resource, sys; resource.setrlimit({}, (100_000, 100_000)); os.execv(sys.argv[1], sys.argv[1:])"
    errors = finished([sys.executable, "-c", limit.format(resource.RLIMIT_FSIZE), *command], status=2).stderr
    assert "Cannot save a checkpoint" in errors
    assert "File too large" in errors
    assert "Traceback" not in errors
    assert checkpoint_steps(tmp_path) == [2]
    assert imgcls.train("digits_linear", tmp_path, None, config)["steps"] == 6


def test_weights_that_overflow_are_not_saved_though_the_loss_was_finite(tmp_path):
    config = TINY | {"optim.name": "sgd", "optim.learning_rate": 3e38, "data.deviation": 1e-3, "data.validation": 0}
    with pytest.raises(UserError, match="weights of step 1 are not finite"):
        imgcls.train(config | {"checkpoint.every_steps": 1}, tmp_path, arrays())
    assert checkpoint_steps(tmp_path) == []
