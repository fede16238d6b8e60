"""The images given to `predict`: files, folders, PIL images and arrays."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from imgcls.config import Preprocessing
from imgcls.data.checks import SKIP_HINT
from imgcls.data.images import Raw, UnreadableError, reading
from imgcls.data.listing import images_below
from imgcls.data.mapping import attempt
from imgcls.data.preprocessing import prepare
from imgcls.runtime import progress
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import PathLike, local_path
from imgcls.runtime.parallel import threaded_map

OneImage = PathLike | Image.Image | np.ndarray
Images = OneImage | Iterable[OneImage]


def prepared_inputs(
    images: Images, options: Preprocessing, skip_unreadable: bool
) -> Iterator[tuple[str | None, np.ndarray]]:
    """Each image's path, if it has one, and its preprocessed pixels."""
    return read_inputs(images, lambda raw: prepare(raw, options), skip_unreadable, chunk=8)


def read_inputs[Read](
    images: Images, convert: Callable[[Raw], Read], skip_unreadable: bool, chunk: int
) -> Iterator[tuple[str | None, Read]]:
    items = listed_inputs(images)

    def one(number: int) -> Read | UnreadableError:
        if isinstance(item := items[number], str):
            return attempt(lambda path: convert(Path(path).read_bytes()), item, item)
        return attempt(convert, f"Image {number}", item)

    skipped = 0
    with progress.track("Predicting", len(items)) as advance:
        for item, result in zip(items, threaded_map(one, range(len(items)), chunk), strict=True):
            if not isinstance(result, UnreadableError):
                yield item if isinstance(item, str) else None, result
            elif skip_unreadable and isinstance(item, str):
                progress.say(f"Skipped: {result}")
                skipped += 1
            else:
                raise UserError(f"{result} {SKIP_HINT}" if isinstance(item, str) else str(result))
            advance(1)
    if skipped:
        progress.say(f"Skipped {skipped:,} of {len(items):,} images.")


def listed_inputs(images: Images) -> list[str | Image.Image | np.ndarray]:
    """One image to an item: its path, or its pixels."""
    if isinstance(images, str | os.PathLike):
        return list(_files(images))
    if isinstance(images, Image.Image):
        with reading(getattr(images, "filename", "") or "A PIL image"):
            images.load()  # here, since one that is given twice must not load on two threads
        return [images]
    if hasattr(images, "__array__") and np.asarray(images).dtype.kind not in "OU":
        return list(_arrays(np.asarray(images)))
    if isinstance(images, Iterable) and not isinstance(images, bytes):
        return [item for image in images for item in listed_inputs(image)]
    raise UserError(f"An image is a path, a PIL image or an array, not {type(images).__name__}.")


def _files(given: PathLike) -> list[str]:
    path, shown = local_path(given), os.path.expanduser(given)
    if not path.exists():
        raise UserError(f"{given} does not exist.")
    if not path.is_dir():
        return [shown]
    if not (found := list(images_below(path, os.path.join(shown, "")))):
        raise UserError(f"There are no images in {given}.")
    return found


def _arrays(array: np.ndarray) -> Iterable[np.ndarray]:
    has_channels = array.ndim > 2 and array.shape[-1] in (1, 3, 4)
    batched = array.ndim - has_channels - 2
    if batched not in (0, 1) or 0 in array.shape[batched:]:
        raise UserError(f"An array of shape {array.shape} is no image or batch of images. Channels go last.")
    return array if batched else [array]
