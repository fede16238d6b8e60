"""Augment a batch group by group, so that no image leaves its device and no result depends on their number."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from imgcls.augment import color, geometry
from imgcls.augment.mixing import mix
from imgcls.augment.randaugment import randaugment
from imgcls.config import Augment, Preprocessing
from imgcls.runtime import code, devices


def augment_batch(
    key: Array, images: Array, targets: Array, options: Augment, pixels: Preprocessing
) -> tuple[Array, Array]:
    """From uint8 images to normalised ones. Every device must hold a whole number of groups."""
    group = functools.partial(_augment_group, options=options, pixels=pixels)
    target = devices.target()
    # In turn, a group runs only the operations that it drew, and a TPU's products for warping stay small.
    # But a GPU waits for the host at every branch, so there all groups run all operations at once, and keep one.
    in_turn = {"cpu": options.randaugment, "tpu": options.randaugment or options.warp}.get(target.platform)

    def on_one_device(*groups: Array) -> tuple[Array, Array]:
        return jax.lax.map(lambda one: group(*one), groups) if in_turn else jax.vmap(group)(*groups)

    count = len(images) // options.group_size
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(count))
    grouped = [array.reshape(count, options.group_size, *array.shape[1:]) for array in (images, targets)]
    spec = devices.by_example().spec
    on_all = jax.shard_map(on_one_device, mesh=target.mesh, in_specs=spec, out_specs=spec, check_vma=False)
    new_images, new_targets = on_all(keys, *grouped)
    return new_images.reshape(images.shape), new_targets.reshape(targets.shape)


def _augment_group(
    key: Array, images: Array, targets: Array, options: Augment, pixels: Preprocessing
) -> tuple[Array, Array]:
    pad_key, flip_key, jitter_key, random_key, erase_key, mix_key = jax.random.split(key, 6)
    images = images.astype(jnp.float32)
    if options.pad:
        images = _each(geometry.pad_and_crop, pad_key, images, options.pad, options.pad_with == "mirror")
    if options.flip is True:  # alternate flips follow the epoch, so the batches come with them
        images = _each(geometry.flip, flip_key, images)
    if options.warp:
        images = _each(geometry.warp, jax.random.fold_in(pad_key, 1), images, options.warp)
    if options.color_jitter:
        images = _each(color.jitter, jitter_key, images, options.color_jitter)
    if options.randaugment:
        images = randaugment(random_key, images, *options.randaugment)
    if options.function:
        images = _each(code.load(options.function, options.arguments, 2), jax.random.fold_in(random_key, 2**31), images)
    images = color.normalise(images, pixels.mean, pixels.deviation)
    if options.erase:
        images = _each(geometry.erase, erase_key, images, options.erase)
    if options.mixup or options.cutmix:
        images, targets = mix(mix_key, images, targets, options.mixup, options.cutmix)
    return images, targets


def _each(operation: Callable[..., Array], key: Array, images: Array, *arguments: float) -> Array:
    return jax.vmap(lambda key, image: operation(key, image, *arguments))(jax.random.split(key, len(images)), images)
