"""Work through a batch a few images at a time, so that what lies between two operations stays in the cache."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from imgcls.runtime import devices

CHUNK = 2**20  # numbers in a chunk's largest array


def in_chunks(function: Callable[..., tuple[Any, Any]], numbers: int, *batches: Array) -> tuple[Any, Any]:
    """`function` makes `numbers` an image, and gives a sum over the images and a result for each, or None."""
    count = len(batches[0])
    size = max((size for size in range(1, CHUNK // numbers + 1)[:count] if count % size == 0), default=1)
    if size == count or (devices.target().mesh.size > 1 and not devices.pmap_axis()):  # a loop would gather it
        return function(*batches)

    def add(total: Any, chunk: list[Array]) -> tuple[Any, Any]:
        part, each = function(*chunk)
        return jax.tree.map(jnp.add, total, part), each

    shapes, _ = jax.eval_shape(function, *(batch[:size] for batch in batches))
    chunks = [batch.reshape(-1, size, *batch.shape[1:]) for batch in batches]
    total, each = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), chunks)
    return total, jax.tree.map(lambda array: array.reshape(count, *array.shape[2:]), each)
