"""Three ways to lay one gradient computation over the devices. All give means over the whole batch."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array, P

from imgcls.runtime import devices

# From variables, a key and a batch to a pytree of means over the examples.
Gradients = Callable[[Any, Array, Any], Any]


def with_jit(loss_and_gradients: Gradients, spread: bool = False) -> Gradients:
    """The compiler divides the work as the examples are divided."""

    def run(variables: Any, key: Array, batch: Any) -> Any:
        with nn.intercept_methods(functools.partial(_by_example, spread)):
            return loss_and_gradients(variables, key, jax.lax.with_sharding_constraint(batch, devices.by_example()))

    return run


def with_pmap(loss_and_gradients: Gradients) -> Gradients:
    """Each device runs on its own examples, and the results are averaged by name."""

    def on_one_device(*arguments: Any) -> Any:
        with nn.intercept_methods(_own_draws):
            return jax.lax.pmean(loss_and_gradients(*arguments), devices.BATCH_AXIS)

    def run(variables: Any, key: Array, batch: Any) -> Any:
        mesh, axis = devices.target().mesh, devices.BATCH_AXIS
        if set(mesh.devices) - set(jax.local_devices()):  # pmap sees only this process's devices; this is what it wraps
            specs = P(), P(), P(axis)
            mapped = jax.shard_map(on_one_device, mesh=mesh, in_specs=specs, out_specs=P(), check_vma=False)
            return mapped(variables, key, batch)
        mapped = jax.pmap(on_one_device, axis, in_axes=(None, None, 0), out_axes=None, devices=list(mesh.devices))
        return mapped(variables, key, jax.tree.map(lambda array: array.reshape(mesh.size, -1, *array.shape[1:]), batch))

    return run


def _own_draws(method: Any, arguments: Any, keywords: Any, context: Any) -> Any:
    """All devices have one key. Dropout takes this device's rows of the whole batch's mask, as under `jit`.

    A layer that draws for itself gets other numbers on each device.
    """
    layer, place = context.module, jax.lax.axis_index(devices.BATCH_AXIS)
    if not isinstance(layer, nn.Dropout):
        draw = functools.partial(nn.Module.make_rng, layer)
        object.__setattr__(layer, "make_rng", lambda name="params": jax.random.fold_in(draw(name), place))
    elif context.method_name == "__call__" and layer.rate and arguments and arguments[0].ndim:
        x, *rest = arguments
        ones = jax.numpy.ones((jax.lax.axis_size(devices.BATCH_AXIS) * len(x), *x.shape[1:]), x.dtype)
        return x * jax.lax.dynamic_slice_in_dim(method(ones, *rest, **keywords), place * len(x), len(x))
    return method(*arguments, **keywords)


def _by_example(spread: bool, method: Any, arguments: Any, keywords: Any, context: Any) -> Any:
    """Run a dense or convolutional layer on each device's own examples, with its whole float32 weights.

    Left alone, the compiler would sum the gradients of a 16-bit layer across devices in 16 bits, and might move
    the examples to weights that are `spread`, rather than fetch those.
    """
    layer = context.module
    if type(layer) in (nn.Dense, nn.Conv) and context.method_name == "__call__" and not keywords:
        has_batch = arguments[0].ndim > 1 + (np.size(layer.kernel_size) if type(layer) is nn.Conv else 0)
        if has_batch and (spread or np.dtype(layer.dtype or "float32").itemsize < 4):
            return devices.on_each_device(method, *arguments)
    return method(*arguments, **keywords)


STRATEGIES: dict[str, Callable[[Gradients], Gradients]] = {
    "jit": with_jit,
    "pmap": with_pmap,
    "sharded": functools.partial(with_jit, spread=True),
}
