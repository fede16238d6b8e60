"""What data must be like to be trained on."""

import itertools

import numpy as np

from imgcls.config import Config
from imgcls.data.dataset import Dataset
from imgcls.data.sources import file_names
from imgcls.runtime.errors import UserError, listing, suggestion


def ordered_classes(dataset: Dataset, config: Config, rarer_last: bool = True) -> Dataset:
    """Check the classes, and put a binary task's positive class last. Unless the config names it, it is the rarer."""
    keys, positive = [entry.key for entry in dataset.classes], config.data.positive_class
    if "train" not in dataset.splits:
        raise UserError(f"The data has no labelled train split, only {listing(dataset.splits)}.")
    if len(keys) < 2 and dataset.task != "multilabel":
        step = file_names.suggestion([dataset.splits["train"].ids.tolist()])
        step = step or "Give each class a folder of its own, or list the images and their labels in a table."
        raise UserError(f"The data has one class, {keys[0]!r}. {step}")
    if config.data.validation or config.data.test:
        _refuse_a_class_for_each_image(dataset)
    if dataset.task == "binary" and len(keys) != 2:
        raise UserError(f"A binary task needs two classes, but the data has {len(keys):,}: {listing(keys)}.")
    if positive is None and dataset.task == "binary" and rarer_last:
        first, second = dataset.splits["train"].class_counts()
        positive = keys[int(second <= first)]
    if positive is None:
        return dataset
    if dataset.task != "binary":
        raise UserError(
            f"data.positive_class is for a binary task, not a {dataset.task} one. Set --config.task=binary."
        )
    if positive not in keys:
        raise UserError(f"data.positive_class: there is no class {positive!r}. {suggestion(positive, keys)}")
    return dataset.with_classes(sorted(dataset.classes, key=lambda entry: entry.key == positive))


def _refuse_a_class_for_each_image(dataset: Dataset) -> None:
    """One example of each class is sound only if other splits ask about those same classes."""
    counts, *held_out = (split.class_counts() for split in dataset.splits.values())
    images, is_asked = len(dataset.splits["train"]), held_out and all(counts[each > 0].all() for each in held_out)
    if dataset.task != "multilabel" and images >= 10 and (counts == 1).sum() > 0.8 * images and not is_asked:
        keys = [dataset.classes[number].key for number in np.flatnonzero(counts)]
        step = file_names.suggestion([dataset.splits["train"].ids.tolist()]) or (
            "Say where the labels are, with --config.data.label_column=NAME for a table or "
            "--config.data.label_pattern=PATTERN for files' names"
        )
        raise UserError(
            f"The {images:,} training images have {len(keys):,} classes, such as {listing(keys, 3)}, so these look "
            f"like names, not labels. {step} (to keep these classes, set data.validation and data.test to 0)."
        )


def refuse_unsound_splits(dataset: Dataset) -> None:
    for (name, split), (other_name, other) in itertools.combinations(dataset.splits.items(), 2):
        if shared := sorted(set(other.ids).intersection(split.ids)):
            raise UserError(f"The {name} and {other_name} splits overlap: both have {listing(shared, 3)}.")
    if not dataset.declared and dataset.task != "multilabel":
        absent = np.flatnonzero(dataset.splits["train"].class_counts() == 0)
        if len(absent):
            raise UserError(
                f"The train split has no image of the class {listing(dataset.classes[n].key for n in absent)}. "
                "Add some, or leave out the files or the table that have it with data.exclude."
            )
