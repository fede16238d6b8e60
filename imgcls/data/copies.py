"""The copies in a dataset: images with the same bytes, and near-copies."""

import dataclasses
import hashlib

import numpy as np

from imgcls.data.dataset import Dataset, Split
from imgcls.data.grouping import group
from imgcls.runtime import cache, progress

CACHE_FORMAT = 2  # changes with the rule of `group`
WORTH_CACHING = 5000  # images
WORTH_ANNOUNCING = 100_000


def with_copies(dataset: Dataset) -> Dataset:
    """The checked dataset with each split's `copies`. They depend on neither the images' names nor their order."""
    splits = list(dataset.splits.values())
    if not any(map(len, splits)):
        return dataset
    identities, classes = np.concatenate([split.identities() for split in splits]), _classes(dataset)
    order = np.lexsort((classes, identities))
    distinct, firsts = np.unique(identities[order], return_index=True)
    chosen = order[firsts]
    signatures = np.concatenate([split.signatures() for split in splits])[chosen]
    groups = (cached_groups if all(split.store.location for split in splits) else group)(signatures, classes[chosen])
    parts = {name: groups[np.searchsorted(distinct, split.identities())] for name, split in dataset.splits.items()}
    return dataclasses.replace(
        dataset, splits={name: dataclasses.replace(dataset.splits[name], copies=part) for name, part in parts.items()}
    )


def near_copies(dataset: Dataset) -> list[np.ndarray]:
    """The ids in each group whose images are not all the same bytes, the largest group first."""
    splits = [split for split in dataset.splits.values() if split.copies is not None and len(split)]
    if not splits:
        return []
    columns = ((split.ids, split.copy_groups(), split.identities()) for split in splits)
    ids, groups, identities = map(np.concatenate, zip(*columns, strict=True))
    distinct = np.bincount(groups[np.unique(identities, return_index=True)[1]])
    members = np.flatnonzero(distinct[groups] > 1)
    members = members[np.argsort(groups[members], kind="stable")]
    found = np.split(ids[members], np.flatnonzero(np.diff(groups[members])) + 1) if len(members) else []
    return sorted(found, key=len, reverse=True)


def copied_from_train(dataset: Dataset, name: str) -> np.ndarray:
    """Whether each image of a split has a copy or a near-copy in `train`."""
    return np.isin(dataset.splits[name].copy_groups(), dataset.splits["train"].copy_groups())


def main_classes(split: Split) -> np.ndarray:
    """One number for each example: its class, or the commonest of its labels."""
    if 0 in split.labels.shape:
        return np.zeros(len(split), int)
    return split.labels.multiply(split.class_counts()).tocsr().argmax(axis=1)


def _classes(dataset: Dataset) -> np.ndarray:
    """All that the source holds out share one more class, since their labels must not change how the rest is split."""
    parts = [
        main_classes(split) if name == "train" else np.full(len(split), len(dataset.classes))
        for name, split in dataset.splits.items()
    ]
    return np.concatenate(parts)


def cached_groups(signatures: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Those of `group`, which are kept if there are many."""
    if len(signatures) < WORTH_CACHING:
        return group(signatures, classes)
    content = hashlib.sha256(signatures.view(np.uint8).data)
    content.update(classes.tobytes())

    def search() -> dict[str, np.ndarray]:
        if len(signatures) >= WORTH_ANNOUNCING:
            progress.say(f"Looking for near-copies among {len(signatures):,} images.")
        return {"groups": group(signatures, classes)}

    return cache.remembered(f"copies {CACHE_FORMAT} {content.hexdigest()}", search)["groups"]
