"""Max-pooling from slices. It remembers where each maximum was, so its gradient needs no search."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier as stored

ROW = 16  # a place in a window is `ROW * down + across`, which fits a byte


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def max_pool(x: Array, size: int, stride: int, padding: tuple[int, int]) -> Array:
    x = stored(jnp.pad(x, ((0, 0), padding, padding, (0, 0)), constant_values=-jnp.inf))
    return _pool(x, size, stride, x.shape)


def _places(x: Array, size: int, stride: int) -> dict[int, Array]:
    """What lies at each place of every window."""
    rows, columns = (length - size + 1 for length in x.shape[1:3])
    return {
        ROW * down + across: x[:, down : down + rows : stride, across : across + columns : stride]
        for down, across in np.ndindex(size, size)
    }


def _forward(x: Array, size: int, stride: int, _: tuple[int, ...]) -> tuple[Array, Array]:
    places = _places(x, size, stride)
    greatest = stored(functools.reduce(jnp.maximum, places.values()))
    winners = jnp.zeros(greatest.shape, jnp.int32)
    for place, values in reversed(places.items()):  # a tie goes to the first
        winners = jnp.where(values == greatest, place, winners)
    return greatest, winners.astype(jnp.uint8)


def _backward(size: int, stride: int, shape: tuple[int, ...], winners: Array, cotangent: Array) -> tuple[Array]:
    """The input is cut into cells of `stride` × `stride`. Each collects from the windows that reach into it."""
    count, rows, columns, _ = shape
    reach, tall, wide = (size - 1) // stride, -(-rows // stride), -(-columns // stride)
    margins = (0, 0), (reach, tall - winners.shape[1]), (reach, wide - winners.shape[2]), (0, 0)
    winners, cotangent = stored((jnp.pad(winners, margins), jnp.pad(cotangent, margins)))
    within = (ROW * np.arange(stride)[:, None] + np.arange(stride))[:, None, :, None]
    total = jnp.zeros((), cotangent.dtype)
    for top, left in np.ndindex(reach + 1, reach + 1):
        windows = np.s_[:, top : top + tall, None, left : left + wide, None]
        places = within + stride * (ROW * (reach - top) + reach - left)
        total += jnp.where(winners[windows].astype(jnp.int32) == places, cotangent[windows], 0)
    return (stored(total).reshape(count, tall * stride, wide * stride, -1)[:, :rows, :columns],)


_pool = jax.custom_vjp(lambda *arguments: _forward(*arguments)[0], nondiff_argnums=(1, 2, 3))
_pool.defvjp(_forward, _backward)
