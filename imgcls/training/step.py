"""The training step: `(state, batch, scalars) -> (state, metrics)`, the same code on any number of devices."""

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
from imgcls.models.building import initial_variables
from imgcls.models.flops import count_flops
from imgcls.models.layers import Network
from imgcls.runtime import compiling, devices
from imgcls.training.freezing import Path, overlaid, without
from imgcls.training.losses import LossFunction
from imgcls.training.statistics import batch_norms, reported, running_average, updated
from imgcls.training.strategies import STRATEGIES
from imgcls.training.targets import Targets, dense_targets


class State(NamedTuple):
    step: Array  # updates so far
    seed: Array
    variables: Any  # `params`, `batch_stats`, and any other collection of a user's module
    average: Any  # of the variables; None unless averaging is on
    optimizer: Any

    @property
    def served(self) -> Any:
        return self.variables if self.average is None else self.average


class Batch(NamedTuple):
    """Padded so that every device has whole groups to augment. The step drops the padding after that."""

    images: Array  # [padded, height, width, channels], uint8
    targets: Targets


class Scalars(NamedTuple):
    """Keys that are arguments of the step, so that runs which differ only in them share its compiled code."""

    learning_rate: Any
    weight_decay: Any
    label_smoothing: Any


class Rules(NamedTuple):
    loss: LossFunction
    schedule: optax.Schedule
    optimizer: optax.GradientTransformation


@dataclasses.dataclass(frozen=True)
class Learner:
    """What a step is made of. `initial_state` and `step` are pure, and meant for `jax.jit`."""

    config: Config  # whose seed and scalars are not read
    network: Network
    rules: Callable[[Scalars], Rules]
    target: devices.Target
    batch_size: int
    classes: int
    frozen: frozenset[Path]
    norms: frozenset[Path]  # the modules that are BatchNorms
    parameters: int
    compiled: dict[Any, Any] = dataclasses.field(default_factory=dict)  # by the batch's shapes

    @functools.cached_property
    def jitted_start(self) -> Any:
        return compiling.jit(self.initial_state, self.target.platform, True, out_shardings=self.state_layout())

    @functools.cached_property
    def forward_flops(self) -> int:
        """For one image, in evaluation."""
        variables, data = self.state_shapes.variables, self.config.data
        learning = jax.tree.map(lambda _: False, variables)
        return count_flops(self.network, variables, (*data.image_size, data.channels), learning)

    @functools.cached_property
    def state_shapes(self) -> State:
        return jax.eval_shape(self.initial_state, jax.ShapeDtypeStruct((), "uint32"))

    def state_layout(self) -> Any:
        with devices.building_for(self.target):
            return (
                devices.layout(self.state_shapes, spread=True) if self.config.train.is_sharded else devices.replicated()
            )

    def jitted_step(self) -> Any:
        layouts = self.state_layout(), jax.NamedSharding(self.target.mesh, jax.P())
        return compiling.jit(self.step, self.target.platform, donate_argnums=0, out_shardings=layouts)

    def argument_shapes(self, size: tuple[int, int], targets: Targets) -> tuple[State, Batch, Scalars]:
        """Of a step on images of this size, as they lie on the target. `targets` are those of any examples."""
        with devices.building_for(self.target):
            count, shapes = devices.padded_size(self.batch_size, self.config.augment.group_size), self.state_shapes
            rows = functools.partial(jax.ShapeDtypeStruct, sharding=devices.by_example())
            layout = devices.layout(shapes, self.config.train.is_sharded)
            scalar = jax.ShapeDtypeStruct((), "float32", sharding=devices.replicated())
        images: Any = rows((count, *size, self.config.data.channels), "uint8")
        return (
            jax.tree.map(lambda leaf, sharding: leaf.update(sharding=sharding), shapes, layout),
            Batch(images, jax.tree.map(lambda each: rows((count, *each.shape[1:]), each.dtype), targets)),
            Scalars(scalar, scalar, scalar),
        )

    def flops(self, size: tuple[int, int]) -> int:
        """Of a step on images of this size."""
        variables = self.state_shapes.variables
        learning = path_aware_map(lambda path, _: path[0] == "params" and path[1:] not in self.frozen, variables)
        return self.batch_size * count_flops(self.network, variables, (*size, self.config.data.channels), learning)

    def initial_state(self, seed: Array, given: Any = None, salt: Array | int = 0) -> State:
        """`given` holds variables to start from. The others are drawn, by the seed and the `salt`."""
        drawn = initial_variables(self.network, self.config.data.shape, seed ^ salt)
        if self.config.head.start == "zeros":
            drawn["params"]["head"]["kernel"] *= 0
        variables = {name: overlaid(tree, (given or {}).get(name, {})) for name, tree in drawn.items()}
        average = variables if self.config.train.average_decay else None
        optimizer = self.rules(Scalars(1.0, 0.0, 0.0)).optimizer.init(without(variables["params"], self.frozen))
        return State(jnp.zeros((), jnp.int32), seed, variables, average, optimizer)

    def step(self, state: State, batch: Batch, scalars: Scalars) -> tuple[State, dict[str, Any]]:
        options, count, rules = self.config.train, state.step + 1, self.rules(scalars)
        key = jax.random.fold_in(jax.random.split(jax.random.key(state.seed))[1], state.step)
        augment_key, dropout_key = jax.random.split(key)
        with devices.building_for(self.target):
            targets = dense_targets(batch.targets, self.classes)
            images, targets = augment_batch(augment_key, batch.images, targets, self.config.augment, self.config.data)
            loss, statistics, gradients = self._accumulate(rules.loss, state.variables, dropout_key, images, targets)

        parameters, rest = self._free(state.variables)
        gradients = optax.tree.cast_like(gradients, parameters)
        updates, optimizer = rules.optimizer.update(gradients, state.optimizer, parameters)
        optimizer = optax.tree.cast_like(optimizer, state.optimizer)  # which a float32 rate would widen from 16 bits
        changed = updated(rest, statistics, self.norms, options.batch_norm_momentum, count)
        changed["params"] = optax.apply_updates(parameters, updates)
        variables = {name: overlaid(tree, changed.get(name, {})) for name, tree in state.variables.items()}
        average = (
            running_average(state.average, variables, options.average_decay, count) if options.average_decay else None
        )
        metrics = {
            "loss": loss,
            "gradient_norm": optax.tree.norm(gradients),
            "learning_rate": rules.schedule(state.step),
        }
        return State(count, state.seed, variables, average, optimizer), metrics

    def _free(self, variables: Any) -> tuple[Any, Any]:
        """What is not frozen: the parameters, and the other collections."""
        free = {name: without(tree, self.frozen) for name, tree in variables.items()}
        return free.pop("params"), free

    def _loss_and_gradients(
        self, loss_of: LossFunction, variables: Any, key: Array, images: Array, targets: Array
    ) -> Any:
        """The loss, the report of the statistics, and the gradients."""
        free, rest = self._free(variables)
        keys = {"dropout": key, "params": jax.random.fold_in(key, 1)}  # Flax draws all other streams from the second

        def forward(parameters: Any) -> tuple[Array, Any]:
            whole = variables | {"params": overlaid(variables["params"], parameters)}
            with batch_norms(self.frozen):
                result: Any = self.network.apply(whole, images, True, rngs=keys, mutable=list(rest))
            output, changed = result
            return loss_of(output.logits, targets), reported(rest, changed, self.norms)

        (loss, statistics), gradients = jax.value_and_grad(forward, has_aux=True)(free)
        return loss, statistics, gradients

    def _accumulate(self, loss: LossFunction, variables: Any, key: Array, images: Array, targets: Array) -> Any:
        """`_loss_and_gradients`, averaged over the parts of the batch."""
        parts = self.config.train.accumulate
        means = STRATEGIES[self.config.train.strategy](functools.partial(self._loss_and_gradients, loss))

        def add_part(total: Any, part: tuple[Array, ...]) -> tuple[Any, None]:
            return optax.tree.add_scale(total, 1 / parts, means(variables, *part)), None

        def split(array: Array) -> Array:
            # A part takes every n-th example, so it draws alike on all devices.
            return array[: self.batch_size].reshape(-1, parts, *array.shape[1:]).swapaxes(0, 1)

        parameters, rest = self._free(variables)
        total = optax.tree.zeros_like((jnp.zeros(()), reported(rest, rest, self.norms), parameters), jnp.float32)
        inputs = jax.random.split(key, parts), split(images), split(targets)
        if parts > 1 and self.target.platform != "cpu":
            return jax.lax.scan(add_part, total, inputs)[0]
        # Inside a scan, even an unrolled one, XLA's convolution gradients for the CPU are 30 times slower.
        for part in zip(*inputs, strict=True):
            total, _ = add_part(*jax.lax.optimization_barrier((total, part)))
        return total
