"""Three ways to lay one gradient computation over the devices. All give means over the whole batch."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from jax import Array, P

from imgcls import devices

# From variables, a key, images and targets to a pytree of means over the examples.
Means = Callable[[Any, Array, Array, Array], Any]


def with_jit(means: Means) -> Means:
    """The compiler divides the work as the examples are divided."""

    def run(variables: Any, key: Array, images: Array, targets: Array) -> Any:
        return means(variables, key, *jax.lax.with_sharding_constraint((images, targets), devices.by_example()))

    return run


def with_pmap(means: Means) -> Means:
    """Each device runs on its own examples, and the results are averaged by name."""

    def on_one_device(*arguments: Any) -> Any:
        return jax.lax.pmean(means(*arguments), devices.BATCH_AXIS)

    def run(variables: Any, key: Array, *batch: Array) -> Any:
        mesh, axis = devices.mesh(), devices.BATCH_AXIS
        if mesh.is_multi_process:  # inside jit, pmap sees only its own process's devices; this is what it wraps
            specs = P(), P(), P(axis), P(axis)
            mapped = jax.shard_map(on_one_device, mesh=mesh, in_specs=specs, out_specs=P(), check_vma=False)
            return mapped(variables, key, *batch)
        mapped = jax.pmap(on_one_device, axis, in_axes=(None, None, 0, 0), out_axes=None, devices=list(mesh.devices))
        return mapped(variables, key, *(array.reshape(mesh.size, -1, *array.shape[1:]) for array in batch))

    return run


def with_sharded_state(means: Means) -> Means:
    """Every layer's output stays divided by example, so the compiler fetches the spread weights to meet it."""

    def by_example(method: Any, arguments: Any, keywords: Any, context: Any) -> Any:
        result = method(*arguments, **keywords)
        has_weights = isinstance(context.module, nn.Dense | nn.Conv) and context.method_name == "__call__"
        return jax.lax.with_sharding_constraint(result, devices.by_example()) if has_weights else result

    def run(*arguments: Any) -> Any:
        with nn.intercept_methods(by_example):
            return with_jit(means)(*arguments)

    return run


STRATEGIES = {"jit": with_jit, "pmap": with_pmap, "sharded": with_sharded_state}
