"""Training batches on the devices: gathered from images that stay there, or streamed through tf.data.

Either way, a process reads only the images of its own rows.
"""

import functools
import itertools
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from imgcls.augment.geometry import flip_if
from imgcls.config import Config, Preprocessing
from imgcls.data.dataset import Split
from imgcls.data.order import alternate_flips, batch_order
from imgcls.data.preprocessing import megabytes, prepared_array
from imgcls.runtime import devices
from imgcls.runtime.parallel import ahead
from imgcls.runtime.sharing import is_sharing, shared
from imgcls.training.step import RawBatch
from imgcls.training.targets import targets_of

Size = tuple[int, int]


def is_resident(split: Split, config: Config) -> bool:
    size = megabytes(split, _sized(config.data, config.training_size))
    return not config.augment.crop_area and size <= config.data.resident_megabytes


def stages(config: Config, steps: range) -> list[tuple[range, Size]]:
    """The `steps` that are left of a run, by their image size. The early sizes last equally long."""
    early = config.train.early_sizes or ()
    ends = [int(config.train.early_share * steps.stop * (number + 1) / len(early)) for number in range(len(early))]
    spans = [range(max(start, steps.start), end) for start, end in zip([0, *ends], [*ends, steps.stop], strict=True)]
    return [stage for stage in zip(spans, [*early, config.training_size], strict=True) if stage[0]]


def batches(
    split: Split,
    config: Config,
    pixels: Preprocessing,
    batch_size: int,
    steps: range,
    starved: Callable[[], AbstractContextManager[Any]] = nullcontext,
) -> Generator[RawBatch]:
    """`steps` end where the run does. A wait for a batch that is not ready lies within `starved`."""
    order = batch_order(split, batch_size, config.seed, config.data)
    places = devices.local_places(batch_size, config.augment.group_size)
    flips = alternate_flips(len(split), batch_size, config.seed) if config.augment.flip == "alternate" else None
    targets = targets_of(split.labels)

    def flipped(step: int, positions: np.ndarray, batch: RawBatch) -> RawBatch:
        return batch._replace(images=_flipped(devices.shard(flips(step, positions)), batch.images)) if flips else batch

    def streamed() -> Generator[tuple[int, np.ndarray, RawBatch]]:
        from imgcls.data.pipeline import training_images  # with TensorFlow, which resident images do without

        distinct, repeats = np.unique(places, return_inverse=True)
        rows = slice(None) if np.array_equal(distinct, places) else repeats  # a slice copies nothing
        for span, size in stages(config, steps):
            with closing(training_images(split, order, distinct, span, config, _sized(pixels, size))) as stream:
                for step, (positions, images) in enumerate(stream, span.start):
                    yield step, positions[rows], RawBatch(*devices.shard((images[rows], targets(positions[rows]))))

    if not is_resident(split, config):
        # The thread only copies: programs must start in the same order in every process.
        with closing(streamed()) as stream, closing(ahead(stream, starved)) as ready:
            yield from itertools.starmap(flipped, ready)
        return
    resident = _resident(split, _sized(pixels, config.training_size))
    for span, size in stages(config, steps):
        gather = _gathering(size, pixels.interpolation, devices.by_example())
        for step in span:
            positions = order(step)[places]
            chosen, labels = devices.shard((positions, targets(positions)))
            yield flipped(step, positions, RawBatch(gather(resident, chosen), labels))


_flipped = jax.jit(jax.vmap(flip_if))


def _resident(split: Split, pixels: Preprocessing) -> jax.Array:
    def load() -> jax.Array:
        return devices.gathered(devices.shard(prepared_array(split.take(devices.local_places(len(split))), pixels)))

    return shared("resident images", is_sharing() and (split.content(), pixels), load, most=1)


@functools.cache
def _gathering(size: Size, interpolation: str, sharding: jax.sharding.Sharding) -> Any:
    return jax.jit(functools.partial(_gather, size, interpolation), out_shardings=sharding)


def _gather(size: Size, interpolation: str, images: jax.Array, positions: jax.Array) -> jax.Array:
    chosen = images[positions]
    if chosen.shape[1:3] == size:
        return chosen
    shape = (len(chosen), *size, chosen.shape[-1])
    return jax.image.resize(chosen.astype(jnp.float32), shape, interpolation).round().clip(0, 255).astype(jnp.uint8)


def _sized(pixels: Preprocessing, size: Size) -> Preprocessing:
    return pixels.model_copy(update={"image_size": size})
