"""What data must be like to be trained on."""

import itertools

import numpy as np

from imgcls.config import Config
from imgcls.data.dataset import Dataset
from imgcls.errors import UserError, listing, suggestion


def ordered_classes(dataset: Dataset, config: Config) -> Dataset:
    """Check the classes, and put a binary task's positive class last."""
    keys, positive = [entry.key for entry in dataset.classes], config.data.positive_class
    if "train" not in dataset.splits:
        raise UserError(f"The data has no labelled train split, only {listing(dataset.splits)}.")
    if len(keys) < 2 and dataset.task != "multilabel":
        raise UserError(
            f"The data has one class, {keys[0]!r}. If that folder holds the classes, give it as the source."
        )
    if dataset.task == "binary" and len(keys) != 2:
        raise UserError(f"A binary task needs two classes, but the data has {len(keys):,}: {listing(keys)}.")
    if positive is None:
        return dataset
    if dataset.task != "binary":
        raise UserError(
            f"data.positive_class is for a binary task, not a {dataset.task} one. Set --config.task=binary."
        )
    if positive not in keys:
        raise UserError(f"data.positive_class: there is no class {positive!r}. {suggestion(positive, keys)}")
    return dataset.with_classes(sorted(dataset.classes, key=lambda entry: entry.key == positive))


def refuse_unsound_splits(dataset: Dataset) -> None:
    for (name, split), (other_name, other) in itertools.combinations(dataset.splits.items(), 2):
        if shared := sorted(set(other.ids).intersection(split.ids)):
            raise UserError(f"The {name} and {other_name} splits overlap: both have {listing(shared, 3)}.")
    if not dataset.declared and dataset.task != "multilabel":
        absent = np.flatnonzero(dataset.splits["train"].class_counts() == 0)
        if len(absent):
            raise UserError(
                f"The train split has no image of the class {listing(dataset.classes[n].key for n in absent)}."
            )
