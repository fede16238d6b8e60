"""ResNet (He et al., 2015), for ImageNet and for CIFAR. A bottleneck strides in its 3×3 layer (v1.5)."""

import functools

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from imgcls.models.custom.module import call
from imgcls.models.layers import Network, Stages, batch_norm, branch_rates, convolve, drop, drop_branch, max_pool


def basic(x: Array, width: int, out: int, stride: int, train: bool) -> Array:
    x = nn.relu(batch_norm(convolve(x, width, 3, "conv0", stride), train, "norm0"))
    return convolve(x, out, 3, "conv1")


def bottleneck(x: Array, width: int, out: int, stride: int, train: bool) -> Array:
    x = nn.relu(batch_norm(convolve(x, width, 1, "conv0"), train, "norm0"))
    x = nn.relu(batch_norm(convolve(x, width, 3, "conv1", stride), train, "norm1"))
    return convolve(x, out, 1, "conv2")


BRANCHES = {"basic": basic, "bottleneck": bottleneck}


class Block(nn.Module):
    branch: str
    shortcut: str
    last_scale: float
    drop_rate: float
    arguments: str  # of a user's own branch

    @nn.compact
    def __call__(self, x: Array, width: int, out: int, stride: int, train: bool) -> Array:
        branch = BRANCHES.get(self.branch) or functools.partial(call, self.branch, self.arguments)
        y = branch(x, width, out, stride, train)
        y = batch_norm(y, train, "last_norm", scale=self.last_scale)
        if self.shortcut == "pad":
            extra = y.shape[-1] - x.shape[-1]
            x = jnp.pad(x[:, ::stride, ::stride], ((0, 0), (0, 0), (0, 0), (extra // 2, extra - extra // 2)))
        elif stride > 1 or x.shape != y.shape:
            x = batch_norm(convolve(x, y.shape[-1], 1, "shortcut_conv", stride), train, "shortcut_norm")
        return nn.relu(x + drop_branch(y, self.drop_rate, train))


class ResNet(Network):
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    block: str
    stem: str
    shortcut: str
    zero_last_scale: bool
    dropout: float
    stochastic_depth: float
    stem_width: int | None = None  # by default the first of `widths`
    expansion: int = 4  # of a bottleneck's output over its inside
    arguments: str = "{}"

    def stages(self, x: Array, train: bool) -> Stages:
        size, stride = (7, 2) if self.stem == "imagenet" else (3, 1)
        x = convolve(x, self.stem_width or self.widths[0], size, "stem_conv", stride)
        x = nn.relu(batch_norm(x, train, "stem_norm"))
        if self.stem == "imagenet":
            x = max_pool(x, 3, 2, (1, 1))
        yield "stem", x
        expansion = self.expansion if self.block == "bottleneck" else 1
        last_scale = 0.0 if self.zero_last_scale else 1.0
        block_type = self.block_type(Block, 2, 3, 4, 5)
        rates = iter(branch_rates(self.stochastic_depth, sum(self.depths)))
        for stage, (width, depth) in enumerate(zip(self.widths, self.depths, strict=True)):
            for index in range(depth):
                name = f"block{stage}_{index}"
                block = block_type(self.block, self.shortcut, last_scale, next(rates), self.arguments, name=name)
                x = block(x, width, expansion * width, 2 if stage > 0 and index == 0 else 1, train)
                yield name, x
            yield f"stage{stage}", x
        yield "features", drop(x.mean(axis=(1, 2)), self.dropout, train)
