"""Small data, configs and training steps for the tests."""

import io
import itertools
import json

import jax
import numpy as np
import pytest
from PIL import Image
from scipy.sparse import csr_array

import imgcls
from imgcls.checks import Scored
from imgcls.config import Data, Preprocessing, architecture, resolve
from imgcls.data.checks import check
from imgcls.data.dataset import Split
from imgcls.data.sources import open_source
from imgcls.inference.spec import Spec
from imgcls.runtime import devices
from imgcls.training import stepping
from imgcls.training.batches import batches
from imgcls.training.job import make_job

TINY = {"data.image_size": 8, "model.name": "linear", "train.batch_size": 8, "train.steps": 4}
COLOURS = {"a": (200, 30, 30), "b": (30, 200, 30), "c": (30, 30, 200)}
_seeds = itertools.count()


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def encode(image, kind="PNG", **options):
    buffer = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(buffer, kind, **options)
    return buffer.getvalue()


def picture(label="a", size=(8, 8)):
    """Unlike any other, and tinted by its class."""
    return (noise(*size, 3, seed=next(_seeds)) // 8 + COLOURS.get(label, (99, 99, 99))).astype(np.uint8)


def write_images(root, *paths):
    for path in map(root.joinpath, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(picture(path.parent.name), "JPEG" if path.suffix.lower() == ".jpg" else "PNG"))
    return root


def class_folders(root, classes="abc", count=10):
    return write_images(root, *(f"{label}/{number}.png" for label in classes for number in range(count)))


def read(source, task=None, **options):
    return open_source(source, Data(**options), task)


def labels_by_id(dataset, split="train"):
    part = dataset.splits[split]
    rows = zip(part.ids, part.labels.toarray(), strict=True)
    return {identity: [dataset.classes[number].key for number in np.flatnonzero(row)] for identity, row in rows}


def arrays(count=24, classes=3):
    return noise(count, 8, 8, 3), np.arange(count) % classes


def job_for(overrides, source=None):
    config = resolve(TINY, overrides)
    dataset = check(open_source(arrays() if source is None else source, config.data, config.task), False)
    return make_job(config, dataset, Spec.of(config, dataset, architecture(config), None))


def run_steps(job):
    """The state before the first step and after each, and each step's metrics."""
    state = jax.jit(job.learner.initial_state, out_shardings=job.learner.state_layout())(np.uint32(job.config.seed))
    step, states, metrics = (
        jax.jit(job.learner.step, out_shardings=(job.learner.state_layout(), devices.replicated())),
        [state],
        [],
    )
    for batch in batches(job.train, job.config, job.spec.preprocessing, job.learner.batch_size, range(job.steps)):
        state, measured = step(state, batch, job.constants)
        states.append(state)
        metrics.append(measured)
    return jax.device_get((states, metrics))


def assert_trees_close(first, second, tolerance=0.0):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance), first, second)


def logged(workdir, *names):
    lines = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [tuple(line.get(name) for name in names) for line in lines]


def train_until(step, monkeypatch, *arguments):
    """End as a crash would, with no save."""
    record = stepping.Stepper._record

    def record_or_crash(self, metrics):
        return 1 / 0 if self.progress.step == step else record(self, metrics)

    with monkeypatch.context() as patch:
        patch.setattr(stepping.Stepper, "_record", record_or_crash)
        with pytest.raises(ZeroDivisionError):
            imgcls.train(*arguments)


def checkpoint_steps(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").glob("*") if path.name.isdecimal())


def assert_same_run(first, second, tolerance=0.0):
    assert_trees_close(imgcls.load(first).variables, imgcls.load(second).variables, tolerance)
    curves = [np.array(logged(run, "step", "loss", "validation_loss"), float) for run in (first, second)]
    np.testing.assert_allclose(*curves, rtol=tolerance)


def made_up(scores, targets, task="multiclass"):
    """What the checks start from, without a model. Ids count from 0."""
    count, classes = scores.shape
    spec = Spec(
        task=task,
        classes=[(str(number),) * 2 for number in range(classes)],
        preprocessing=Preprocessing(),
        architecture={"family": "cnn"},
        loss="softmax",
    )
    rows = np.arange(count)
    split = Split(rows.astype(str).astype(object), csr_array(targets.astype(np.float32)), None, rows)
    return Scored(spec, split, scores, scores, rows)
