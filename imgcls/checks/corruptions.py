"""Changes to a uint8 image that should leave its label alone. Lengths are shares of a side."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

# From an image, an amount, random numbers and all the images of the sample.
Corruption = Callable[[np.ndarray, float, Generator, np.ndarray], np.ndarray]


def noise(image: np.ndarray, deviation: float, random: Generator, _: np.ndarray) -> np.ndarray:
    return image + deviation * random.standard_normal(image.shape, np.float32)


def blur(image: np.ndarray, deviation: float, *_: object) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), deviation * min(image.shape[:2]))


def jpeg(image: np.ndarray, quality: float, *_: object) -> np.ndarray:
    encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(quality)])[1]
    return np.reshape(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)), image.shape)[..., ::-1]


def lighting(image: np.ndarray, factor: float, random: Generator, _: np.ndarray) -> np.ndarray:
    return image * np.float32(factor ** random.choice([-1.0, 1.0]))


def rotation(image: np.ndarray, degrees: float, random: Generator, _: np.ndarray) -> np.ndarray:
    return _warped(image, degrees=degrees * random.choice([-1, 1]))


def scale(image: np.ndarray, factor: float, random: Generator, _: np.ndarray) -> np.ndarray:
    return _warped(image, factor=factor ** random.choice([-1.0, 1.0]))


def shift(image: np.ndarray, length: float, random: Generator, _: np.ndarray) -> np.ndarray:
    angle = random.uniform(0, 2 * np.pi)
    return _warped(image, move=(length * image.shape[1] * np.cos(angle), length * image.shape[0] * np.sin(angle)))


def occlusion(image: np.ndarray, area: float, random: Generator, _: np.ndarray) -> np.ndarray:
    changed = image.copy()
    changed[_box(image, area**0.5, random)] = image.mean(axis=(0, 1))
    return changed


def clutter(image: np.ndarray, pieces: float, random: Generator, others: np.ndarray) -> np.ndarray:
    changed = image.copy()
    for other in random.integers(len(others), size=int(pieces)):
        changed[_box(image, 1 / 6, random)] = others[other][_box(image, 1 / 6, random)]
    return changed


# Each with what its amount means, and the amounts from mild to severe.
CORRUPTIONS: dict[str, tuple[Corruption, str, tuple[float, ...]]] = {
    "noise": (noise, "deviation in grey levels", (8, 20, 40)),
    "blur": (blur, "deviation over the side", (0.005, 0.012, 0.025)),
    "jpeg": (jpeg, "quality", (50, 20, 8)),
    "lighting": (lighting, "times brighter or darker", (1.3, 1.8, 2.8)),
    "rotation": (rotation, "degrees", (10, 25, 45)),
    "scale": (scale, "times larger or smaller", (1.2, 1.5, 2)),
    "shift": (shift, "of the side", (0.05, 0.12, 0.25)),
    "occlusion": (occlusion, "of the area", (0.05, 0.2, 0.4)),
    "clutter": (clutter, "pieces of other images", (2, 6, 14)),
}


def corrupted(images: np.ndarray, number: int, name: str, amount: float) -> np.ndarray:
    """An image has the same random numbers at every amount."""
    changed = CORRUPTIONS[name][0](images[number], amount, np.random.default_rng(number), images)
    if changed.dtype != np.uint8:
        changed = changed.round().clip(0, 255).astype(np.uint8)
    return changed.reshape(images.shape[1:])


def _warped(image: np.ndarray, degrees: float = 0, factor: float = 1, move: tuple[float, float] = (0, 0)) -> np.ndarray:
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), float(degrees), float(factor))
    matrix[:, 2] = matrix[:, 2] + move
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


def _box(image: np.ndarray, side: float, random: Generator) -> tuple[slice, ...]:
    lengths = [max(round(side * whole), 1) for whole in image.shape[:2]]
    starts = [int(random.integers(whole - length + 1)) for whole, length in zip(image.shape, lengths, strict=False)]
    return tuple(slice(start, start + length) for start, length in zip(starts, lengths, strict=True))
