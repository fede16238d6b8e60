"""Slide a window over a large image, at several scales."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from imgcls.data.preprocessing import resized
from imgcls.inference.classifier import Classifier
from imgcls.runtime.errors import UserError
from imgcls.runtime.parallel import threaded_map

STEPS = 3  # that a window takes to move by its own length
MOST_WINDOWS = 5000
CELLS = 96  # along the longer side of a map


def windows(size: tuple[int, int], shape: tuple[int, int], scales: Sequence[float]) -> list[np.ndarray]:
    """For each scale, boxes of left, top, right and bottom. At scale n, a window is 1/n of the largest that fits."""
    whole, aspect = np.array(size), np.array(shape[::-1])
    sides = [np.minimum(aspect * (whole / aspect).min() / scale, whole) for scale in scales]
    counts = [np.ceil((whole - side) / side * STEPS - 1e-6).astype(int) + 1 for side in sides]
    if (total := sum(math.prod(each.tolist()) for each in counts)) > MOST_WINDOWS:
        raise UserError(
            f"An image of {size[0]:,}×{size[1]:,} would take {total:,} windows, and the limit is {MOST_WINDOWS:,}."
        )
    found = []
    for side, count in zip(sides, counts, strict=True):
        corners = np.array(list(itertools.product(*map(np.linspace, (0, 0), whole - side, count, strict=True))))
        found.append(np.hstack([corners, np.minimum(corners + side, whole)]))
    return found


def scan(classifier: Classifier, image: Image.Image, boxes: np.ndarray, least_familiarity: float) -> np.ndarray:
    """`[boxes, classes]` of probabilities, which are 0 in a window that is less familiar than that."""
    crops = threaded_map(lambda box: resized(image, tuple(box), classifier.spec.preprocessing), boxes.tolist(), chunk=8)
    batches = (
        classifier.probabilities(scores) * (classifier.familiarity(scores, features) >= least_familiarity)[:, None]
        for scores, features in classifier.outputs(crops)
    )
    return np.concatenate(list(batches))


def heat_map(size: tuple[int, int], boxes: Sequence[np.ndarray], chances: Sequence[np.ndarray]) -> np.ndarray:
    """At each place the mean over a scale's windows that cover it; and of those the mean over the scales."""
    across, down = ((np.arange(count := max(round(CELLS * side / max(size)), 1)) + 0.5) * side / count for side in size)
    maps = []
    for (left, top, right, bottom), values in zip((each.T[..., None] for each in boxes), chances, strict=True):
        rows, columns = 1.0 * ((top <= down) & (down <= bottom)), 1.0 * ((left <= across) & (across <= right))
        maps.append((rows.T * values) @ columns / np.maximum(rows.T @ columns, 1))
    return np.mean(maps, axis=0)
