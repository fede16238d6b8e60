"""From an architecture to its Flax module and its variables."""

import importlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict

from imgcls.models import family_of
from imgcls.models.layers import Network


def build(
    architecture: Mapping[str, Any], outputs: int, precision: str = "float32", rematerialise: bool = False
) -> Network:
    """The module for an architecture as `imgcls.config.architecture` gives it, or as JSON kept it."""
    arguments: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in architecture.items()
    }
    if "arguments" in arguments:
        arguments["arguments"] = json.dumps(arguments["arguments"])  # a module's fields must be hashable
    network = getattr(
        importlib.import_module(f"imgcls.models.{arguments.pop('family')}.module"), str(family_of(architecture).module)
    )
    return network(outputs=outputs, dtype=jnp.dtype(precision), rematerialise=rematerialise, **arguments)


def initial_variables(network: Network, image: tuple[int, ...], seed: jax.Array | int) -> dict[str, Any]:
    """For images of this shape."""
    drawn = network.init(jax.random.split(jax.random.key(seed))[0], jnp.zeros((1, *image)))
    return {"params": {}, "batch_stats": {}} | plain(drawn)


def plain(variables: Any) -> dict[str, Any]:
    """With plain arrays in every collection. What a module only sows is dropped."""
    values = flatten_dict(nn.meta.unbox(variables))
    return unflatten_dict({path: jnp.asarray(value) for path, value in values.items() if not isinstance(value, tuple)})


def for_any_batch(apply: Callable[[Any, jax.Array], Any]) -> Callable[[Any, jax.Array], Any]:
    """For a batch of symbolic size. A user's module that needs the size as a number is mapped over single images."""

    def one(variables: Any, image: jax.Array) -> Any:
        return jax.tree.map(lambda batch: batch[0], apply(variables, image[None]))

    def whole(variables: Any, images: jax.Array) -> Any:
        try:
            return apply(variables, images)
        except TypeError, ValueError, IndexError:
            return jax.vmap(one, (None, 0))(variables, images)

    return whole
