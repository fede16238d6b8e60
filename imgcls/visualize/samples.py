"""A picture of one training batch, as the network would receive it."""

import functools
import math
import textwrap
from contextlib import closing

import jax
import numpy as np

from imgcls.augment import augment_batch
from imgcls.config import Config
from imgcls.data.dataset import Split
from imgcls.runtime.errors import UserError, printable
from imgcls.runtime.outputs import OutputFile
from imgcls.training.batches import batches
from imgcls.training.targets import dense_targets
from imgcls.visualize import drawing

COLUMNS, COUNT = 8, 32


def save_samples(output: OutputFile, split: Split, names: list[str], config: Config, bit_depth: int | None) -> None:
    if not len(split):
        raise UserError(f"There is no readable image to draw. {split.skipped[0]}")
    pixels = config.data.preprocessing(bit_depth)
    chosen = split.sample(COUNT, config.seed)
    with closing(batches(chosen, config, pixels, COUNT, range(1))) as stream:
        augment, batch = jax.jit(functools.partial(augment_batch, options=config.augment, pixels=pixels)), next(stream)
    targets = dense_targets(batch.targets, split.labels.shape[1])
    images, targets = jax.device_get(augment(jax.random.key(config.seed), batch.images, targets))
    images = (images * np.array(pixels.deviation) + pixels.mean).clip(0, 1)

    height, width = pixels.image_size
    with drawing.sheet(output, COUNT // COLUMNS, COLUMNS, 1.6, 1.6 * min(height / width, 3) + 0.4) as grid:
        for axes, image, target in zip(grid.flat, images, targets, strict=False):
            axes.imshow(image, cmap="gray", vmin=0, vmax=1, interpolation="nearest" if height < 64 else "auto")
            axes.set_title(_caption(target, names), fontsize=8)


def _caption(target: np.ndarray, names: list[str]) -> str:
    present = [number for number in np.argsort(-target, kind="stable") if target[number] >= 0.005]
    words = [names[n] if math.isclose(target[n], 1, abs_tol=0.005) else f"{names[n]} {target[n]:.0%}" for n in present]
    return textwrap.fill(printable(", ".join(words)) or "(no label)", 24, max_lines=2, placeholder=" …")
