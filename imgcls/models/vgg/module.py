"""VGG (Simonyan and Zisserman, 2014)."""

import flax.linen as nn
from jax import Array

from imgcls.models.layers import Network, Stages, batch_norm, convolve, dense, drop, flatten, max_pool


class VGG(Network):
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    batch_norm: bool
    hidden_width: int
    dropout: float

    def stages(self, x: Array, train: bool) -> Stages:
        for stage, (width, depth) in enumerate(zip(self.widths, self.depths, strict=True)):
            for index in range(depth):
                x = convolve(x, width, 3, f"conv{stage}_{index}", bias=True)
                x = nn.relu(batch_norm(x, train, f"norm{stage}_{index}") if self.batch_norm else x)
            x = max_pool(x, 2, 2)
            yield f"stage{stage}", x
        x = flatten(x)
        for index in range(2 if self.hidden_width else 0):
            x = drop(nn.relu(dense(x, self.hidden_width, f"hidden{index}")), self.dropout, train)
        yield "features", x
