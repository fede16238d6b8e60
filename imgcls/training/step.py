"""The training step: `(state, batch, constants) -> (state, metrics)`, the same code on any number of devices."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import path_aware_map
from jax import Array

from imgcls.augment import augment_batch
from imgcls.config import Config
from imgcls.models.flops import count_flops
from imgcls.objectives import Batch, Measurements
from imgcls.runtime import compiling, devices
from imgcls.training.freezing import overlaid, without
from imgcls.training.gradients import Problem
from imgcls.training.losses import LossFunction
from imgcls.training.state import State
from imgcls.training.statistics import running_average, updated
from imgcls.training.targets import Targets, dense_targets


class RawBatch(NamedTuple):
    """Padded so that every device has whole groups to augment. The step drops the padding after that."""

    images: Array  # [padded, height, width, channels], uint8
    targets: Targets


class Constants(NamedTuple):
    """Arguments of the step, so that they are not compiled into it. Runs that differ only in them share its code."""

    learning_rate: Any = 1.0
    weight_decay: Any = 0.0
    label_smoothing: Any = 0.0
    frozen_models: Any = None  # their variables, by name


class Rules(NamedTuple):
    loss: LossFunction
    schedule: optax.Schedule
    optimizer: optax.GradientTransformation


@dataclasses.dataclass(frozen=True)
class Learner:
    """What a step is made of. `initial_state`, `augment`, `update` and `step` are pure, and meant for `jax.jit`."""

    config: Config  # whose seed and constants are not read
    problem: Problem
    rules: Callable[[Constants], Rules]
    target: devices.Target
    batch_size: int
    compiled: dict[Any, Any] = dataclasses.field(default_factory=dict)  # by the batch's shapes

    def initial_state(self, seed: Array, given: Any = None, salt: Array | int = 0) -> State:
        """`given` holds variables to start from. The others are drawn, by the seed and the `salt`."""
        variables, own = self.problem.draw(seed ^ salt, given or {})
        average = variables if self.config.train.average_decay else None
        state = State(jnp.zeros((), jnp.int32), seed, variables, average, None, own)
        parameters = without(state.joined["params"], self.problem.frozen)
        return state._replace(optimizer=self.rules(Constants()).optimizer.init(parameters))

    def step(self, state: State, batch: RawBatch, constants: Constants) -> tuple[State, Measurements]:
        return self.update(state, self.augment(state.seed, state.step, batch), constants)

    def augment(self, seed: Array, step: Array, batch: RawBatch) -> Batch:
        """The batch as an objective gets it."""
        config, classes = self.config, self.problem.classes
        with devices.building_for(self.target):
            targets = dense_targets(batch.targets, classes)
            images, targets = augment_batch(_keys(seed, step)[0], batch.images, targets, config.augment, config.data)
        return {"images": images[: self.batch_size]} | ({"targets": targets[: self.batch_size]} if classes else {})

    def update(self, state: State, batch: Batch, constants: Constants) -> tuple[State, Measurements]:
        """One update of the variables, from a batch that has been augmented."""
        options, count, rules, variables = self.config.train, state.step + 1, self.rules(constants), state.joined
        with devices.building_for(self.target):
            measurements, statistics, gradients = self.problem.accumulate(
                rules.loss, (variables, constants.frozen_models), _keys(state.seed, state.step)[1], batch
            )
        parameters, rest = self.problem.free(variables)
        gradients = optax.tree.cast_like(gradients, parameters)
        updates, optimizer = rules.optimizer.update(gradients, state.optimizer, parameters)
        optimizer = optax.tree.cast_like(optimizer, state.optimizer)  # which a float32 rate would widen from 16 bits
        changed = updated(rest, statistics, self.problem.norms, options.batch_norm_momentum, count)
        changed["params"] = optax.apply_updates(parameters, updates)
        new = state.with_joined({name: overlaid(tree, changed.get(name, {})) for name, tree in variables.items()})
        if options.average_decay:
            new = new._replace(average=running_average(state.average, new.variables, options.average_decay, count))
        measurements |= {"gradient_norm": optax.tree.norm(gradients), "learning_rate": rules.schedule(state.step)}
        return new._replace(step=count, optimizer=optimizer), measurements

    @functools.cached_property
    def state_shapes(self) -> State:
        return jax.eval_shape(self.initial_state, jax.ShapeDtypeStruct((), "uint32"))

    def state_layout(self) -> Any:
        with devices.building_for(self.target):
            is_sharded = self.config.train.is_sharded
            return devices.layout(self.state_shapes, spread=True) if is_sharded else devices.replicated()

    @functools.cached_property
    def jitted_start(self) -> Any:
        return compiling.jit(self.initial_state, self.target.platform, True, out_shardings=self.state_layout())

    def jitted_step(self) -> Any:
        layouts = self.state_layout(), jax.NamedSharding(self.target.mesh, jax.P())
        return compiling.jit(self.step, self.target.platform, donate_argnums=0, out_shardings=layouts)

    @functools.cached_property
    def forward_flops(self) -> int:
        """For one image, in evaluation."""
        variables = self.state_shapes.variables
        learning = jax.tree.map(lambda _: False, variables)
        return count_flops(self.problem.network, variables, self.config.data.shape, learning)

    def flops(self, size: tuple[int, int]) -> int:
        """Of a step on images of this size, with one pass through the network."""
        variables, problem = self.state_shapes.variables, self.problem
        learning = path_aware_map(lambda path, _: path[0] == "params" and path[1:] not in problem.frozen, variables)
        return self.batch_size * count_flops(problem.network, variables, (*size, self.config.data.channels), learning)


def _keys(seed: Array, step: Array) -> Array:
    """For a step's augmentation, and for its objective."""
    return jax.random.split(jax.random.fold_in(jax.random.split(jax.random.key(seed))[1], step))
