"""The tf.data pipeline that decodes, crops and resizes training images. It alone imports TensorFlow."""

import functools
import math
import os
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from imgcls.config import Config, Preprocessing
from imgcls.data.dataset import Split
from imgcls.data.images import decode, digest, reading
from imgcls.data.order import CROP_STREAM
from imgcls.data.preprocessing import central_box, quickly_resized, random_box, resized
from imgcls.errors import UserError
from imgcls.parallel import threaded_map

RATIOS = (1, 2, 4, 8)  # by which a JPEG can be shrunk as it is decoded
# A plain JPEG's bytes, the place of its ratio, and the top, left, height and width of its crop at that ratio.
# Any other image comes as finished pixels, with a place after the last.
Crop = tuple[bytes, int, tuple[int, int, int, int]]


def training_images(
    split: Split,
    order: Callable[[int], np.ndarray],
    places: np.ndarray,
    steps: range,
    config: Config,
    options: Preprocessing,
) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
    """For each step, the examples at these `places` of its batch: their positions in the split, and uint8 images."""
    tf, shape = _tensorflow(), (*options.image_size, options.channels)
    failures: list[UserError] = []

    def encoded_batches() -> Iterator[tuple[Any, ...]]:
        try:
            for step in steps:
                positions = order(step)[places]
                crop = functools.partial(_crop, split, config, options, step)
                data, ways, boxes = zip(*threaded_map(crop, np.c_[places, positions].tolist(), 16), strict=True)
                yield positions, np.array(data, object), np.array(ways, np.int32), np.array(boxes, np.int32)
        except UserError as error:
            failures.append(error)  # TensorFlow would bury its message in a traceback

    @tf.autograph.experimental.do_not_convert
    def finish(position: Any, data: Any, way: Any, box: Any) -> tuple[Any, Any]:
        jpeg = functools.partial(tf.io.decode_and_crop_jpeg, data, box, options.channels, dct_method="INTEGER_ACCURATE")
        ways = [functools.partial(jpeg, ratio=ratio) for ratio in RATIOS]
        image = tf.switch_case(way, [*ways, lambda: tf.reshape(tf.io.decode_raw(data, tf.uint8), shape)])
        # TensorFlow's antialiased resize takes longer than the decoding.
        return position, tf.numpy_function(lambda image: quickly_resized(image, options), [image], tf.uint8, False)

    size = len(places)
    kinds = ((size,), tf.int64), ((size,), tf.string), ((size,), tf.int32), ((size, 4), tf.int32)
    signature = tuple(tf.TensorSpec(*kind) for kind in kinds)
    examples = tf.data.Dataset.from_generator(encoded_batches, output_signature=signature).prefetch(1).unbatch()
    yield from examples.map(finish, tf.data.AUTOTUNE, deterministic=True).batch(size).prefetch(1).as_numpy_iterator()
    if failures:
        raise failures[0]


def _crop(split: Split, config: Config, options: Preprocessing, step: int, task: list[int]) -> Crop:
    place, position = task
    row, height, width = (int(each[position]) for each in (split.rows, split.fact("height"), split.fact("width")))
    if area := config.augment.crop_area:
        box = random_box(np.random.default_rng([config.seed, CROP_STREAM, step, place]), height, width, area)
    else:
        box = central_box(height, width, options)
    with reading(split.store.describe(row)):
        raw = split.store.read(row)
        if isinstance(raw, bytes) and digest(raw) != split.fact("digest")[position]:
            raise UserError("it has changed since training began.")
        if not (split.fact("plain_jpeg")[position] and isinstance(raw, bytes)):
            pixels = resized(decode(raw, options.channels, options.bit_depth), box, options)
            return pixels.tobytes(), len(RATIOS), (0, 0, 0, 0)
    spare = min((box[3] - box[1]) / options.image_size[0], (box[2] - box[0]) / options.image_size[1])
    way = min(int(math.log2(max(spare / 2, 1))), len(RATIOS) - 1)  # the decoder's filter is too weak for the last half
    left, top, right, bottom = (round(edge / RATIOS[way]) for edge in box)
    left, top = min(left, width - 1), min(top, height - 1)
    return raw, way, (top, left, max(bottom - top, 1), max(right - left, 1))


def _tensorflow() -> Any:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"  # JAX has set it, to a level that warns of every pause for evaluation
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    import tensorflow as tf

    if tf.config.get_visible_devices("GPU"):
        tf.config.set_visible_devices([], "GPU")  # the accelerator's memory belongs to JAX
    return tf
