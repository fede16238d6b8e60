"""The variables that change in a step without a gradient: BatchNorm's statistics, and a user's own state.

A pass reports its batch's statistics, and the step keeps their average. Of other state it reports the change, so that
a mean over devices and parts leaves a constant exactly as it is.
"""

import contextlib
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from imgcls.models.normalisation import BatchNorm
from imgcls.runtime.devices import BATCH_AXIS, pmap_axis
from imgcls.training.freezing import Path

HALF = 2**16  # of a 32-bit whole number


def running_average(average: Any, latest: Any, decay: float, count: Array) -> Any:
    """An exponential average of `count` values, in which the initial one has no weight (as in Adam)."""
    share = (1 - decay) / -jnp.expm1(count * math.log(decay))

    def one(old: Array, new: Array) -> Array:
        if not _is_float(old):
            return new
        return jnp.where(jnp.isinf(old), new, old + share * (new - old)).astype(old.dtype)  # exact if nothing changes

    return jax.tree.map(one, average, latest)


def batch_norms(frozen: frozenset[Path], found: set[Path] | None = None) -> contextlib.AbstractContextManager[Any]:
    """Within it, a BatchNorm stores its batch's statistics, and a frozen one only reads. `found` gets their paths."""

    def intercept(method: Any, arguments: Any, keywords: dict[str, Any], context: Any) -> Any:
        layer = context.module
        if isinstance(layer, BatchNorm | nn.BatchNorm) and context.method_name == "__call__":
            is_frozen = (*layer.path, "mean") in frozen
            if found is not None:
                found.add(layer.path)
            object.__setattr__(layer, "momentum", 0.0)
            if isinstance(layer, nn.BatchNorm):
                mode = {"use_running_average": None} if is_frozen else {}
                axis = pmap_axis() if layer.axis_name in (None, BATCH_AXIS) else layer.axis_name
                for name, value in ({"axis_name": axis} | mode).items():
                    object.__setattr__(layer, name, value)
            if is_frozen:
                arguments, keywords = arguments[:1], keywords | {"use_running_average": True}
        return method(*arguments, **keywords)

    return nn.intercept_methods(intercept)


def reported(old: Any, new: Any, norms: frozenset[Path]) -> Any:
    """What a pass says of the collections `old`, which it has changed into `new`. It is all float32."""
    values = flatten_dict(new)

    def one(path: Path, value: Array) -> Array:
        if not _is_float(value):  # in two parts, each of which float32 holds exactly
            change = jnp.asarray(values[path]).astype(jnp.int32) - value.astype(jnp.int32)
            high = (change + HALF // 2) // HALF
            return jnp.stack([high, change - high * HALF]).astype(jnp.float32)
        latest = jnp.asarray(values[path], jnp.float32)
        return latest if path[1:-1] in norms else latest - _finite(value)

    return unflatten_dict({path: one(path, value) for path, value in flatten_dict(old).items()})


def updated(old: Any, report: Any, norms: frozenset[Path], momentum: float, count: Array) -> Any:
    """The collections after the mean of a step's reports."""
    values = flatten_dict(report)

    def one(path: Path, value: Array) -> Array:
        if not _is_float(value):
            high, low = values[path].round().astype(jnp.int32)
            return (value.astype(jnp.int32) + high * HALF + low).astype(value.dtype)
        if path[1:-1] in norms:
            return running_average(value, values[path], momentum, count)
        return (_finite(value) + values[path]).astype(value.dtype)

    return unflatten_dict({path: one(path, value) for path, value in flatten_dict(old).items()})


def _is_float(value: Array) -> bool:
    return bool(jnp.issubdtype(value.dtype, jnp.floating))


def _finite(value: Array) -> Array:
    """What a change is measured from. A mask may hold infinities."""
    return jnp.where(jnp.isfinite(value), value, 0).astype(jnp.float32)
