"""imgcls at work, for `worker.serve`. Steps include the gathering and normalising of their images."""

import contextlib
import itertools
from typing import Any

import jax
import numpy as np
from worker import Work, serve

from imgcls.config import Config, architecture, resolve
from imgcls.data.checks import check
from imgcls.data.sources import open_source
from imgcls.inference.networks import from_network
from imgcls.inference.spec import Spec
from imgcls.models.building import initial_variables
from imgcls.runtime import devices
from imgcls.training.batches import batches
from imgcls.training.job import Job, make_job

ENDLESS = range(10**6)


def _job(config: Config, count: int, classes: int) -> Job:
    devices.divide_cpu(config.train.cpu_devices)
    images = np.random.default_rng(0).integers(256, size=(count, *config.data.image_size, 3), dtype=np.uint8)
    source = {"images": images, "labels": np.arange(count) % classes, "class_names": list(map(str, range(classes)))}
    dataset = open_source(source, config.data)
    return make_job(config, dataset, Spec.of(config, dataset, architecture(config), None))


def _training(job: Job, steps: int) -> Work:
    learner, step, constants = job.learner, job.learner.jitted_step(), jax.device_put(job.constants)
    state = jax.jit(learner.initial_state, out_shardings=learner.state_layout())(np.uint32(0))
    stream = batches(job.train, job.config, job.spec.preprocessing, learner.batch_size, ENDLESS)

    def work() -> int:
        nonlocal state
        for batch in itertools.islice(stream, steps):
            state, _ = step(state, batch, constants)
        jax.block_until_ready(state)
        return steps * learner.batch_size

    return work


def steps(train: bool, model: str, size: int, batch: int, classes: int, precision: str) -> Work:
    settings: dict[str, Any] = {"model.name": model, "data.image_size": size, "optim.name": "sgd"}
    settings |= {
        f"{part}.{key}": value
        for part in ("train", "eval")
        for key, value in [("batch_size", batch), ("precision", precision)]
    }
    settings |= (
        {"train.cpu_devices": 2} if train and model in ("resnet18", "resnet20") else {}
    )  # as in the shipped configs
    job = _job(resolve({}, settings), batch, classes)
    repeats = 1 if jax.default_backend() == "cpu" else 10
    if train:
        return _training(job, repeats)
    variables = jax.jit(lambda: initial_variables(job.learner.problem.network, job.spec.preprocessing.shape, 0))()
    classifier, images = from_network(job.spec, variables, job.config.eval), list(job.train.store.images) * repeats
    return lambda: sum(len(scores) for scores, _ in classifier.outputs(images))


def epoch(count: int, precision: str) -> Work:
    """At the last and largest of its sizes."""
    config = resolve("cifar10_fast", {"train.precision": precision, "train.early_sizes": None})
    return _training(_job(config, count, 10), -(-count // config.train.batch_size))


def loader(source: str, size: int, batch: int) -> Work:
    config = resolve({}, {"data.image_size": size, "data.crop_ratio": 1.0, "augment.crop_area": (0.08, 1.0)})
    split = check(open_source(source, config.data), False).splits["train"]
    stream = batches(split, config, config.data, batch, ENDLESS, contextlib.nullcontext)
    return lambda: sum(len(each.images) for each in itertools.islice(stream, 8))


if __name__ == "__main__":
    kinds = {"steps": steps, "epoch": epoch, "loader": loader}
    serve(kinds, lambda: (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0))
