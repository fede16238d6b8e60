"""The Vision Transformer (Dosovitskiy et al., 2020), with the variations of Beyer et al. (2022)."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from imgcls.models.layers import Network, branch_rates, dense, drop, drop_branch

XAVIER = nn.initializers.xavier_uniform()


def sincos_positions(rows: int, columns: int, width: int) -> np.ndarray:
    """`[rows * columns, width]`: sines and cosines of the column, then of the row."""
    y, x = np.mgrid[:rows, :columns].reshape(2, -1, 1) * 10_000.0 ** -np.linspace(0, 1, width // 4)
    return np.concatenate([np.sin(x), np.cos(x), np.sin(y), np.cos(y)], axis=1)


def layer_norm(x: Array, name: str) -> Array:
    return nn.LayerNorm(epsilon=1e-6, dtype=x.dtype, name=name)(x)


class Block(nn.Module):
    heads: int
    mlp_ratio: float
    dropout: float
    attention_dropout: float
    drop_rate: float

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        batch, tokens, width = x.shape
        y = dense(layer_norm(x, "attention_norm"), 3 * width, "query_key_value", XAVIER)
        query, key, value = jnp.unstack(y.reshape(batch, tokens, 3, self.heads, -1), axis=2)
        scores = jnp.einsum("bqhd,bkhd->bhqk", query * query.shape[-1] ** -0.5, key)
        weights = nn.softmax(scores.astype(jnp.float32)).astype(x.dtype)
        y = jnp.einsum("bhqk,bkhd->bqhd", drop(weights, self.attention_dropout, train), value)
        y = dense(y.reshape(x.shape), width, "attention_out", XAVIER)
        x = x + drop_branch(drop(y, self.dropout, train), self.drop_rate, train)

        y = dense(layer_norm(x, "mlp_norm"), max(round(self.mlp_ratio * width), 1), "mlp_in", XAVIER)
        y = dense(drop(nn.gelu(y, approximate=False), self.dropout, train), width, "mlp_out", XAVIER)
        return x + drop_branch(drop(y, self.dropout, train), self.drop_rate, train)


class ViT(Network):
    patch_size: int
    width: int
    depth: int
    heads: int
    mlp_ratio: float
    pool: str
    positions: str
    head: str
    dropout: float
    attention_dropout: float
    stochastic_depth: float

    def features(self, x: Array, train: bool) -> Array:
        x = drop(self._tokens(x), self.dropout, train)
        for index, rate in enumerate(branch_rates(self.stochastic_depth, self.depth)):
            block = Block(self.heads, self.mlp_ratio, self.dropout, self.attention_dropout, rate, name=f"block{index}")
            x = block(x, train)
        x = layer_norm(x, "last_norm")
        x = x[:, 0] if self.pool == "token" else x.mean(axis=1)
        return jnp.tanh(dense(x, self.width, "hidden")) if self.head == "mlp" else x

    @nn.nowrap
    def _tokens(self, images: Array) -> Array:
        patch = (self.patch_size, self.patch_size)
        x = nn.Conv(self.width, patch, patch, "VALID", dtype=images.dtype, name="patches")(images)
        batch, rows, columns, width = x.shape
        x = x.reshape(batch, rows * columns, width)
        if self.positions == "sincos":
            x += sincos_positions(rows, columns, width).astype(x.dtype)
        if self.pool == "token":
            token = self.param("class_token", nn.initializers.zeros, (1, 1, width))
            x = jnp.concatenate([jnp.tile(token.astype(x.dtype), (batch, 1, 1)), x], axis=1)
        if self.positions == "learned":
            start = nn.initializers.normal(width**-0.5)
            x += self.param("position_embedding", start, (1, *x.shape[1:])).astype(x.dtype)
        return x
