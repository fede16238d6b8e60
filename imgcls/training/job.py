"""Put a training job together from a config and data. Every mistake shows here, before anything is written."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from imgcls.config import Config
from imgcls.config.schema import SUPERVISED
from imgcls.config.tasks import loss_and_metric
from imgcls.data.dataset import Dataset, Split
from imgcls.inference.spec import Spec
from imgcls.models.building import build
from imgcls.models.layers import Network
from imgcls.objectives.frozen import Frozen, apply_frozen
from imgcls.runtime import code, devices
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say
from imgcls.runtime.sharing import shared
from imgcls.training.freezing import frozen_paths, layer_numbers
from imgcls.training.gradients import Problem
from imgcls.training.losses import chosen_loss, class_weights
from imgcls.training.optimizers import make_optimizer, make_schedule
from imgcls.training.state import State
from imgcls.training.step import Constants, Learner, RawBatch, Rules
from imgcls.training.targets import Targets, targets_of
from imgcls.training.tracing import Shapes, trace_objective, trace_variables


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    spec: Spec  # which has no classes if the objective trains no head
    learner: Learner
    constants: Constants
    train: Split
    validation: Split | None  # that the model can be scored on
    steps: int
    steps_between_evaluations: int

    @property
    def parameters(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.learner.state_shapes.variables["params"]))

    @property
    def metric(self) -> str:
        """That the best weights are chosen by."""
        return loss_and_metric(self.config, self.spec.task)[1]

    @property
    def chooses(self) -> bool:
        """Whether validation may decide anything. A fold must not, since its score stands for unseen images."""
        return not self.config.data.folds

    @property
    def example_targets(self) -> Targets:
        """In the form that its batches have."""
        return targets_of(self.train.labels)(np.arange(1))

    def argument_shapes(self, size: tuple[int, int] | None = None) -> tuple[State, RawBatch, Constants]:
        """Of a step on images of this size, or of the last, as they lie on the target."""
        config, whole = self.config, (self.learner.state_shapes, self.constants)
        with devices.building_for(self.learner.target):
            count = devices.padded_size(self.learner.batch_size, config.augment.group_size)
            rows, layout = devices.by_example(), devices.layout(whole, config.train.is_sharded)
        state, constants = jax.tree.map(lambda each, sharding: _shape(each.shape, each.dtype, sharding), whole, layout)
        images = _shape((count, *(size or config.training_size), config.data.channels), "uint8", rows)
        targets = jax.tree.map(lambda each: _shape((count, *each.shape[1:]), each.dtype, rows), self.example_targets)
        return state, RawBatch(images, targets), constants

    def trace_step(self, size: tuple[int, int] | None = None) -> jax.stages.Traced:
        """From shapes alone."""
        return self.learner.jitted_step().trace(*self.argument_shapes(size))


def make_job(
    config: Config,
    dataset: Dataset,
    spec: Spec,
    frozen_models: Mapping[str, Frozen] | None = None,
    target: devices.Target | None = None,
    is_former: bool = False,
) -> Job:
    """The step is built for `target`, by default the devices that are present.

    In a run that `is_former`, from before 0.5.0, a user's own module counts as one layer.
    """
    target, options, optim, train = target or devices.target(), config.train, config.optim, dataset.splits["train"]
    # A batch larger than the data would only repeat examples.
    batch_size = min(options.batch_size, len(train) + -len(train) % options.accumulate)
    if options.strategy == "pmap" and batch_size % (multiple := options.accumulate * target.mesh.size):
        raise UserError(f"With pmap, a batch of {batch_size:,} must be a multiple of {multiple}: devices times parts.")
    steps = math.ceil(options.epochs * len(train) / batch_size) if options.steps is None else options.steps

    if (config.optim.warmup_steps or 0) > steps:
        say(f"The run's {steps:,} steps end within its warm-up of {config.optim.warmup_steps:,} (optim.warmup_steps).")

    weights, frozen = class_weights(options, dataset.task, dataset.classes, train), frozen_models or {}
    unshared: Any = {"seed": True, "data": {"fold"}, "optim": set(Constants._fields), "train": {"label_smoothing"}}
    key = config.model_dump_json(exclude=unshared), spec.model_dump_json(), batch_size, steps, weights.tobytes()
    make = functools.partial(_learner, config, spec, frozen, weights, target, batch_size, steps, is_former)
    learner = shared("learner", (key, target, is_former), make, 32)
    if spec.classes and not learner.problem.network.outputs:
        say("The objective does not train the head, so this run has no classes. It gives features, and can be an init.")
        spec = Spec.headless(spec.preprocessing, spec.architecture)
    validation = dataset.splits.get("validation") if spec.classes else None
    if options.patience and not validation:
        raise UserError("train.patience needs a validation split, and this run has none. Set data.validation.")

    scalars = np.array([optim.learning_rate, optim.weight_decay, options.label_smoothing], np.float32)
    constants = Constants(*scalars)._replace(frozen_models={name: each.variables for name, each in frozen.items()})
    between = config.eval.every_steps or math.ceil(len(train) / batch_size)
    job = Job(config, spec, learner, constants, train, validation, steps, between)
    if code.references([options.objective, options.loss, optim.name, config.augment.function]) or (spec.code and steps):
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
    frozen_models: Mapping[str, Frozen],
    weights: np.ndarray,
    target: devices.Target,
    batch_size: int,
    steps: int,
    is_former: bool,
    has_head: bool = True,
) -> Learner:
    options = config.train
    network = build(spec.architecture, spec.outputs if has_head else 0, options.precision, options.rematerialise)
    for size in (*(options.early_sizes or ()), config.training_size):  # each may be too small for the network
        images = (batch_size // options.accumulate, *size, config.data.channels)
        shapes, norms = trace_variables(functools.partial(_initialise, network, images, steps > 0))
    others = {name: functools.partial(apply_frozen, each.spec, config) for name, each in frozen_models.items()}
    problem, own = Problem(config, network, len(weights), others, norms=norms), Shapes()
    if options.objective != SUPERVISED:
        variables = {name: each.variables for name, each in frozen_models.items()}
        loss = chosen_loss(options, spec.task, spec.loss, weights)
        problem, own, uses_head = trace_objective(problem, loss, variables, images)
        if network.outputs and not uses_head:
            return _learner(config, spec, frozen_models, weights, target, batch_size, steps, is_former, has_head=False)
    layers = layer_numbers({path[1:]: shape for path, shape in shapes.items() if path[0] == "params"}, not is_former)
    top = max(layers.values(), default=0) + (not network.outputs)  # that of the head
    layers |= {path[1:]: top for path in own if path[0] == "params"}

    def rules(constants: Constants) -> Rules:
        given = constants._asdict()
        optim = config.optim.model_copy(update={key: given[key] for key in ("learning_rate", "weight_decay")})
        train = options.model_copy(update={"label_smoothing": constants.label_smoothing})
        loss, schedule = chosen_loss(train, spec.task, spec.loss, weights), make_schedule(optim, steps)
        return Rules(loss, schedule, make_optimizer(optim, schedule, layers))

    rules(Constants())  # for its errors
    frozen = frozen_paths(config.optim, layers, [path[1:] for path in shapes | own if path[0] != "params"])
    return Learner(config, dataclasses.replace(problem, frozen=frozen), rules, target, batch_size)


def _initialise(network: Network, images: tuple[int, ...], train: bool, key: jax.Array) -> Any:
    return network.init(key, jnp.zeros(images), train)


def _shape(shape: tuple[int, ...], dtype: Any, sharding: Any) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)
