"""GoogLeNet (Szegedy et al., 2014) as torchvision counts it: BatchNorm, 3×3 for 5×5, no auxiliary heads."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from imgcls.models.layers import Network, Stages, batch_norm, convolve, drop, max_pool

# By stage: the size of the pool before it, and each block's widths in the order of the paper's table 1.
STAGES = (
    (3, ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64))),
    (
        3,
        (
            (192, 96, 208, 16, 48, 64),
            (160, 112, 224, 24, 64, 64),
            (128, 128, 256, 24, 64, 64),
            (112, 144, 288, 32, 64, 64),
            (256, 160, 320, 32, 128, 128),
        ),
    ),
    (2, ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128))),
)
ROUND_UP = (0, 1)  # padding that makes a pool of stride 2 keep a last, partial window


def unit(x: Array, width: int, size: int, train: bool, name: str, stride: int = 1) -> Array:
    x = convolve(x, width, size, f"{name}_conv", stride)
    return nn.relu(batch_norm(x, train, f"{name}_norm", epsilon=1e-3))


class Inception(nn.Module):
    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        point, wide_in, wide, narrow_in, narrow, pooled = self.widths
        branches = (
            unit(x, point, 1, train, "point"),
            unit(unit(x, wide_in, 1, train, "wide_in"), wide, 3, train, "wide"),
            unit(unit(x, narrow_in, 1, train, "narrow_in"), narrow, 3, train, "narrow"),
            unit(max_pool(x, 3, 1, (1, 1)), pooled, 1, train, "pooled"),
        )
        return jnp.concatenate(branches, axis=-1)


class GoogLeNet(Network):
    dropout: float

    def stages(self, x: Array, train: bool) -> Stages:
        x = max_pool(unit(x, 64, 7, train, "stem0", stride=2), 3, 2, ROUND_UP)
        x = unit(unit(x, 64, 1, train, "stem1"), 192, 3, train, "stem2")
        yield "stem", x
        for stage, (pool, blocks) in enumerate(STAGES):
            x = max_pool(x, pool, 2, ROUND_UP)
            for index, widths in enumerate(blocks):
                x = Inception(widths, name=f"block{stage}_{index}")(x, train)
            yield f"stage{stage}", x
        yield "features", drop(x.mean(axis=(1, 2)), self.dropout, train)
