"""The tf.data pipeline that decodes, crops and resizes training images. It alone imports TensorFlow."""

import os
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from imgcls.config import Config, Preprocessing
from imgcls.data.dataset import Split
from imgcls.data.images import decode, digest, reading
from imgcls.data.order import CROP_STREAM
from imgcls.data.preprocessing import central_box, random_box
from imgcls.errors import UserError
from imgcls.parallel import threaded_map

# A plain JPEG's bytes or the crop's pixels; which of the two; the crop's top, left, height and width.
Crop = tuple[bytes, bool, tuple[int, int, int, int]]


def training_images(
    split: Split,
    order: Callable[[int], np.ndarray],
    places: np.ndarray,
    steps: range,
    config: Config,
    options: Preprocessing,
) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
    """For each step, the examples at these `places` of its batch: their positions in the split, and uint8 images."""
    tf = _tensorflow()
    failures: list[UserError] = []

    def encoded_batches() -> Iterator[tuple[Any, ...]]:
        try:
            yield from _encoded_batches(split, order, places, steps, config, options)
        except UserError as error:
            failures.append(error)  # TensorFlow would bury its message in a traceback

    @tf.autograph.experimental.do_not_convert
    def finish(position: Any, data: Any, is_jpeg: Any, box: Any) -> tuple[Any, Any]:
        image = tf.cond(
            is_jpeg,
            lambda: tf.io.decode_and_crop_jpeg(data, box, options.channels, dct_method="INTEGER_ACCURATE"),
            lambda: tf.reshape(tf.io.decode_raw(data, tf.uint8), (box[2], box[3], options.channels)),
        )
        image = tf.image.resize(image, options.image_size, options.interpolation, antialias=True)
        return position, tf.saturate_cast(tf.round(image), tf.uint8)

    size = len(places)
    kinds = ((size,), tf.int64), ((size,), tf.string), ((size,), tf.bool), ((size, 4), tf.int32)
    signature = tuple(tf.TensorSpec(*kind) for kind in kinds)
    examples = tf.data.Dataset.from_generator(encoded_batches, output_signature=signature).prefetch(1).unbatch()
    batches = examples.map(finish, tf.data.AUTOTUNE, deterministic=True).batch(size).prefetch(2)
    yield from batches.as_numpy_iterator()
    if failures:
        raise failures[0]


def _encoded_batches(
    split: Split,
    order: Callable[[int], np.ndarray],
    places: np.ndarray,
    steps: range,
    config: Config,
    options: Preprocessing,
) -> Iterator[tuple[Any, ...]]:
    area = config.augment.crop_area
    heights, widths, plain = split.fact("height"), split.fact("width"), split.fact("plain_jpeg")

    def crop(step: int, place: int, position: int) -> Crop:
        size = int(heights[position]), int(widths[position])
        if area:
            box = random_box(np.random.default_rng([config.seed, CROP_STREAM, step, place]), *size, area)
        else:
            box = central_box(*size, options)
        left, top = min(round(box[0]), size[1] - 1), min(round(box[1]), size[0] - 1)
        right, bottom = max(round(box[2]), left + 1), max(round(box[3]), top + 1)
        with reading(split.store.describe(split.rows[position])):
            raw = split.store.read(split.rows[position])
            if isinstance(raw, bytes) and digest(raw) != split.fact("digest")[position]:
                raise UserError("it has changed since training began.")
            if not (plain[position] and isinstance(raw, bytes)):
                raw = decode(raw, options.channels, options.bit_depth).crop((left, top, right, bottom)).tobytes()
        return raw, bool(plain[position]), (top, left, bottom - top, right - left)

    for step in steps:
        positions = order(step)[places]
        tasks = [(step, place, position) for place, position in zip(places.tolist(), positions.tolist(), strict=True)]
        data, is_jpeg, boxes = zip(*threaded_map(lambda task: crop(*task), tasks, chunk=8), strict=True)
        yield positions, np.array(data, object), np.array(is_jpeg), np.array(boxes, np.int32)


def _tensorflow() -> Any:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"  # JAX has set it, to a level that warns of every pause for evaluation
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    import tensorflow as tf

    if tf.config.get_visible_devices("GPU"):
        tf.config.set_visible_devices([], "GPU")  # the accelerator's memory belongs to JAX
    return tf
