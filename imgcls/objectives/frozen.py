"""A model that an objective may call and that does not learn, such as a teacher."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from imgcls.augment import normalise
from imgcls.augment.color import grey
from imgcls.config import Config
from imgcls.inference.spec import Spec
from imgcls.models.building import build
from imgcls.models.layers import Output


class Frozen(NamedTuple):
    spec: Spec
    variables: Any


def apply_frozen(spec: Spec, config: Config, variables: Any, images: Array, **requests: bool) -> Output:
    """Run it on a batch of the run that has this config, at its own size, channels and normalisation."""
    own, given = spec.preprocessing, config.data
    pixels = 255 * (images * jnp.array(given.deviation) + jnp.array(given.mean))
    pixels = grey(pixels) if own.channels < given.channels else pixels
    pixels = jax.image.resize(pixels, (len(pixels), *own.image_size, pixels.shape[-1]), own.interpolation)
    pixels = jnp.broadcast_to(pixels, (len(pixels), *own.shape))
    apply: Any = build(spec.architecture, spec.outputs, config.train.precision).apply
    return apply(variables, normalise(pixels, own.mean, own.deviation), **requests)
