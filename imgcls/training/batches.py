"""Training batches on the devices: gathered from images that stay there, or streamed through tf.data."""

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


def _for_training(pixels: Preprocessing, config: Config) -> Preprocessing:
    return pixels.model_copy(update={"image_size": config.train.image_size or pixels.image_size})


def batches(
    split: Split, config: Config, preprocessing: Preprocessing, batch_size: int, steps: range
) -> Generator[Batch, None, None]:
    preprocessing = _for_training(preprocessing, config)
    order = batch_order(split, batch_size, config.seed, config.data)
    size = devices.padded_size(batch_size, config.augment.group_size)

    def targets(positions: np.ndarray) -> jax.Array:
        return devices.shard(devices.pad_rows(split.labels[positions].toarray(), size))

    if is_resident(split, config):
        resident = devices.replicate(prepared_array(split, preprocessing))
        gather = jax.jit(lambda images, positions: images[positions], out_shardings=devices.by_example())
        for positions in map(order, steps):
            yield Batch(gather(resident, devices.pad_rows(positions, size)), targets(positions))
    else:
        with closing(training_images(split, order, steps, config, preprocessing)) as stream:
            for positions, images in stream:
                yield Batch(devices.shard(devices.pad_rows(images, size)), targets(positions))
