"""Descriptors of one uint8 image `[height, width, channels]`, from scikit-image and OpenCV."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

SIFT_WIDTH = 128


def hog(image: np.ndarray, options: Mapping[str, Any]) -> np.ndarray:
    """Dalal and Triggs (2005), in blocks of 2×2 cells, at unit length."""
    from skimage.feature import hog

    cell = (options["cell_size"],) * 2
    return unit(hog(image.astype(np.float32), options["orientations"], cell, (2, 2), channel_axis=-1))


def sift(image: np.ndarray, options: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """RootSIFT `[points, 128]` (Arandjelović and Zisserman, 2012), and each point's x and y from 0 to 1.

    On a grid they are upright, and each of their 4×4 bins is as wide as the grid's step.
    """
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.shape[-1] == 3 else image[..., 0]
    (height, width), step, extractor = grey.shape, options["grid_step"], cv2.SIFT.create()
    if options["keypoints"] == "grid":
        rows, columns = (range(step, side - step + 1, step) for side in (height, width))
        points, found = extractor.compute(grey, [cv2.KeyPoint(x, y, step / 1.5, 0) for y in rows for x in columns])
    else:
        points, found = extractor.detectAndCompute(grey, None)
    if not len(points):
        return np.zeros((0, SIFT_WIDTH), np.float32), np.zeros((0, 2))
    places = np.divide(cv2.KeyPoint.convert(points), (width, height))
    return np.sqrt(found / np.maximum(found.sum(axis=1, keepdims=True), 1)), places


def unit(vector: np.ndarray) -> np.ndarray:
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)
