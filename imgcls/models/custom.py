"""A model or a block in a user's own file."""

import json
from typing import Any

import flax.linen as nn
from jax import Array

from imgcls.config import code
from imgcls.errors import UserError
from imgcls.models.layers import Network


def call(reference: str, arguments: str, *inputs: Any) -> Array:
    """A function, or a Flax module whose fields are the `arguments`."""
    own: Any = code.load(reference, json.loads(arguments), len(inputs))
    with nn.intercept_methods(_batch_statistics):
        return own(name="own")(*inputs) if isinstance(own.func, type) else own(*inputs)


def _batch_statistics(method: Any, arguments: Any, keywords: Any, context: Any) -> Any:
    """The step averages the statistics of batches. Flax's BatchNorm would have averaged them once already."""
    if isinstance(context.module, nn.BatchNorm):
        object.__setattr__(context.module, "momentum", 0.0)
    return method(*arguments, **keywords)


class Custom(Network):
    module: str
    arguments: str = "{}"

    def features(self, x: Array, train: bool) -> Array:
        features = call(self.module, self.arguments, x, train)
        if features.ndim != 2:
            raise UserError(f"{code.shown(self.module)} must give features [batch, width], not {features.shape}.")
        return features
