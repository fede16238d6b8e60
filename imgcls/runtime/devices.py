"""The mesh of the devices of all processes, and how arrays lie on it."""

import contextlib
import contextvars
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from imgcls.runtime import accelerators, cluster, compilation_cache
from imgcls.runtime.parallel import cores

BATCH_AXIS = "batch"
LEAST_TO_SPREAD = 2**12  # numbers; smaller arrays cost more to gather than to copy


@dataclasses.dataclass(frozen=True)
class Target:
    """The devices that a program is built for. They need not be present."""

    mesh: Mesh
    platform: Literal["cpu", "gpu", "tpu"]
    fused_attention: bool = False  # cuDNN's, which needs NVIDIA's Ampere or later, and a driver to compile


_chosen = contextvars.ContextVar[Target | None]("target", default=None)


@functools.cache
def mesh() -> Mesh:
    """Of the devices that are present. A process's lie side by side, so its examples are one stretch of a batch."""
    accelerators.require(jax.default_backend())  # here, since every use of the devices begins with it
    return Mesh(np.array(sorted(jax.devices(), key=lambda device: device.process_index)), (BATCH_AXIS,))


def target() -> Target:
    """The one given to `building_for`, or else the devices that are present."""
    compilation_cache.start()
    return _chosen.get() or _present(mesh())


def platform() -> str:
    """That layers are built for. Outside `building_for` it is JAX's default, and no mesh of ours is made."""
    return chosen.platform if (chosen := _chosen.get()) else jax.default_backend()


def has_fused_attention() -> bool:
    """Only within `building_for`, since it runs on our own mesh."""
    return bool((chosen := _chosen.get()) and chosen.fused_attention)


@contextlib.contextmanager
def building_for(chosen: Target) -> Iterator[None]:
    """Within it, layers and augmentations take the forms that suit `chosen`, and shardings lie on its mesh."""
    with _chosen.set(chosen):
        yield


@functools.cache
def _present(mesh: Mesh) -> Target:
    device = mesh.local_devices[0]
    return Target(mesh, device.platform, "NVIDIA" in device.device_kind and float(device.compute_capability) >= 8)


def connect() -> None:
    """Make the first exchange between processes now. On CPUs it fails if one comes 30 s late, as later ones do not."""
    if mesh().is_multi_process:
        ones = shard(np.ones(len(mesh().local_devices), np.float32))
        exchange = jax.jit(_same, out_shardings=replicated()).lower(ones).compile()
        cluster.gather()
        exchange(ones).block_until_ready()


def divide_cpu(count: int) -> None:
    """Let the cores act as `count` devices, unless JAX has started or has been told a number."""
    if jax.config.values["jax_num_cpu_devices"] < 0 and "host_platform_device_count" not in os.environ.get(
        "XLA_FLAGS", ""
    ):
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", min(count, cores()))


def replicated() -> NamedSharding:
    return NamedSharding(target().mesh, PartitionSpec())


def by_example() -> NamedSharding:
    return NamedSharding(target().mesh, PartitionSpec(BATCH_AXIS))


def layout(tree: Any, spread: bool = False) -> Any:
    """A sharding for each array: a copy on every device, or `spread` along its longest axis that divides evenly."""
    over = target().mesh

    def one(array: Any) -> NamedSharding:
        axes = [axis for axis, length in enumerate(array.shape) if length % over.size == 0]
        if not (spread and axes and array.size >= LEAST_TO_SPREAD):
            return replicated()
        return NamedSharding(over, PartitionSpec(*[None] * max(axes, key=array.shape.__getitem__), BATCH_AXIS))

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


def shard(rows: Any) -> Any:
    """A batch, or a pytree of them, from each process's `local_rows` of it."""
    if not mesh().is_multi_process:
        return jax.device_put(rows, by_example())

    def one(own: np.ndarray) -> jax.Array:
        size = len(own) * mesh().size // len(mesh().local_devices)
        return jax.make_array_from_process_local_data(by_example(), own, (size, *own.shape[1:]))

    return jax.tree.map(one, rows)


def gathered(array: jax.Array) -> jax.Array:
    """With a whole copy on every device."""
    return array if array.is_fully_replicated else jax.jit(_same, out_shardings=replicated())(array)


def _same(array: jax.Array) -> jax.Array:
    return array


def padded_size(size: int, group: int = 1) -> int:
    """The least size from `size` up that gives every device the same number of whole groups."""
    return size + -size % (group * target().mesh.size)


def local_places(size: int, group: int = 1) -> np.ndarray:
    """The places in a batch of `size` that fill this process's rows, once it is padded with copies of its last."""
    padded = padded_size(size, group)
    return np.pad(np.arange(size), (0, padded - size), mode="symmetric")[local_rows(padded)]


def on_each_device(function: Callable[..., jax.Array], *batches: jax.Array) -> jax.Array:
    """Apply to each device's own examples a function that treats examples separately.

    Every device gets the whole of any array that the function closes over, and its gradient is summed in its own type.
    """
    over, count, examples = target().mesh, len(batches[0]), PartitionSpec(BATCH_AXIS)
    if over.size == 1 or pmap_axis():
        return function(*batches)
    padded = (jnp.pad(batch, [(0, -count % over.size), *[(0, 0)] * (batch.ndim - 1)]) for batch in batches)
    return jax.shard_map(function, mesh=over, in_specs=examples, out_specs=examples, check_vma=False)(*padded)[:count]


def pmap_axis() -> str | None:
    """Under `pmap`, where code sees one device's examples and must ask for the others'."""
    return BATCH_AXIS if BATCH_AXIS in jax.sharding.get_abstract_mesh().manual_axes else None
