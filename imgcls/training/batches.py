"""Training batches on the devices: gathered from images that stay there, or streamed through tf.data.

Either way, a process reads only the images of its own rows.
"""

from collections.abc import Generator
from contextlib import closing

import jax
import numpy as np

from imgcls import devices
from imgcls.config import Config, Preprocessing
from imgcls.data.dataset import Split
from imgcls.data.order import batch_order
from imgcls.data.pipeline import training_images
from imgcls.data.preprocessing import megabytes, prepared_array
from imgcls.training.step import Batch


def is_resident(split: Split, config: Config) -> bool:
    size = megabytes(split, _for_training(config.data, config))
    return not config.augment.crop_area and size <= config.data.resident_megabytes


def batches(
    split: Split, config: Config, preprocessing: Preprocessing, batch_size: int, steps: range
) -> Generator[Batch, None, None]:
    pixels, order = _for_training(preprocessing, config), batch_order(split, batch_size, config.seed, config.data)
    places = devices.local_places(batch_size, config.augment.group_size)

    def targets(positions: np.ndarray) -> jax.Array:
        return devices.shard(split.labels[positions].toarray())

    if is_resident(split, config):
        resident = devices.gathered(devices.shard(prepared_array(split.take(devices.local_places(len(split))), pixels)))
        gather = jax.jit(lambda images, positions: images[positions], out_shardings=devices.by_example())
        for positions in (order(step)[places] for step in steps):
            yield Batch(gather(resident, devices.shard(positions)), targets(positions))
    else:
        distinct, repeats = np.unique(places, return_inverse=True)
        rows = slice(None) if np.array_equal(distinct, places) else repeats  # a slice copies nothing
        with closing(training_images(split, order, distinct, steps, config, pixels)) as stream:
            for positions, images in stream:
                yield Batch(devices.shard(images[rows]), targets(positions[rows]))


def _for_training(pixels: Preprocessing, config: Config) -> Preprocessing:
    return pixels.model_copy(update={"image_size": config.train.image_size or pixels.image_size})
