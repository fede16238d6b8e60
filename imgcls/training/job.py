"""Put a training job together from a config and data. Every mistake shows here, before anything is written."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict

from imgcls import devices, models
from imgcls.config import Config, Preprocessing, architecture
from imgcls.config.architectures import resizable
from imgcls.config.tasks import loss_and_metric
from imgcls.data.dataset import Dataset, Split
from imgcls.errors import UserError
from imgcls.progress import say
from imgcls.spec import Spec
from imgcls.training.freezing import Path, frozen_paths, layer_numbers
from imgcls.training.losses import class_weights, make_loss
from imgcls.training.optimizers import make_optimizer, make_schedule
from imgcls.training.step import Learner


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    spec: Spec
    learner: Learner
    train: Split
    validation: Split | None
    steps: int
    steps_between_evaluations: int
    metric: str  # that the best weights are chosen by
    parameters: int


def make_job(
    config: Config, dataset: Dataset, preprocessing: Preprocessing, inherited: Mapping[str, Any] | None = None
) -> Job:
    """`inherited` is the architecture of `init`."""
    options, task, train = config.train, dataset.task, dataset.splits["train"]
    validation = dataset.splits.get("validation")
    if options.patience and not validation:
        raise UserError("train.patience needs a validation split, and this run has none. Set data.validation.")
    # A batch larger than the data would only repeat examples.
    batch_size = min(options.batch_size, len(train) + -len(train) % options.accumulate)
    if options.strategy == "pmap" and batch_size % (multiple := options.accumulate * devices.mesh().size):
        raise UserError(f"With pmap, a batch of {batch_size:,} must be a multiple of {multiple}: devices times parts.")
    steps = math.ceil(options.epochs * len(train) / batch_size) if options.steps is None else options.steps

    if (config.optim.warmup_steps or 0) > steps:
        say(f"The run's {steps:,} steps end within its warm-up of {config.optim.warmup_steps:,} (optim.warmup_steps).")

    loss, metric = loss_and_metric(config, task)
    shape = architecture(config, inherited)
    shape = resizable(shape, config.data.image_size) if options.image_size or options.early_sizes else shape
    spec = Spec(task=task, classes=dataset.classes, preprocessing=preprocessing, architecture=shape, loss=loss)
    network = models.build(spec.architecture, spec.outputs, options.precision, options.rematerialise)
    for size in (*(options.early_sizes or ()), config.training_size):  # each may be too small for the network
        sizes = _parameter_sizes(network, (batch_size // options.accumulate, *size, config.data.channels), steps > 0)
    layers = layer_numbers(list(sizes))
    schedule = make_schedule(config.optim, steps)
    learner = Learner(
        config,
        network,
        make_loss(task, loss, options.label_smoothing, class_weights(options, task, dataset.classes, train)),
        schedule,
        make_optimizer(config.optim, schedule, layers),
        batch_size,
        frozen_paths(config.optim, layers),
    )
    between = config.eval.every_steps or math.ceil(len(train) / batch_size)
    return Job(config, spec, learner, train, validation, steps, between, metric, sum(sizes.values()))


def _parameter_sizes(network: models.Network, batch: tuple[int, ...], train: bool) -> dict[Path, int]:
    """In the order of their use, which a pytree would lose."""
    sizes = {}

    def trace() -> None:
        parameters = network.init(jax.random.key(0), jnp.zeros(batch), train=train)["params"]
        sizes.update({path: value.size for path, value in flatten_dict(parameters).items()})

    jax.eval_shape(trace)
    return sizes
