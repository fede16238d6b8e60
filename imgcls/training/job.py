"""Put a training job together from a config and data. Every mistake shows here, before anything is written."""

import dataclasses
import math

import jax

from imgcls import models
from imgcls.config import Config, Preprocessing, architecture
from imgcls.config.tasks import loss_and_metric
from imgcls.data.dataset import Dataset, Split
from imgcls.errors import UserError
from imgcls.progress import say
from imgcls.spec import Spec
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


def make_job(config: Config, dataset: Dataset, preprocessing: Preprocessing) -> Job:
    options, task, train = config.train, dataset.task, dataset.splits["train"]
    validation = dataset.splits.get("validation")
    if options.patience and not validation:
        raise UserError("train.patience needs a validation split, and this run has none. Set data.validation.")
    # A batch larger than the data would only repeat examples.
    batch_size = min(options.batch_size, len(train) + -len(train) % options.accumulate)
    steps = options.steps or math.ceil(options.epochs * len(train) / batch_size)

    if (config.optim.warmup_steps or 0) > steps:
        say(f"The run's {steps:,} steps end within its warm-up of {config.optim.warmup_steps:,} (optim.warmup_steps).")

    loss, metric = loss_and_metric(config, task)
    spec = Spec(
        task=task,
        classes=dataset.classes,
        preprocessing=preprocessing,
        architecture=architecture(config.model),
        loss=loss,
    )
    network = models.build(spec.architecture, spec.outputs, options.precision)
    part = jax.ShapeDtypeStruct(
        (batch_size // options.accumulate, *config.data.image_size, config.data.channels), "float32"
    )
    shapes = jax.eval_shape(lambda images: network.init(jax.random.key(0), images, train=True), part)["params"]
    schedule = make_schedule(config.optim, steps)
    learner = Learner(
        config,
        network,
        make_loss(task, loss, options.label_smoothing, class_weights(options, task, dataset.classes, train)),
        schedule,
        make_optimizer(config.optim, schedule, shapes),
        batch_size,
    )
    between = config.eval.every_steps or math.ceil(len(train) / batch_size)
    parameters = sum(leaf.size for leaf in jax.tree.leaves(shapes))
    return Job(config, spec, learner, train, validation, steps, between, metric, parameters)
