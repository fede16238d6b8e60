"""The verb `inspect`: what a source holds, and what is wrong with it."""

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
    """What a source holds, and what is wrong with it. Every image is read, and nothing is trained.

    Args:
      source: a SOURCE, such as a folder, a manifest, "digits" or `(images, labels)`.
      samples: a PNG file to save, of training images as `config` augments them.
      config: a shipped config's name, a file or a mapping. The source is read as it would read it.
      overrides: keys to change in `config`, such as `{"data.label_column": "species"}`.
      copies: a PNG file to save, of some groups of near-copies. It is not written if there are none.
      overwrite: whether `samples` and `copies` may replace existing files.

    Returns:
      A dict with these keys:
        task, class_names: as read from the source. A binary task also has `positive_class`.
        splits: for each of the source's own splits, the `count` and `class_counts` of its readable images.
        image_sizes: for `height` and `width`, the `least`, `median` and `most` pixels.
        imbalance: the size of the first split's commonest class over that of its rarest.
        problems: the reasons why `train` would refuse the source.
        passed_over: a line for each kind of file in the source that is not used.
        unreadable: a message for each image that cannot be read.
        duplicates_across_splits: the ids in each set of byte-identical images that spans several splits.
        conflicting_duplicates: the ids in each such set whose labels differ, in any splits.
        near_copies: the ids in each group of near-copies, the largest group first.
        copies_of_train: for each other split, how many of its images have a copy or a near-copy in train.
        groups_across_splits: the groups that span several splits, or None if the source has no groups.

    Example:
      >>> findings = imgcls.inspect("digits")
      >>> findings["splits"]["train"]["count"], findings["problems"]
      (1437, [])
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
    try:
        ordered = ordered_classes(dataset, settings)
        if dataset.task == "binary":
            positive = {"positive_class": ordered.classes[1].name}
        refuse_unsound_splits(ordered)
    except UserError as error:
        problems.append(error)
    try:
        bit_depth = settle_bit_depth(dataset, settings.data.bit_depth)
    except UserError as error:
        if picture or sheet:  # neither can be drawn without the depth
            raise
        problems.append(error)
    if picture:
        from imgcls.visualize.samples import save_samples

        save_samples(picture, first, names, settings, bit_depth)
    if sheet:
        save_copies(sheet, dataset, bit_depth)
    counts = first.class_counts()
    held_out = [name for name in splits if name != "train" and "train" in splits]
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
        "problems": [f"Training would be refused: {problem}" for problem in problems],
        "passed_over": list(dataset.passed_over),
        "unreadable": [message for split in splits.values() for message in split.skipped],
        **_duplicates(dataset),
        "near_copies": [ids.tolist() for ids in near_copies(dataset)],
        "copies_of_train": {name: int(copied_from_train(dataset, name).sum()) for name in held_out},
        "groups_across_splits": None if first.groups is None else groups_across_splits(dataset),
    }


def _number(count: float) -> float:
    """Whole, unless labels are soft."""
    return int(count) if count.is_integer() else float(count)


def _sizes(dataset: Dataset) -> dict[str, dict[str, int]]:
    sizes = {}
    for side in ("height", "width"):
        pixels = np.concatenate([split.fact(side) for split in dataset.splits.values()])
        if len(pixels):
            sizes[side] = {"least": int(pixels.min()), "median": int(np.median(pixels)), "most": int(pixels.max())}
    return sizes


def _duplicates(dataset: Dataset) -> dict[str, list[list[str]]]:
    """The ids of byte-identical images that lie in different splits, and of those that have different labels."""
    splits = list(dataset.splits.values())
    identities = np.concatenate([split.identities() for split in splits])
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
