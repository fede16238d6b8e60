"""Run an objective as part of a Flax module, so that the layers which it makes are its own variables."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from imgcls.config.schema import SUPERVISED, Train
from imgcls.objectives import Batch, Measurements, Model, supervised
from imgcls.runtime import code
from imgcls.runtime.errors import UserError, listing

OWN = "objective"  # the module that holds its variables, beside the network's
LOGGED = re.compile(
    "step|epoch|loss|learning_rate|gradient_norm|images_per_second|teraflops|flop_utilisation|input_wait"
    "|(validation|few_shot)_.*"
)


class _Scope(nn.Module):
    function: Callable[[], Any]

    @nn.compact
    def __call__(self) -> Any:
        return self.function()


def objective_module(options: Train, model: Model, batch: Batch, key: Array, frozen: Mapping[str, Any]) -> nn.Module:
    """A module without inputs that gives the loss and the measurements. The `frozen` models are passed by name."""
    name, arguments = options.objective, {**(options.objective_arguments or {}), **frozen}
    objective = supervised if name == SUPERVISED else code.load(name, arguments, 3)
    inner = functools.partial(_Scope, lambda: _checked(objective(model, batch, key), code.shown(name)), name=OWN)
    return _Scope(lambda: inner()(), parent=None)


def _checked(result: Any, name: str) -> tuple[Array, Measurements]:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        raise UserError(f"{name} must give (loss, measurements). The second is a dict, which may be empty.")
    loss, measurements = result
    if taken := sorted(filter(LOGGED.fullmatch, measurements)):
        raise UserError(f"{name} measures {listing(taken)}, which imgcls logs too. Choose another name.")
    for title, value in {"loss": loss, **measurements}.items():
        if jnp.shape(value) != ():
            raise UserError(
                f"{name} gives {title} of shape {jnp.shape(value)}. Take its mean, so that it is one number."
            )
    return jax.tree.map(jnp.float32, (loss, dict(measurements)))
