"""The verb `inspect`: what a source holds, and what is wrong with it."""

import contextlib
import dataclasses
from typing import Any

import numpy as np
from scipy.sparse import vstack

from imgcls.config import ConfigLike, Overrides, resolve
from imgcls.data.checks import check_split, settle_bit_depth
from imgcls.data.copies import copied_from_train, near_copies, with_copies
from imgcls.data.dataset import Dataset
from imgcls.data.sources import Source, open_source
from imgcls.data.splitting import groups_across_splits
from imgcls.data.stores import image_files
from imgcls.fitting.trainable import ordered_classes, refuse_unsound_splits
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import PathLike
from imgcls.runtime.outputs import output_file
from imgcls.visualize.copies import save_copies


def inspect(
    source: Source,
    samples: PathLike | None = None,
    config: ConfigLike = "photos_resnet18",
    overrides: Overrides = None,
    copies: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Describe `source`, read as `config` would read it.

    `samples` names a picture of its augmentation to save, and `copies` one of some groups of near-copies.
    """
    settings = resolve(config, overrides)
    picture, sheet = (output_file(path, [".png"], [source], overwrite) for path in (samples, copies))
    if picture and picture == sheet:
        raise UserError("The samples and the copies need two files.")
    dataset = open_source(source, settings.data, settings.task)
    for output in filter(None, (picture, sheet)):
        output.spare(image_files(dataset))
    splits = {name: check_split(name, split, skip_unreadable=True) for name, split in dataset.splits.items()}
    dataset = dataclasses.replace(dataset, splits=splits)
    dataset = with_copies(dataset) if settings.data.near_copies else dataset
    names, first = [entry.name for entry in dataset.classes], next(iter(splits.values()))
    problems, positive = [], {}
    with contextlib.suppress(UserError):
        positive = (
            {"positive_class": ordered_classes(dataset, settings).classes[1].name} if dataset.task == "binary" else {}
        )
    for check in (
        lambda: refuse_unsound_splits(ordered_classes(dataset, settings)),
        lambda: settle_bit_depth(dataset, settings.data.bit_depth),
    ):
        try:
            check()
        except UserError as error:
            problems.append(f"Training would be refused: {error}")
    if picture:
        from imgcls.visualize.samples import save_samples

        save_samples(picture, first, names, settings, settle_bit_depth(dataset, settings.data.bit_depth))
    if sheet:
        save_copies(sheet, dataset, settle_bit_depth(dataset, settings.data.bit_depth))
    counts = first.class_counts()
    return {
        "task": dataset.task,
        "class_names": names,
        **positive,
        "splits": {
            name: {
                "count": len(split),
                "class_counts": dict(zip(names, map(_number, split.class_counts()), strict=True)),
            }
            for name, split in splits.items()
        },
        "image_sizes": _sizes(dataset),
        "imbalance": float(counts.max() / counts[counts > 0].min()) if counts.any() else None,
        "problems": problems,
        "passed_over": list(dataset.passed_over),
        "unreadable": [message for split in splits.values() for message in split.skipped],
        **_duplicates(dataset),
        **_near_copies(dataset),
        "groups_across_splits": None if first.groups is None else groups_across_splits(dataset),
    }


def _number(count: float) -> float:
    """Whole, unless labels are soft."""
    return int(count) if count.is_integer() else float(count)


def _facts(dataset: Dataset, name: str) -> np.ndarray:
    return np.concatenate([split.fact(name) for split in dataset.splits.values()])


def _sizes(dataset: Dataset) -> dict[str, dict[str, int]]:
    sides = {side: _facts(dataset, side) for side in ("height", "width")}
    return {
        side: {"least": int(values.min()), "median": int(np.median(values)), "most": int(values.max())}
        for side, values in sides.items()
        if len(values)
    }


def _near_copies(dataset: Dataset) -> dict[str, Any]:
    held_out = [name for name in dataset.splits if name != "train" and "train" in dataset.splits]
    return {
        "near_copies": [ids.tolist() for ids in near_copies(dataset)],
        "copies_of_train": {name: int(copied_from_train(dataset, name).sum()) for name in held_out},
    }


def _duplicates(dataset: Dataset) -> dict[str, list[list[str]]]:
    """The ids of byte-identical images that lie in different splits, and of those that have different labels."""
    splits = list(dataset.splits.values())
    identities = np.concatenate([split.identities() for split in dataset.splits.values()])
    _, image_of, copies = np.unique(identities, return_inverse=True, return_counts=True)
    ids = np.concatenate([split.ids for split in splits])
    side = np.repeat(np.arange(len(splits)), [len(split) for split in splits])
    labels = vstack([split.labels for split in splits], format="csr").sorted_indices()

    def label(position: int) -> tuple[bytes, bytes]:
        entries = slice(*labels.indptr[position : position + 2])
        return labels.indices[entries].tobytes(), labels.data[entries].tobytes()

    sets: dict[int, list[int]] = {}
    for position in np.flatnonzero(copies[image_of] > 1).tolist():
        sets.setdefault(image_of[position], []).append(position)
    return {
        "duplicates_across_splits": [ids[same].tolist() for same in sets.values() if len(set(side[same])) > 1],
        "conflicting_duplicates": [ids[same].tolist() for same in sets.values() if len(set(map(label, same))) > 1],
    }
