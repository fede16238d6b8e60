"""Which part of each image is seen. A box is `[left, top, right, bottom]`, and many are made at once."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from imgcls.config import Preprocessing
from imgcls.data.order import CROP_STREAM

TRIES = 10  # at a random box that fits, before the largest is taken
DRAWS = 2 * TRIES + 2  # an area and a shape for each try, and a place


def central_boxes(heights: Any, widths: Any, options: Preprocessing) -> np.ndarray:
    """What is left by resizing to cover `image_size / crop_ratio`, then cropping the centre. For numbers or arrays."""
    sides, size = np.array([widths, heights], np.int64).T, np.array(options.image_size[::-1])
    if options.crop_ratio is None:
        return np.concatenate([0 * sides, sides], axis=-1).astype(float)
    least = np.array([math.floor(side / options.crop_ratio) for side in options.image_size[::-1]])
    cover = np.maximum(least, least[::-1] * sides // sides[..., ::-1])
    corner = (np.rint if options.crop_rounding == "nearest" else np.floor)((cover - size) / 2)
    return np.concatenate([corner * sides / cover, (corner + size) * sides / cover], axis=-1)


def crop_draws(seed: int, places: np.ndarray) -> Callable[[int], np.ndarray]:
    """From a step to uniform numbers `[places, DRAWS]`. A place gets the same ones, whichever process holds it."""
    bits, first = np.random.PCG64([seed, CROP_STREAM]), int(places.min())
    random, start, shape = np.random.Generator(bits), bits.state, (int(places.max()) + 1 - first, DRAWS)

    def draws(step: int) -> np.ndarray:
        bits.state = start
        bits.advance((step * 2**32 + first) * DRAWS)
        return random.random(shape)[places - first]

    return draws


def random_boxes(
    draws: np.ndarray, heights: np.ndarray, widths: np.ndarray, area: tuple[float, float], stretched: bool = False
) -> np.ndarray:
    """Inception's crop: a share of the area within `area`, and an aspect ratio from 3/4 to 4/3.

    If evaluation sees the image whole and `stretched`, that ratio is relative to the image's own.
    """
    sides = np.stack([widths, heights], axis=-1).astype(float)
    shape = sides[:, :1] / sides[:, 1:] if stretched else np.ones((len(sides), 1))
    pixels = (area[0] + (area[1] - area[0]) * draws[:, :TRIES]) * sides.prod(axis=1, keepdims=True)
    aspect = shape * (4 / 3) ** (2 * draws[:, TRIES:-2] - 1)
    tries = np.rint(np.sqrt(np.stack([pixels * aspect, pixels / aspect], axis=-1)))
    largest = sides if stretched else np.minimum(sides, np.rint(sides[:, ::-1] * 4 / 3))
    tries = np.concatenate([tries, largest[:, None]], axis=1)
    size = tries[np.arange(len(tries)), ((tries > 0) & (tries <= sides[:, None])).all(axis=-1).argmax(axis=1)]
    corner = np.floor(draws[:, -2:] * (sides - size + 1))
    return np.concatenate([corner, corner + size], axis=1)
