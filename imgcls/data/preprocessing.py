"""Bring images to a model's size. Evaluation's resize is Pillow's, as it is for published weights."""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from imgcls import progress
from imgcls.config import Preprocessing
from imgcls.data.dataset import Split
from imgcls.data.images import Raw, decode, reading
from imgcls.parallel import threaded_map

Box = tuple[float, float, float, float]  # left, top, right, bottom


def central_box(height: int, width: int, options: Preprocessing) -> Box:
    """The part that is left by resizing to cover `image_size / crop_ratio`, then cropping the centre."""
    if options.crop_ratio is None:
        return 0, 0, width, height
    tall, wide = options.image_size
    cover_tall, cover_wide = math.floor(tall / options.crop_ratio), math.floor(wide / options.crop_ratio)
    cover_tall, cover_wide = (
        max(cover_tall, cover_wide * height // width),
        max(cover_wide, cover_tall * width // height),
    )
    whole: Callable[[float], int] = round if options.crop_rounding == "nearest" else math.floor
    top, left = whole((cover_tall - tall) / 2), whole((cover_wide - wide) / 2)
    return (
        left * width / cover_wide,
        top * height / cover_tall,
        (left + wide) * width / cover_wide,
        (top + tall) * height / cover_tall,
    )


def random_box(random: np.random.Generator, height: int, width: int, area: tuple[float, float]) -> Box:
    """Inception's crop: a share of the area within `area`, and an aspect ratio from 3/4 to 4/3."""
    for _ in range(10):
        pixels, aspect = random.uniform(*area) * height * width, (4 / 3) ** random.uniform(-1, 1)
        tall, wide = round(math.sqrt(pixels / aspect)), round(math.sqrt(pixels * aspect))
        if 0 < tall <= height and 0 < wide <= width:
            break
    else:
        tall, wide = min(height, round(width * 4 / 3)), min(width, round(height * 4 / 3))
    top, left = int(random.integers(height - tall + 1)), int(random.integers(width - wide + 1))
    return left, top, left + wide, top + tall


def prepare(raw: Raw, options: Preprocessing) -> np.ndarray:
    """uint8 `[height, width, channels]`, as evaluation and prediction see the image."""
    shape = (*options.image_size, options.channels)
    if isinstance(raw, np.ndarray) and (raw.shape, raw.dtype) == (shape, np.uint8) and options.crop_ratio in (1, None):
        return raw
    image = decode(raw, options.channels, options.bit_depth)
    return resized(image, central_box(image.height, image.width, options), options)


def resized(image: Image.Image, box: Box, options: Preprocessing) -> np.ndarray:
    image = image.resize(options.image_size[::-1], Image.Resampling[options.interpolation.upper()], box)
    return np.asarray(image).reshape(*options.image_size, options.channels)


def quickly_resized(pixels: np.ndarray, options: Preprocessing) -> np.ndarray:
    """Close to `resized`, for training. OpenCV only interpolates, so what it would alias is blurred away first."""
    import cv2

    scales = (old / new for old, new in zip(pixels.shape, options.image_size, strict=False))
    down, across = (_blur(scale, options.interpolation) for scale in scales)
    if len(down) > 1 or len(across) > 1:
        pixels = cv2.sepFilter2D(pixels, -1, across, down)
    method = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}[options.interpolation]
    return cv2.resize(pixels, options.image_size[::-1], interpolation=method).reshape(*options.image_size, -1)


@functools.lru_cache(maxsize=4096)
def _blur(scale: float, interpolation: str) -> np.ndarray:
    """Pillow's filter for shrinking by `scale`, at whole pixels."""
    reach = math.ceil(scale * (1 if interpolation == "bilinear" else 2)) - 1 if scale > 1 else 0
    x = abs(np.arange(-reach, reach + 1, dtype=np.float32)) / scale
    cubic = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (x - 1) * (x - 2) ** 2)  # Keys, 1981
    weights = 1 - x if interpolation == "bilinear" else cubic
    return weights / weights.sum()


def prepared(split: Split, options: Preprocessing) -> Iterator[np.ndarray]:
    """Each of the split's images in turn."""

    def one(row: int) -> np.ndarray:
        with reading(split.store.describe(row)):
            return prepare(split.store.read(row), options)

    return threaded_map(one, split.rows.tolist())


def megabytes(split: Split, options: Preprocessing) -> float:
    return len(split) * math.prod(options.image_size) * options.channels / 2**20


def prepared_array(split: Split, options: Preprocessing) -> np.ndarray:
    images = np.empty((len(split), *options.image_size, options.channels), np.uint8)
    with progress.track("Loading images", len(split)) as advance:
        for position, image in enumerate(prepared(split, options)):
            images[position] = image
            advance(1)
    return images
