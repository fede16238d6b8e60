"""Look values up at computed places. A TPU gathers single values very slowly, so it multiplies matrices instead."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.ndimage import map_coordinates

from imgcls.runtime import devices

TILE = 16
WINDOW = 2 * TILE  # which holds all that a tile shows, if a step across and a step down together move under 2 pixels


def sample(image: Array, y: Array, x: Array) -> Array:
    """`image` at the places `y` and `x`. Bilinear, with pixels' centres at halves. The edge goes on outside."""
    if devices.target().platform == "tpu":
        return _sample_by_products(image, y - 0.5, x - 0.5)
    return jax.vmap(lambda channel: map_coordinates(channel, [y - 0.5, x - 0.5], 1, "nearest"), 2, 2)(image)


def histogram(levels: Array) -> Array:
    """How often each of 0 to 255 occurs."""
    if devices.target().platform == "tpu":
        return jnp.einsum("ph,pl->hl", *_digits(levels.ravel())).ravel().astype(jnp.int32)
    return jnp.bincount(levels.ravel(), length=256)


def look_up(table: Array, levels: Array) -> Array:
    """`table[levels]`, where both hold whole numbers from 0 to 255."""
    if devices.target().platform == "tpu":
        high, low = _digits(levels)
        return ((high @ table.reshape(16, 16).astype(high.dtype)) * low).sum(axis=-1).astype(table.dtype)
    return table[levels]


def _digits(levels: Array) -> tuple[Array, Array]:
    """The two hexadecimal digits, one-hot: 32 numbers a pixel in place of 256."""
    return jax.nn.one_hot(levels // 16, 16), jax.nn.one_hot(levels % 16, 16)


def _sample_by_products(image: Array, y: Array, x: Array) -> Array:
    """Cut out a window for each tile of the result, and weigh the window's rows and columns for each of its pixels."""
    height, width = y.shape
    down, across = -(-height // TILE), -(-width // TILE)

    def along(places: Array, length: int) -> tuple[Array, Array]:
        places = jnp.pad(places.clip(0, length - 1), ((0, -height % TILE), (0, -width % TILE)), "edge")
        places = places.reshape(down, TILE, across, TILE).swapaxes(1, 2).reshape(-1, TILE * TILE)
        lines = jnp.floor(places.min(axis=1, keepdims=True)) + jnp.arange(WINDOW)
        return jax.nn.one_hot(lines.astype(int), length), jax.nn.relu(1 - abs(places[..., None] - lines[:, None]))

    (rows, row_weights), (columns, column_weights) = along(y, image.shape[0]), along(x, image.shape[1])
    windows = jnp.einsum("tihc,tjh->tcij", jnp.einsum("tiv,vhc->tihc", rows, image), columns)
    tiles = (jnp.einsum("tpi,tcij->tpcj", row_weights, windows) * column_weights[:, :, None]).sum(axis=-1)
    whole = tiles.reshape(down, across, TILE, TILE, -1).swapaxes(1, 2).reshape(down * TILE, across * TILE, -1)
    return whole[:height, :width]
