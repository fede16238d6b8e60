"""Logistic regression on pixels."""

import flax.linen as nn
from jax import Array

from imgcls.models.layers import Network, Stages, flatten


class Linear(Network):
    def stages(self, x: Array, train: bool) -> Stages:
        yield "features", flatten(x)

    def head_initializer(self) -> nn.initializers.Initializer:
        return nn.initializers.zeros
