"""Operations on the values of one float image `[height, width, channels]` from 0 to 255, after Pillow's."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from imgcls.augment.sampling import histogram, look_up


def normalise(images: Array, mean: Sequence[float], deviation: Sequence[float]) -> Array:
    return (images.astype(jnp.float32) / 255 - jnp.array(mean)) / jnp.array(deviation)


def brightness(image: Array, factor: ArrayLike) -> Array:
    return _blend(0.0, image, factor)


def contrast(image: Array, factor: ArrayLike) -> Array:
    return _blend(jnp.round(grey(image).mean()), image, factor)


def saturation(image: Array, factor: ArrayLike) -> Array:
    return _blend(grey(image), image, factor)


def sharpness(image: Array, factor: ArrayLike) -> Array:
    if min(image.shape[:2]) < 3:
        return image
    rows = image[:-2] + image[1:-1] + image[2:]
    smooth = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] + 4 * image[1:-1, 1:-1]) / 13
    change = jnp.pad(smooth - image[1:-1, 1:-1], ((1, 1), (1, 1), (0, 0)))  # the edge stays as it is
    return _blend(image + change, image, factor)


def jitter(key: Array, image: Array, strength: float) -> Array:
    """Brightness, contrast and saturation, each by a factor within `strength` of 1."""
    factors = jax.random.uniform(key, (3,), minval=1 - strength, maxval=1 + strength)
    return saturation(contrast(brightness(image, factors[0]), factors[1]), factors[2])


def invert(image: Array) -> Array:
    return 255 - image


def solarize(image: Array, threshold: float) -> Array:
    return jnp.where(image < threshold, image, 255 - image)


def solarize_add(image: Array, amount: float) -> Array:
    return jnp.where(image < 128, jnp.minimum(image + amount, 255), image)


def posterize(image: Array, bits: int) -> Array:
    return image - image % 2 ** (8 - bits)


def autocontrast(image: Array) -> Array:
    low, high = image.min(axis=(0, 1)), image.max(axis=(0, 1))
    return jnp.where(high > low, (image - low) * 255 / jnp.maximum(high - low, 1), image)


def equalize(image: Array) -> Array:
    def one_channel(channel: Array) -> Array:
        counts = histogram(channel)
        step = (channel != channel.max()).sum() // 255
        table = (jnp.cumsum(counts) - counts + step // 2) // jnp.maximum(step, 1)
        return jnp.where(step > 0, look_up(jnp.minimum(table, 255), channel), channel)

    return jax.vmap(one_channel, 2, 2)(jnp.round(image).astype(jnp.int32)).astype(image.dtype)


def grey(image: Array) -> Array:
    if image.shape[-1] == 1:
        return image
    return (image * jnp.array([0.299, 0.587, 0.114])).sum(axis=-1, keepdims=True)


def _blend(base: ArrayLike, image: Array, factor: ArrayLike) -> Array:
    return jnp.clip(base + factor * (image - base), 0, 255)
