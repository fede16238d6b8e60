"""Logistic regression on pixels."""

import flax.linen as nn
from jax import Array

from imgcls.models.layers import Network, flatten


class Linear(Network):
    def features(self, x: Array, train: bool) -> Array:
        return flatten(x)

    def head_initializer(self) -> nn.initializers.Initializer:
        return nn.initializers.zeros
