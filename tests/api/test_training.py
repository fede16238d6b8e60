import json

import filelock
import jax
import numpy as np
import pytest
from scipy.special import expit

import imgcls
from imgcls import UserError
from imgcls.config import flatten, resolve
from imgcls.data.sources.digits import SOURCES
from imgcls.models import BASELINES
from imgcls.training.step import RawBatch
from tests.helpers import TINY, arrays, assert_trees_close, class_folders, job_for, run_steps, write_images

LEARNS = TINY | {"train.steps": 30, "optim.learning_rate": 0.01}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


FROM_SCRATCH = [
    name for name in imgcls.configs() if not resolve(name).init and resolve(name).model.name not in BASELINES
]


@pytest.mark.parametrize("name", [name for name in FROM_SCRATCH if resolve(name).data.source not in SOURCES])
def test_a_shipped_config_makes_a_step(name):
    config = resolve(name)
    learner = (job := job_for(flatten(config.model_dump()))).learner
    batch = RawBatch(np.zeros((24, *config.data.image_size, config.data.channels), np.uint8), np.zeros((24, 3), "f"))
    state = jax.eval_shape(learner.initial_state, np.uint32(0))
    assert jax.eval_shape(learner.step, state, batch, job.constants)[0] == state


def test_binary_has_one_output_for_the_positive_class(tmp_path):
    data = class_folders(tmp_path / "data", "ab")
    summary = imgcls.train(LEARNS | {"task": "binary", "data.positive_class": "a"}, tmp_path / "run", data)
    assert (summary["test"]["class_names"], summary["test"]["roc_auc"], summary["test"]["top1"]) == (["b", "a"], 1, 1)
    model, image = imgcls.load(tmp_path / "run"), np.full((8, 8, 3), (150, 100, 30), np.uint8)
    head = model.variables["params"]["head"]
    (logit,) = (image.ravel() / 127.5 - 1) @ head["kernel"] + head["bias"]
    (prediction,) = model.predict(image)
    assert prediction["labels"] == ["a", "b"]
    assert prediction["probabilities"] == pytest.approx([expit(logit), expit(-logit)], 1e-4)
    assert imgcls.eval(tmp_path / "run") == summary["test"]


def test_the_sigmoid_loss_on_single_labels_gives_a_distribution(tmp_path):
    data = class_folders(tmp_path / "data")
    assert imgcls.train(LEARNS | {"train.loss": "sigmoid"}, tmp_path / "run", data)["test"]["top1"] == 1
    model, image = imgcls.load(tmp_path / "run"), np.full((8, 8, 3), (150, 140, 30), np.uint8)
    head = model.variables["params"]["head"]
    sigmoids = np.sort(expit((image.ravel() / 127.5 - 1) @ head["kernel"] + head["bias"]))[::-1]
    assert model.predict(image)[0]["probabilities"] == pytest.approx(sigmoids / sigmoids.sum(), 1e-4)


def test_a_run_serves_its_averaged_weights(tmp_path):
    config = TINY | {"train.average_decay": 0.9, "data.validation": 0, "data.test": 0}
    assert imgcls.train(config, tmp_path, arrays())["weights"] == {"step": 4, "chosen_by": "latest", "averaged": True}
    assert_trees_close(imgcls.load(tmp_path).variables, run_steps(job_for(config))[0][-1].average, 1e-7)


def test_soft_labels_are_learnt(tmp_path):
    images = np.full((4, 8, 8, 3), 255, np.uint8)
    imgcls.train(LEARNS | {"train.steps": 200}, tmp_path, (images, np.tile([0.7, 0.2, 0.1], (4, 1))))
    assert imgcls.predict(tmp_path, images[0])[0]["probabilities"] == pytest.approx([0.7, 0.2, 0.1], abs=0.01)


@pytest.mark.parametrize(
    ("overrides", "extra", "message"),
    [
        ({}, "test/d/0.png", "no image of the class 'd'"),
        ({"task": "binary"}, None, "needs two classes"),
        ({"data.positive_class": "a"}, None, "for a binary task"),
        ({"optim.decay_patterns": "weights"}, None, "matches no parameter"),
        ({"model.name": "alexnet"}, None, "too small"),
        ({"model.name": "resnet18", "train.batch_size": 1}, None, "one value a channel"),
        ({"eval.metric": "map"}, None, "does not fit a multiclass task"),
        ({"train.patience": 2, "data.validation": 0}, None, "needs a validation split"),
        ({"data.splits.train": "train", "data.splits.test": "./train"}, None, "overlap"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, overrides, extra, message):
    class_folders(tmp_path / "data/train", count=4)
    write_images(tmp_path / "data", *filter(None, [extra]))
    with pytest.raises(UserError, match=message):
        imgcls.train(TINY, tmp_path / "run", tmp_path / "data", overrides)
    assert not (tmp_path / "run").exists()


def test_a_workdir_is_never_taken_over(tmp_path, monkeypatch):
    data, run = class_folders(tmp_path / "data"), tmp_path / "run"
    summary = imgcls.train(TINY, run, data)
    assert json.loads((run / "summary.json").read_text()) == summary
    before = contents(tmp_path)

    with pytest.raises(UserError, match="seed was 0 and is now 1"):
        imgcls.train(TINY | {"seed": 1}, run, data)
    with pytest.raises(UserError, match="images or labels differ"):
        imgcls.train(TINY, run, arrays())
    with pytest.raises(UserError, match="holds other files"):
        imgcls.train(TINY, data, data)
    with pytest.raises(UserError, match="a file is in the way"):
        imgcls.train(TINY, data / "a/0.png/run", data)
    with pytest.raises(UserError, match=r"its path has '\['"):
        imgcls.train(TINY, tmp_path / "try[1]/run", data)
    with filelock.FileLock(run / ".lock"), pytest.raises(UserError, match="Another process"):
        imgcls.train(TINY, run, data)
    assert contents(tmp_path) == before

    monkeypatch.setattr("imgcls.fitting.scores.score", lambda *_: pytest.fail("the test split was scored again"))
    assert imgcls.train(TINY | {"log.every_steps": 1}, run, data) == summary


def test_a_run_of_a_newer_format_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"format": 99, "versions": {"imgcls": "9.0"}}')
    with pytest.raises(UserError, match="newer format"):
        imgcls.load(tmp_path)
