"""The Vision Transformer (Dosovitskiy et al., 2020), with the variations of Beyer et al. (2022)."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from imgcls.models.attention import attend
from imgcls.models.custom.module import call
from imgcls.models.layers import Network, Stages, branch_rates, broadcast, dense, drop, drop_branch, gelu, layer_norm
from imgcls.models.vit.positions import resample, sincos_positions

XAVIER = nn.initializers.xavier_uniform()
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": gelu,
    "gelu_tanh": nn.gelu,
    "gelu_sigmoid": lambda x: x * nn.sigmoid(1.702 * x),
    "swiglu": lambda x: nn.silu(x[..., : x.shape[-1] // 2]) * x[..., x.shape[-1] // 2 :],
}


class Block(nn.Module):
    """A user's own block is given this one as `parts`, and may call its `attention` and its `mlp`."""

    heads: int
    mlp_ratio: float
    activation: str
    epsilon: float
    layer_scale: bool
    attention_bias: bool
    dropout: float
    attention_dropout: float
    drop_rate: float
    own_block: str | None = None
    own_attention: str | None = None
    arguments: str = "{}"
    maps: Callable[[Array], None] | None = None  # which is given the attention's weights

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        if self.own_block:
            return call(self.own_block, self.arguments, x, self, train)
        x += self.attention(x, train)
        return x + self.mlp(x, train)

    def attention(self, x: Array, train: bool) -> Array:
        """What the first half of the block adds to the tokens `[batch, tokens, width]`."""
        batch, tokens, width = x.shape
        y = layer_norm(x, self.epsilon, "attention_norm")
        y = dense(y, 3 * width, "query_key_value", XAVIER, self.attention_bias)
        heads = jnp.unstack(y.reshape(batch, tokens, 3, self.heads, -1), axis=2)
        usual = functools.partial(attend, dropout=self.attention_dropout, train=train, maps=self.maps)
        y = call(self.own_attention, self.arguments, *heads, usual, train) if self.own_attention else usual(*heads)
        return self._branch(dense(y.reshape(x.shape), width, "attention_out", XAVIER), "attention_scale", train)

    def mlp(self, x: Array, train: bool) -> Array:
        """What the second half adds."""
        width = x.shape[-1]
        y = dense(layer_norm(x, self.epsilon, "mlp_norm"), max(round(self.mlp_ratio * width), 1), "mlp_in", XAVIER)
        y = dense(drop(ACTIVATIONS[self.activation](y), self.dropout, train), width, "mlp_out", XAVIER)
        return self._branch(y, "mlp_scale", train)

    @nn.nowrap
    def _branch(self, y: Array, scale_name: str, train: bool) -> Array:
        if self.layer_scale:
            y *= broadcast(self.param(scale_name, nn.initializers.ones, y.shape[-1:]), y.shape, y.dtype)
        return drop_branch(drop(y, self.dropout, train), self.drop_rate, train)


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
    # What published checkpoints vary.
    activation: str = "gelu"
    epsilon: float = 1e-6
    layer_scale: bool = False
    attention_bias: bool = True
    position_grid: tuple[int, int] | None = None  # that the positions were made for; by default the image's
    block: str | None = None
    attention: str | None = None
    arguments: str = "{}"

    def stages(self, x: Array, train: bool, attention_maps: bool = False) -> Stages:
        x = drop(self._tokens(x), self.dropout, train)
        yield "tokens", x
        block_type, maps = Block if attention_maps else self.block_type(Block, 2), list[Array]()
        shared = self.heads, self.mlp_ratio, self.activation, self.epsilon, self.layer_scale, self.attention_bias
        own = self.block, self.attention, self.arguments, maps.append if attention_maps else None
        for index, rate in enumerate(branch_rates(self.stochastic_depth, self.depth)):
            x = block_type(*shared, self.dropout, self.attention_dropout, rate, *own, name=f"block{index}")(x, train)
            yield f"block{index}", x
            if maps:
                yield f"attention{index}", maps.pop()
        x = layer_norm(x, self.epsilon, "last_norm")
        yield "last_norm", x
        if self.pool == "token_and_mean":
            x = jnp.concatenate([x[:, 0], x[:, 1:].mean(axis=1)], axis=1)
        else:
            x = x[:, 0] if self.pool == "token" else x.mean(axis=1)
        yield "features", jnp.tanh(dense(x, self.width, "hidden")) if self.head == "mlp" else x

    @nn.nowrap
    def _tokens(self, images: Array) -> Array:
        patch = (self.patch_size, self.patch_size)
        x = nn.Conv(self.width, patch, patch, "VALID", dtype=images.dtype, name="patches")(images)
        batch, rows, columns, width = x.shape
        x, extra = x.reshape(batch, rows * columns, width), int(self.pool != "mean")
        if extra:
            token = self.param("class_token", nn.initializers.zeros, (1, 1, width))
            x = jnp.concatenate([broadcast(token, (batch, 1, width), x.dtype), x], axis=1)
        grid = self.position_grid or (rows, columns)
        if self.positions == "learned":
            start = nn.initializers.normal(width**-0.5)
            table = self.param("position_embedding", start, (1, extra + grid[0] * grid[1], width))[0]
        else:
            table = jnp.asarray(np.pad(sincos_positions(*grid, width), ((extra, 0), (0, 0))))
        table = jnp.concatenate([table[:extra], resample(table[extra:], grid, (rows, columns))])
        return x + broadcast(table, x.shape, x.dtype)
