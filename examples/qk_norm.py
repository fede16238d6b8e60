"""Add QK-norm to a pretrained ViT: `imgcls train examples/qk_norm.py --data photos/ --workdir runs/qk_norm`."""

from collections.abc import Callable

import flax.linen as nn
from jax import Array
from ml_collections import ConfigDict

import imgcls


def normalised(query: Array, key: Array, value: Array, attend: Callable[..., Array]) -> Array:
    """Each is `[batch, tokens, heads, width]`, and `attend` is the usual attention."""
    query = nn.RMSNorm(dtype=query.dtype, name="query_norm")(query)
    key = nn.RMSNorm(dtype=key.dtype, name="key_norm")(key)
    return attend(query, key, value)


def get_config() -> ConfigDict:
    config = imgcls.configs("finetune")
    config.model.attention = "qk_norm.py:normalised"
    return config
