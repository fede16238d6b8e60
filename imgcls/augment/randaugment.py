"""RandAugment (Cubuk et al., 2019). Every operation grows with the magnitude; 10 is the usual full scale."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from imgcls.augment import color
from imgcls.augment.geometry import affine


def operations(magnitude: float) -> dict[str, Callable[[Array, Array], Array]]:
    """Functions of an image and a sign, 1 or -1."""
    level = magnitude / 10

    def factor(sign: Array) -> Array:
        return jnp.maximum(1 + 0.9 * level * sign, 0.1)

    return {
        "autocontrast": lambda image, _: color.autocontrast(image),
        "equalize": lambda image, _: color.equalize(image),
        "invert": lambda image, _: color.invert(image),
        "posterize": lambda image, _: color.posterize(image, max(8 - round(4 * level), 1)),
        "solarize": lambda image, _: color.solarize(image, 256 * (1 - level)),
        "solarize_add": lambda image, _: color.solarize_add(image, 110 * level),
        "brightness": lambda image, sign: color.brightness(image, factor(sign)),
        "contrast": lambda image, sign: color.contrast(image, factor(sign)),
        "saturation": lambda image, sign: color.saturation(image, factor(sign)),
        "sharpness": lambda image, sign: color.sharpness(image, factor(sign)),
        "rotate": lambda image, sign: affine(image, degrees=30 * level * sign),
        "shear_x": lambda image, sign: affine(image, shear_x=0.3 * level * sign),
        "shear_y": lambda image, sign: affine(image, shear_y=0.3 * level * sign),
        "shift_x": lambda image, sign: affine(image, shift_x=0.45 * level * sign),
        "shift_y": lambda image, sign: affine(image, shift_y=0.45 * level * sign),
    }


def randaugment(key: Array, images: Array, layers: int, magnitude: float) -> Array:
    """The images of a group share their operations, so only those run. Each draws its own signs."""
    branches = [jax.vmap(operation) for operation in operations(magnitude).values()]

    def layer(images: Array, key: Array) -> tuple[Array, None]:
        choice_key, sign_key = jax.random.split(key)
        signs = jax.random.rademacher(sign_key, (len(images),), jnp.float32)
        choice = jax.random.randint(choice_key, (), 0, len(branches))
        return jnp.round(jax.lax.switch(choice, branches, images, signs)), None

    return jax.lax.scan(layer, images, jax.random.split(key, layers))[0]
