"""The mesh of the devices of all processes, and how arrays lie on it."""

import contextlib
import functools
import os
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from imgcls import compiling
from imgcls.parallel import THREADS

BATCH_AXIS = "batch"
LEAST_TO_SPREAD = 2**12  # numbers; smaller arrays cost more to gather than to copy


@functools.cache
def mesh() -> Mesh:
    """A process's devices lie side by side, so its examples are one stretch of a batch."""
    compiling.use_cache()  # here, since every use of the devices begins with it
    return Mesh(np.array(sorted(jax.devices(), key=lambda device: device.process_index)), (BATCH_AXIS,))


def divide_cpu(count: int) -> None:
    """Let the cores act as `count` devices, unless JAX has started or has been told a number."""
    if jax.config.values["jax_num_cpu_devices"] < 0 and "host_platform_device_count" not in os.environ.get(
        "XLA_FLAGS", ""
    ):
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", min(count, THREADS))


def replicated() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec())


def by_example() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec(BATCH_AXIS))


def layout(tree: Any, spread: bool = False) -> Any:
    """A sharding for each array: a copy on every device, or `spread` along its longest axis that divides evenly."""

    def one(array: Any) -> NamedSharding:
        axes = [axis for axis, length in enumerate(array.shape) if length % mesh().size == 0]
        if not (spread and axes and array.size >= LEAST_TO_SPREAD):
            return replicated()
        return NamedSharding(mesh(), PartitionSpec(*[None] * max(axes, key=array.shape.__getitem__), BATCH_AXIS))

    return jax.tree.map(one, tree)


def place(tree: Any, spread: bool = False) -> Any:
    """Put on the mesh the arrays that are not there yet. Every process gives the same."""

    def one(array: Any, sharding: NamedSharding) -> jax.Array:
        if isinstance(array, jax.Array) and getattr(array.sharding, "mesh", None) == mesh():
            return array
        return jax.make_array_from_callback(array.shape, sharding, np.asarray(array).__getitem__)

    return jax.tree.map(one, tree, layout(tree, spread))


def local_rows(size: int) -> slice:
    """This process's part of a batch of `size`."""
    places = [place for place, device in enumerate(mesh().devices) if device.process_index == jax.process_index()]
    return slice(places[0] * size // mesh().size, (places[-1] + 1) * size // mesh().size)


def shard(rows: np.ndarray) -> jax.Array:
    """A batch, from each process's `local_rows` of it."""
    if not mesh().is_multi_process:
        return jax.device_put(rows, by_example())
    size = len(rows) * mesh().size // len(mesh().local_devices)
    return jax.make_array_from_process_local_data(by_example(), rows, (size, *rows.shape[1:]))


def gathered(array: jax.Array) -> jax.Array:
    """With a whole copy on every device."""
    return array if array.is_fully_replicated else jax.jit(_same, out_shardings=replicated())(array)


def _same(array: jax.Array) -> jax.Array:
    return array


def padded_size(size: int, group: int = 1) -> int:
    """The least size from `size` up that gives every device the same number of whole groups."""
    return size + -size % (group * mesh().size)


def local_places(size: int, group: int = 1) -> np.ndarray:
    """The places in a batch of `size` that fill this process's rows, once it is padded with copies of its last."""
    padded = padded_size(size, group)
    return np.pad(np.arange(size), (0, padded - size), mode="symmetric")[local_rows(padded)]


def pmap_axis() -> str | None:
    """Under `pmap`, where code sees one device's examples and must ask for the others'."""
    return BATCH_AXIS if BATCH_AXIS in jax.sharding.get_abstract_mesh().manual_axes else None
