"""`predict --locate`: where in a large image each class is seen."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from imgcls.config import Overrides
from imgcls.data.images import decode
from imgcls.data.inputs import Images, listed_inputs, read_inputs
from imgcls.runs.opening import open_model
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import PathLike, write_json
from imgcls.runtime.outputs import OutputFile, output_folder
from imgcls.visualize import drawing

MOST_PANELS, COLUMNS = 8, 3


def locate(
    model: PathLike,
    images: Images,
    out: PathLike | None = None,
    scales: Sequence[float] = (1, 2, 3),
    top: int | None = None,
    unknown: float | None = None,
    overrides: Overrides = None,
    trust_code: bool = False,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Find where each class is seen in large images, by classifying sliding windows at several scales.

    Args:
      model: a MODEL: a run, a sweep, an export or published weights.
      images: files, folders, PIL images or arrays, alone or in a list. An array is `[height, width, channels]`, or a
        batch of those.
      out: a folder that gets a picture of heat maps for each image, and the same maps as JSON.
      scales: numbers from 1 to 100. At scale `n`, a window's side is `1 / n` of that of the largest window that fits.
      top: how many labels to give each image. By default five.
      unknown: the fraction of known images that may be rejected, as in `predict`. Rejected windows do not count.
      overrides: values by dotted key, for the keys that a MODEL lets you change, such as `data.skip_unreadable`.
      trust_code: whether to run the code that the model carries.
      overwrite: whether `out` may hold other files.

    Returns:
      A dict for each image, with its `path` and its `labels`, ranked by their most confident window. `probabilities`
      and `boxes` are those of these windows, and a box is `[left, top, right, bottom]` in pixels. With `out` it also
      has the path of its `picture`, and with `unknown` whether the image is `unknown`, because every window was
      rejected.

    Example:
      >>> (found,) = imgcls.locate("runs/digits", np.zeros((8, 24, 1), np.uint8), scales=[1], top=1)
      >>> found["boxes"]
      [[0, 0, 8, 8]]
    """
    from imgcls.evaluation.windows import heat_map, scan, windows

    if not scales or not all(1 <= scale <= 100 for scale in scales) or (top is not None and top < 1):
        raise UserError("Scales are numbers from 1 to 100, such as 1,2,3, and top is at least 1.")
    images, opened = listed_inputs(images), open_model(model, trust_code).adjusted(overrides)
    folder = output_folder(out, [model, opened.config.data.source, *images], overwrite, _holds_maps) if out else None
    classifier, results = opened.classifier(), list[dict[str, Any]]()
    spec, pixels = classifier.spec, classifier.spec.preprocessing
    spec.require_classes()
    least = -math.inf if unknown is None else spec.calibration.least_familiarity(unknown)
    decoded = read_inputs(
        images, lambda raw: decode(raw, pixels.channels, pixels.bit_depth), classifier.skip_unreadable, 1
    )
    for path, image in decoded:
        by_scale = windows(image.size, pixels.image_size, scales)
        boxes = np.concatenate(by_scale)
        chances = scan(classifier, image, boxes, least)
        peaks = chances.max(axis=0)
        best = np.argsort(-peaks, kind="stable")[: min(top or 5, np.count_nonzero(peaks))]
        result = {
            "path": path,
            "labels": [classifier.class_names[number] for number in best],
            "probabilities": peaks[best].tolist(),
            "boxes": boxes[chances.argmax(axis=0)[best]].round().astype(int).tolist(),
        }
        if folder:
            parts = np.split(chances, np.cumsum(list(map(len, by_scale)))[:-1])
            maps = [heat_map(image.size, by_scale, [part[:, number] for part in parts]) for number in best]
            name = f"{len(results):04}-{Path(path or 'image').stem[:50]}"
            _save_picture(OutputFile(folder / f"{name}.png", overwrite=True), image, result, maps)
            write_json(folder / f"{name}.json", result | {"maps": [each.round(3).tolist() for each in maps]})
            result["picture"] = str(folder / f"{name}.png")
        results.append(result if unknown is None else result | {"unknown": not len(best)})
    return results


def _holds_maps(folder: Path) -> bool:
    return all(path.with_suffix(".json").is_file() for path in folder.glob("[!.]*"))


def _save_picture(output: OutputFile, image: Image.Image, result: dict[str, Any], maps: list[np.ndarray]) -> None:
    from matplotlib.patches import Rectangle

    small, extent, count = image.convert("RGB"), (0, image.width, image.height, 0), 1 + min(len(maps), MOST_PANELS)
    small.thumbnail((512, 512))
    columns, rows = min(count, COLUMNS), math.ceil(count / COLUMNS)
    with drawing.sheet(output, rows, columns, 3.4, 3.4 * min(image.height / image.width, 2) + 0.4) as grid:
        for axes in grid.flat[:count]:
            axes.imshow(small, extent=extent)
        for number, axes in enumerate(grid.flat[1:count]):
            heat, (left, top, right, bottom) = maps[number], result["boxes"][number]
            shade = np.dstack([np.zeros((*heat.shape, 3)), 0.88 * (1 - heat.clip(0, 1))])
            axes.imshow(shade, extent=extent, interpolation="bilinear")
            axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color="yellow"))
            axes.set_title(f"{drawing.label(result['labels'][number])}: {result['probabilities'][number]:.2f}")
