"""Softmax attention over `[batch, tokens, heads, width]`."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from imgcls.models.layers import drop


def attend(query: Array, key: Array, value: Array, dropout: float, train: bool) -> Array:
    if _cudnn_suits(query) and not (train and dropout):
        return jax.nn.dot_product_attention(query, key, value, implementation="cudnn")
    scores = jnp.einsum("bqhd,bkhd->bhqk", query * query.shape[-1] ** -0.5, key)
    weights = nn.softmax(scores.astype(jnp.float32)).astype(query.dtype)
    return jnp.einsum("bhqk,bkhd->bqhd", drop(weights, dropout, train), value)


def _cudnn_suits(query: Array) -> bool:
    """It never stores the scores. It needs 16 bits, and NVIDIA's Ampere or later."""
    batch, _, _, width = query.shape
    fits = query.dtype == jnp.bfloat16 and width % 8 == 0 and width <= 128 and not jax.export.is_symbolic_dim(batch)
    device = jax.local_devices()[0]
    fits = fits and batch % jax.device_count() == 0  # its kernel is divided by example
    return fits and "NVIDIA" in device.device_kind and float(device.compute_capability) >= 8
