"""MLP-Mixer (Tolstikhin et al., 2021)."""

import flax.linen as nn
from jax import Array

from imgcls.models.layers import Network, Stages, branch_rates, dense, drop, drop_branch, gelu, layer_norm

EPSILON = 1e-6


class Block(nn.Module):
    token_ratio: float
    mlp_ratio: float
    dropout: float
    drop_rate: float

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        def mlp(y: Array, ratio: float, name: str) -> Array:
            hidden = gelu(dense(y, max(int(ratio * x.shape[-1]), 1), f"{name}_in"))
            y = dense(drop(hidden, self.dropout, train), y.shape[-1], f"{name}_out")
            return drop_branch(drop(y, self.dropout, train), self.drop_rate, train)

        x += mlp(layer_norm(x, EPSILON, "token_norm").mT, self.token_ratio, "token").mT
        return x + mlp(layer_norm(x, EPSILON, "mlp_norm"), self.mlp_ratio, "mlp")


class Mixer(Network):
    patch_size: int
    width: int
    depth: int
    token_ratio: float
    mlp_ratio: float
    dropout: float
    stochastic_depth: float

    def stages(self, x: Array, train: bool) -> Stages:
        patch = (self.patch_size, self.patch_size)
        x = nn.Conv(self.width, patch, patch, "VALID", dtype=x.dtype, name="patches")(x)
        x = x.reshape(x.shape[0], -1, self.width)
        yield "tokens", x
        block_type = self.block_type(Block, 2)
        for index, rate in enumerate(branch_rates(self.stochastic_depth, self.depth)):
            x = block_type(self.token_ratio, self.mlp_ratio, self.dropout, rate, name=f"block{index}")(x, train)
            yield f"block{index}", x
        x = layer_norm(x, EPSILON, "last_norm")
        yield "last_norm", x
        yield "features", x.mean(axis=1)
