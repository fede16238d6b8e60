"""Softmax attention over `[batch, tokens, heads, width]`."""

from collections.abc import Callable
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from imgcls.models.layers import drop
from imgcls.runtime import devices


def attend(
    query: Array, key: Array, value: Array, dropout: float, train: bool, maps: Callable[[Array], None] | None = None
) -> Array:
    """`maps` is given the weights, `[batch, heads, queries, keys]`."""
    if _cudnn_suits(query) and not (train and dropout) and not maps:
        return devices.on_each_device(fused, query, key, value)
    scores = jnp.einsum("bqhd,bkhd->bhqk", query * query.shape[-1] ** -0.5, key)
    weights = nn.softmax(scores.astype(jnp.float32)).astype(query.dtype)
    if maps:
        maps(weights)
    return jnp.einsum("bhqk,bkhd->bqhd", drop(weights, dropout, train), value)


def fused(query: Array, key: Array, value: Array, implementation: Literal["cudnn", "xla"] = "cudnn") -> Array:
    """cuDNN's form, which never stores the scores. JAX refuses it an odd number of tokens, so one is masked out."""
    batch, tokens, _, _ = query.shape
    if tokens % 2 == 0:
        return jax.nn.dot_product_attention(query, key, value, implementation=implementation)
    query, key, value = (jnp.pad(each, ((0, 0), (0, 1), (0, 0), (0, 0))) for each in (query, key, value))
    lengths = jnp.full(batch, tokens, jnp.int32)
    return jax.nn.dot_product_attention(
        query, key, value, query_seq_lengths=lengths, key_value_seq_lengths=lengths, implementation=implementation
    )[:, :tokens]


def _cudnn_suits(query: Array) -> bool:
    """It needs 16 bits. A batch of unknown size is an export's, which may run anywhere."""
    batch, tokens, _, width = query.shape
    fits = query.dtype == jnp.bfloat16 and tokens > 1 and width % 8 == 0 and width <= 128
    return fits and not jax.export.is_symbolic_dim(batch) and devices.has_fused_attention()
