"""The gradients of an objective, for a network and the objective's own layers."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from imgcls.config import Config
from imgcls.models.building import initial_variables
from imgcls.models.layers import Network
from imgcls.objectives import Batch, Measurements, Model
from imgcls.objectives.running import OWN, objective_module
from imgcls.runtime import devices
from imgcls.runtime.errors import UserError
from imgcls.training.freezing import Path, overlaid, without
from imgcls.training.losses import LossFunction
from imgcls.training.statistics import batch_norms, reported
from imgcls.training.strategies import STRATEGIES

Weights = tuple[Any, Any]  # the variables of the network and the objective, joined; and those of the frozen models
Results = tuple[Measurements, Any, Any]  # the measurements with the loss, the report of the statistics, the gradients
OBJECTIVE_STREAM = 2**31  # apart from the streams of a model's passes


@dataclasses.dataclass(frozen=True)
class Problem:
    """What is minimised, and which variables that may change."""

    config: Config
    network: Network
    classes: int  # of the targets; 0 without labels
    frozen_models: Mapping[str, Callable[..., Any]]  # each takes its variables and images
    frozen: frozenset[Path] = frozenset()  # the variables that do not change
    norms: frozenset[Path] = frozenset()  # the modules that are BatchNorms
    measurements: tuple[str, ...] = ()  # their names
    draw_own: Callable[[Any, Array], Any] = lambda variables, key: None  # the objective's variables

    def draw(self, seed: Array, given: Any) -> tuple[Any, Any]:
        """The network's variables, which are new unless they are `given`; and then the objective's."""
        drawn = initial_variables(self.network, self.config.data.shape, seed)
        if self.config.head.start == "zeros" and "head" in drawn["params"]:
            drawn["params"]["head"]["kernel"] *= 0
        variables = {name: overlaid(tree, given.get(name, {})) for name, tree in drawn.items()}
        return variables, self.draw_own(variables, jax.random.fold_in(jax.random.key(seed), OBJECTIVE_STREAM))

    def free(self, variables: Any) -> tuple[Any, Any]:
        """What is not frozen: the parameters, and the other collections."""
        free = {name: without(tree, self.frozen) for name, tree in variables.items()}
        return free.pop("params"), free

    def bind(self, loss: LossFunction, weights: Weights, key: Array, batch: Batch) -> tuple[Model, nn.Module, Any]:
        """The model that the objective will call, the objective as a module, and the random keys of its layers."""
        variables, frozen = weights
        of_network = {
            name: {module: tree[module] for module in tree if module != OWN} for name, tree in variables.items()
        }
        model = Model(
            self.network, of_network, key, functools.partial(self._checked_loss, loss), tuple(self.free(variables)[1])
        )
        own_key, *layer_keys = jax.random.split(jax.random.fold_in(key, OBJECTIVE_STREAM), 3)
        if axis := devices.pmap_axis():  # where all devices get the same key
            own_key = jax.random.fold_in(own_key, jax.lax.axis_index(axis))
        others = {name: functools.partial(apply, frozen[name]) for name, apply in self.frozen_models.items()}
        module = objective_module(self.config.train, model, dict(batch), own_key, others)
        return model, module, dict(zip(("params", "dropout"), layer_keys, strict=True))

    def accumulate(self, loss: LossFunction, weights: Weights, key: Array, batch: Batch) -> Results:
        """Means over the batch, which is computed in `train.accumulate` parts."""
        parts = self.config.train.accumulate
        of_part = STRATEGIES[self.config.train.strategy](functools.partial(self._loss_and_gradients, loss))

        def add_part(total: Any, part: tuple[Array, Batch]) -> tuple[Any, None]:
            return optax.tree.add_scale(total, 1 / parts, of_part(weights, *part)), None

        def split(array: Array) -> Array:
            # A part takes every n-th example, so it draws alike on all devices.
            return array.reshape(-1, parts, *array.shape[1:]).swapaxes(0, 1)

        parameters, rest = self.free(weights[0])
        measurements = dict.fromkeys(("loss", *self.measurements), jnp.zeros(()))
        total = optax.tree.zeros_like((measurements, reported(rest, rest, self.norms), parameters), jnp.float32)
        inputs = jax.random.split(key, parts), jax.tree.map(split, batch)
        if parts > 1 and devices.target().platform != "cpu":
            return jax.lax.scan(add_part, total, inputs)[0]
        # Inside a scan, even an unrolled one, XLA's convolution gradients for the CPU are 30 times slower.
        for number in range(parts):
            part = jax.tree.map(operator.itemgetter(number), inputs)
            total, _ = add_part(*jax.lax.optimization_barrier((total, part)))
        return total

    def _checked_loss(self, loss: LossFunction, logits: Array, targets: Array) -> Array:
        """Arrays of other shapes would be broadcast, and give a loss that means nothing."""
        wanted = (len(logits), 1 if self.config.task == "binary" else self.classes), (len(logits), self.classes)
        if (logits.shape, targets.shape) != wanted:
            raise UserError(
                f"With the {self.classes:,} classes of this data, model.loss takes logits of shape {wanted[0]} and "
                f"targets of shape {wanted[1]}, not {logits.shape} and {targets.shape}."
            )
        return loss(logits, targets)

    def _loss_and_gradients(self, loss: LossFunction, weights: Weights, key: Array, batch: Batch) -> Results:
        variables, frozen = weights
        free, rest = self.free(variables)

        def forward(parameters: Any) -> tuple[Array, Any]:
            whole = variables | {"params": overlaid(variables["params"], parameters)}
            model, objective, keys = self.bind(loss, (whole, frozen), key, batch)
            with batch_norms(self.frozen):
                result: Any = objective.apply(whole, rngs=keys, mutable=list(rest))
            (value, measurements), changed = result
            reports = [reported(rest, overlaid(changed, each), self.norms) for each in model.changes or [{}]]
            return value, (measurements | {"loss": value}, jax.tree.map(lambda *each: sum(each) / len(each), *reports))

        gradients, (measurements, statistics) = jax.grad(forward, has_aux=True)(free)
        return measurements, statistics, gradients
