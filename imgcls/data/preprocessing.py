"""Bring images to a model's size. Evaluation's resize is Pillow's, as it is for published weights."""

import functools
import math
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

from imgcls.config import Preprocessing
from imgcls.data.crops import central_boxes
from imgcls.data.dataset import Split
from imgcls.data.images import Raw, UnreadableError, decode
from imgcls.data.mapping import map_images
from imgcls.runtime import progress


def prepare(raw: Raw, options: Preprocessing) -> np.ndarray:
    """uint8 `[height, width, channels]`, as evaluation and prediction see the image."""
    shape = (*options.image_size, options.channels)
    if isinstance(raw, np.ndarray) and (raw.shape, raw.dtype) == (shape, np.uint8) and options.crop_ratio in (1, None):
        return raw
    image = decode(raw, options.channels, options.bit_depth)
    return resized(image, central_boxes(image.height, image.width, options), options)


def resized(image: Image.Image, box: Iterable[float], options: Preprocessing) -> np.ndarray:
    left, top, right, bottom = map(float, box)
    image = image.resize(
        options.image_size[::-1], Image.Resampling[options.interpolation.upper()], (left, top, right, bottom)
    )
    return np.asarray(image).reshape(*options.image_size, options.channels)


def prepared(split: Split, options: Preprocessing) -> Iterator[np.ndarray]:
    """Each of the split's images in turn."""
    for image in map_images(functools.partial(prepare, options=options), split.store, split.rows):
        if isinstance(image, UnreadableError):
            raise image
        yield image


def megabytes(split: Split, options: Preprocessing) -> float:
    return len(split) * math.prod(options.image_size) * options.channels / 2**20


def prepared_array(split: Split, options: Preprocessing) -> np.ndarray:
    images = np.empty((len(split), *options.image_size, options.channels), np.uint8)
    with progress.track("Loading images", len(split)) as advance:
        for position, image in enumerate(prepared(split, options)):
            images[position] = image
            advance(1)
    return images
