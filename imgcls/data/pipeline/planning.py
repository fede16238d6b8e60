"""What tf.data is to do for each example, worked out with NumPy for thousands at a time."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from imgcls.config import Config, Preprocessing
from imgcls.data.crops import central_boxes, crop_draws, random_boxes
from imgcls.data.dataset import Split

RATIOS = (1, 2, 4, 8)  # by which a JPEG can be shrunk as it is decoded
BY_PILLOW = len(RATIOS)
USUAL_EXAMPLES = 4096  # in a plan, over all processes


class Examples(NamedTuple):
    """Arrays with a row for each, or in tf.data the tensors of one."""

    position: Any  # in the split
    checksum: Any
    box: Any
    decoder: Any  # the place of a plain JPEG's ratio in RATIOS, or BY_PILLOW
    window: Any  # the box at that ratio, as top, left, height and width


def plans(
    split: Split,
    order: Callable[[int], np.ndarray],
    places: np.ndarray,
    steps: range,
    config: Config,
    options: Preprocessing,
) -> Iterator[Examples]:
    """The examples at these `places` of each step's batch, in stretches of `steps_a_plan`."""
    draws, length = crop_draws(config.seed, places), steps_a_plan(split, len(order(steps.start)), config)
    for span in itertools.batched(steps, length, strict=False):
        positions = np.concatenate([order(step)[places] for step in span])
        heights, widths, checksums, plain = (
            split.fact(name)[positions] for name in ("height", "width", "checksum", "plain_jpeg")
        )
        if area := config.augment.crop_area:
            boxes = random_boxes(np.concatenate(list(map(draws, span))), heights, widths, area, not options.crop_ratio)
        else:
            boxes = central_boxes(heights, widths, options)
        # The decoder's filter is too weak for the last halving.
        spare = ((boxes[:, 2:] - boxes[:, :2]) / options.image_size[::-1]).min(axis=1)
        halvings = np.log2(np.maximum(spare / 2, 1)).astype(np.int32).clip(max=len(RATIOS) - 1)
        left, top, right, bottom = np.rint(boxes.T / np.take(RATIOS, halvings)).astype(np.int32)
        left, top = np.minimum(left, widths - 1), np.minimum(top, heights - 1)
        windows = np.stack([top, left, np.maximum(bottom - top, 1), np.maximum(right - left, 1)], axis=1)
        yield Examples(positions, checksums, boxes, np.where(plain, halvings, BY_PILLOW), windows)


def steps_a_plan(split: Split, batch_size: int, config: Config) -> int:
    """Of records, enough that the uses of a block lie within two plans, and no more, since a plan's are in memory."""
    mixed = min(config.data.lanes * config.data.shuffle_window, max(len(split), USUAL_EXAMPLES))
    return -(-(mixed if split.store.block_size > 1 else USUAL_EXAMPLES) // batch_size)
