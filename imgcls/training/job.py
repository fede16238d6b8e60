"""Put a training job together from a config and data. Every mistake shows here, before anything is written."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import psutil
from flax.traverse_util import flatten_dict

from imgcls.config import Config, Preprocessing, architecture
from imgcls.config.tasks import loss_and_metric
from imgcls.data.dataset import Dataset, Split
from imgcls.inference.spec import Spec
from imgcls.models import resizable
from imgcls.models.building import build
from imgcls.models.layers import Network
from imgcls.runtime import code, devices
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say
from imgcls.runtime.sharing import shared
from imgcls.training.freezing import Path, frozen_paths, layer_numbers
from imgcls.training.losses import chosen_loss, class_weights
from imgcls.training.optimizers import make_optimizer, make_schedule
from imgcls.training.statistics import batch_norms
from imgcls.training.step import Learner, Rules, Scalars
from imgcls.training.targets import Targets, targets_of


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

    @property
    def parameters(self) -> int:
        return self.learner.parameters

    @property
    def chooses(self) -> bool:
        """Whether validation may decide anything. A fold must not, since its score stands for unseen images."""
        return not self.config.data.folds

    @property
    def scalars(self) -> Scalars:
        optim = self.config.optim
        return Scalars(*np.array([optim.learning_rate, optim.weight_decay, self.config.train.label_smoothing], "f4"))

    @property
    def example_targets(self) -> Targets:
        """In the form that its batches have."""
        return targets_of(self.train.labels)(np.arange(1))

    def trace_step(self, size: tuple[int, int] | None = None) -> jax.stages.Traced:
        """From shapes alone, for images of this size, or of the last."""
        shapes = self.learner.argument_shapes(size or self.config.training_size, self.example_targets)
        return self.learner.jitted_step().trace(*shapes)


def make_job(
    config: Config,
    dataset: Dataset,
    preprocessing: Preprocessing,
    inherited: Mapping[str, Any] | None = None,
    target: devices.Target | None = None,
    is_former: bool = False,
) -> Job:
    """`inherited` is the architecture of `init`. The step is built for `target`, by default the devices present.

    In a run that `is_former`, from before 0.5.0, a user's own module counts as one layer.
    """
    target = target or devices.target()
    options, task, train = config.train, dataset.task, dataset.splits["train"]
    validation = dataset.splits.get("validation")
    if options.patience and not validation:
        raise UserError("train.patience needs a validation split, and this run has none. Set data.validation.")
    # A batch larger than the data would only repeat examples.
    batch_size = min(options.batch_size, len(train) + -len(train) % options.accumulate)
    if options.strategy == "pmap" and batch_size % (multiple := options.accumulate * target.mesh.size):
        raise UserError(f"With pmap, a batch of {batch_size:,} must be a multiple of {multiple}: devices times parts.")
    steps = math.ceil(options.epochs * len(train) / batch_size) if options.steps is None else options.steps

    if (config.optim.warmup_steps or 0) > steps:
        say(f"The run's {steps:,} steps end within its warm-up of {config.optim.warmup_steps:,} (optim.warmup_steps).")

    loss, metric = loss_and_metric(config, task)
    shape = architecture(config, inherited)
    shape = resizable(shape, config.data.image_size) if options.image_size or options.early_sizes else shape
    spec = Spec(task=task, classes=dataset.classes, preprocessing=preprocessing, architecture=shape, loss=loss)
    weights = class_weights(options, task, dataset.classes, train)
    unshared: Any = {"seed": True, "data": {"fold"}, "optim": set(Scalars._fields), "train": set(Scalars._fields)}
    key = config.model_dump_json(exclude=unshared), spec.model_dump_json(), batch_size, steps, weights.tobytes()
    make = functools.partial(_learner, config, spec, weights, target, batch_size, steps, is_former)
    learner = shared("learner", (key, target, is_former), make, 32)
    between = config.eval.every_steps or math.ceil(len(train) / batch_size)
    job = Job(config, spec, learner, train, validation, steps, between, metric)
    if code.references([options.loss, config.optim.name, config.augment.function]) or (spec.code and steps):
        job.trace_step()  # for the mistakes in a user's own code
    if spec.code:
        _ = learner.forward_flops  # which tries it in evaluation
    return job


def refuse_too_large(job: Job) -> None:
    """Before a CPU runs out of memory, if the weights, their gradients and one batch alone would not fit."""
    options, size = job.config.train, job.config.training_size
    pixels = job.learner.batch_size // options.accumulate * math.prod(size) * job.config.data.channels
    needed, present = 8 * (job.parameters + pixels * bool(job.steps)), psutil.virtual_memory().total
    if job.learner.target.platform == "cpu" and needed > present * jax.process_count():
        raise UserError(
            f"{job.parameters:,} parameters and batches of {job.learner.batch_size:,} images of {size[0]}×{size[1]} "
            f"need over {needed / 1e9:,.0f} GB, and this machine has {present / 1e9:,.0f}. "
            "Lower data.image_size or train.batch_size, or choose a smaller model."
        )


def _learner(
    config: Config,
    spec: Spec,
    weights: np.ndarray,
    target: devices.Target,
    batch_size: int,
    steps: int,
    is_former: bool,
) -> Learner:
    options = config.train
    network = build(spec.architecture, spec.outputs, options.precision, options.rematerialise)
    for size in (*(options.early_sizes or ()), config.training_size):  # each may be too small for the network
        shapes, norms = _traced(network, (batch_size // options.accumulate, *size, config.data.channels), steps > 0)
    parameters = {path[1:]: shape for path, shape in shapes.items() if path[0] == "params"}
    layers = layer_numbers(parameters, descend=not is_former)

    def rules(scalars: Scalars) -> Rules:
        optim = config.optim.model_copy(
            update={"learning_rate": scalars.learning_rate, "weight_decay": scalars.weight_decay}
        )
        train = options.model_copy(update={"label_smoothing": scalars.label_smoothing})
        schedule = make_schedule(optim, steps)
        return Rules(
            chosen_loss(train, spec.task, spec.loss, weights), schedule, make_optimizer(optim, schedule, layers)
        )

    rules(Scalars(1.0, 0.0, 0.0))  # for its errors
    frozen = frozen_paths(config.optim, layers, [path[1:] for path in shapes if path[0] != "params"])
    count = sum(map(math.prod, parameters.values()))
    return Learner(config, network, rules, target, batch_size, len(spec.classes), frozen, norms, count)


def _traced(
    network: Network, batch: tuple[int, ...], train: bool
) -> tuple[dict[Path, tuple[int, ...]], frozenset[Path]]:
    """The variables' shapes in the order of their use, which a pytree would lose; and the paths of the BatchNorms."""
    shapes, norms = {}, set[Path]()

    def trace() -> None:
        with batch_norms(frozenset(), norms):
            variables = flatten_dict(network.init(jax.random.key(0), jnp.zeros(batch), train=train))
        shapes.update({path: getattr(nn.meta.unbox(value), "shape", ()) for path, value in variables.items()})

    jax.eval_shape(trace)
    return shapes, frozenset(norms)
