"""A small CNN: for each width, `depth` times (3×3 convolution, BatchNorm, ReLU), then a 2×2 max-pool."""

import flax.linen as nn
from jax import Array

from imgcls.models.layers import Network, Stages, batch_norm, convolve, dense, drop, flatten, max_pool


class CNN(Network):
    widths: tuple[int, ...]
    depth: int
    hidden_width: int
    dropout: float

    def stages(self, x: Array, train: bool) -> Stages:
        for stage, width in enumerate(self.widths):
            for index in range(self.depth):
                x = convolve(x, width, 3, f"conv{stage}_{index}")
                x = nn.relu(batch_norm(x, train, f"norm{stage}_{index}"))
            x = max_pool(x, 2, 2)
            yield f"stage{stage}", x
        x = flatten(x)
        if self.hidden_width:
            x = nn.relu(dense(x, self.hidden_width, "hidden"))
        yield "features", drop(x, self.dropout, train)
