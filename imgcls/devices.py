"""The mesh of devices, and how arrays lie on it."""

import functools
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

BATCH_AXIS = "batch"


@functools.cache
def mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), (BATCH_AXIS,))


def replicated() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec())


def by_example() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec(BATCH_AXIS))


def replicate(tree: Any) -> Any:
    return jax.device_put(tree, replicated())


def shard(tree: Any) -> Any:
    return jax.device_put(tree, by_example())


def padded_size(size: int, group: int = 1) -> int:
    """The least size from `size` up that gives every device the same number of whole groups."""
    return size + -size % (group * mesh().size)


def pad_rows(array: np.ndarray, size: int) -> np.ndarray:
    """`array` lengthened to `size` with copies of its last rows."""
    if len(array) == size:
        return array
    return array[np.pad(np.arange(len(array)), (0, size - len(array)), mode="symmetric")]
