"""Arrays of images and labels, under Keras's names (`x_train`) or MedMNIST's (`train_images`)."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from imgcls.config import Data, Task
from imgcls.data import labels as labelling
from imgcls.data.dataset import Dataset, Split
from imgcls.data.images import as_pixels, reading
from imgcls.data.sources.split_names import HINT, choose_splits, named_splits
from imgcls.data.stores import Arrays
from imgcls.data.tables.table import as_cell
from imgcls.runtime.errors import UserError, listing

TOLERANCE = 1e-3  # of a soft label's sum
_KINDS = {"x": "images", "images": "images", "y": "labels", "labels": "labels"}


def read(arrays: Mapping[str, Any] | tuple[Any, Any], options: Data, place: object = "the arrays") -> Dataset:
    if isinstance(arrays, tuple):
        if len(arrays) != 2:
            raise UserError(f"A tuple of arrays must be (images, labels), but this one has {len(arrays)} items.")
        keras = all(isinstance(part, tuple) and len(part) == 2 for part in arrays)  # as its load_data() returns
        names = ["x_train", "y_train", "x_test", "y_test"] if keras else ["images", "labels"]
        arrays = dict(zip(names, sum(arrays, ()) if keras else arrays, strict=True))
    keys = _keys_by_split(arrays, options, place)
    values = {split: _label_array(arrays[names["labels"]], names["labels"]) for split, names in keys.items()}
    values = {split: array for split, array in values.items() if not _is_unlabelled(array)}
    if len({(array.shape[1:], array.dtype.kind == "U") for array in values.values()}) > 1:
        raise UserError(f"The labels of {place} differ in shape or type from split to split.")
    declared = list(map(_text, np.ravel(arrays["class_names"]))) if "class_names" in arrays else None
    names = declared or _implied_classes(list(values.values()))
    splits = {}
    for split, array in values.items():
        store = Arrays(keys[split]["images"], _image_array(arrays[keys[split]["images"]], keys[split]["images"]))
        if len(array) != len(store.images):
            raise UserError(f"{store.name} has {len(store.images):,} images, but there are {len(array):,} labels.")
        ids = np.array([f"{store.name}/{row}" for row in range(len(array))], object)
        matrix = _label_matrix(array, names, declared is not None, keys[split]["labels"])
        splits[split] = Split(ids, matrix, store, np.arange(len(array)))
    sums = [split.labels.sum(axis=1) for split in splits.values()]
    task: Task = "multiclass" if all(np.allclose(total, 1, atol=TOLERANCE) for total in sums) else "multilabel"
    matrices = any(array.ndim == 2 for array in values.values())
    return Dataset(labelling.as_classes(names), task, splits, declared is not None or matrices)


def _keys_by_split(arrays: Mapping[str, Any], options: Data, place: object) -> dict[str, dict[str, str]]:
    parts: dict[str, dict[str, str]] = {}
    for key in arrays:
        if match := re.fullmatch(r"(?:(.+)_)?(x|y|images|labels)(?:_(\w+))?", key, re.IGNORECASE):
            parts.setdefault((match[1] or match[3] or "train").lower(), {})[_KINDS[match[2].lower()]] = key
    if lone := [keys["labels"] for keys in parts.values() if "images" not in keys]:
        raise UserError(f"The labels {listing(lone)} in {place} have no images under a matching name.")
    parts = {part: keys for part, keys in parts.items() if len(keys) == 2}
    if not parts:
        raise UserError(
            f"Found {listing(arrays)} in {place}, but no images with labels. "
            "Name them x_train and y_train, train_images and train_labels, or images and labels."
        )
    chosen = choose_splits(parts, options, place)
    if len(chosen) < len(parts) and not named_splits(options):
        raise UserError(f"The splits of {place} are {listing(parts)}. Say which is which: {HINT}.")
    return {split: parts[part] for split, part in chosen.items()}


def _image_array(values: Any, name: str) -> np.ndarray:
    with reading(name):
        images = np.asarray(values)
        if images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] > 4:
            images = images.transpose(0, 2, 3, 1)
        images = images[..., None] if images.ndim == 3 else images
        if images.ndim != 4 or images.shape[3] not in (1, 3, 4) or not images.size:
            raise UserError(f"its shape is {images.shape}, not [images, height, width] with 1, 3 or 4 channels.")
        if images.dtype.kind == "f" and images.min() >= 0 and 2 <= images.max() <= 255:
            images = images / 255
        return as_pixels(images)


def _label_array(values: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise UserError(f"The rows of {name} differ in length. Give several labels as a 0/1 matrix.") from error
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim not in (1, 2) or (array.ndim == 2 and array.dtype.kind not in "buif"):
        raise UserError(f"{name} must hold a label for each image, or a row of numbers for each.")
    if array.dtype.kind == "O" and all(isinstance(value, int) for value in array):
        array = array.astype(np.int64)
    if array.dtype.kind in "OS":
        return np.array(list(map(_text, array)), str)
    if array.dtype.kind == "f" and array.ndim == 1:
        for row in np.flatnonzero(~np.isfinite(array) | (array != np.round(array)))[:1]:
            raise UserError(f"Row {row} of {name} has the label {array[row]}, which is not a whole number.")
    return array if array.ndim == 2 else array.astype(str if array.dtype.kind == "U" else np.int64)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(as_cell(value))


def _is_unlabelled(array: np.ndarray) -> bool:
    return bool((array == ("" if array.dtype.kind == "U" else -1)).all())


def _implied_classes(arrays: list[np.ndarray]) -> list[str]:
    if arrays and arrays[0].ndim == 2:
        return [str(number) for number in range(arrays[0].shape[1])]
    return labelling.sorted_keys(str(value) for array in arrays for value in np.unique(array))


def _label_matrix(array: np.ndarray, names: list[str], declared: bool, name: str) -> csr_array:
    if array.ndim == 2:
        if array.shape[1] != len(names):
            raise UserError(f"{name} has {array.shape[1]} columns, but there are {len(names)} class names.")
        for row in np.flatnonzero(~((array >= 0) & (array <= 1)).all(axis=1))[:1]:
            raise UserError(f"Row {row} of {name} has a value outside 0 to 1.")
        return csr_array(array.astype(np.float32))
    if array.dtype.kind == "U" or not declared:
        numbers = {key: number for number, key in enumerate(names)}
        wrong = ~np.isin(array, names) | (np.strings.strip(array) == "") if array.dtype.kind == "U" else array < 0
        for row in np.flatnonzero(wrong)[:1]:
            raise UserError(f"Row {row} of {name} has the label {array[row].item()!r}, which is no class.")
        array = np.array([numbers[str(value)] for value in array.tolist()])
    return labelling.from_numbers(array, len(names), lambda row: f"Row {row} of {name}")
