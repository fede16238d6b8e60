"""The one type that every source becomes."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array, vstack

from imgcls.config import Task
from imgcls.data.classes import Class, find_classes

SPLITS = ("train", "validation", "test")


class Store(Protocol):
    """Where a split's images lie. Its methods are called from several threads."""

    location: str  # names the cache of checks; empty for images in memory
    block_size: int  # how many neighbouring rows are best read together; 1 for random access

    def read(self, row: int) -> bytes | np.ndarray:
        """An image file's bytes, or pixels."""

    def describe(self, row: int) -> str:
        """How a message names the image."""

    def stamp(self, row: int) -> str:
        """Text that changes whenever the image may have."""


@dataclasses.dataclass(frozen=True)
class Split:
    ids: np.ndarray  # [examples] of str, stable and relative to the source
    labels: csr_array  # [examples, classes]: one-hot, a distribution, or a set
    store: Store
    rows: np.ndarray  # [examples]: each one's row in the store
    columns: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # a table's other columns
    groups: np.ndarray | None = None  # [examples] of str; examples of one group stay in one split
    facts: np.ndarray | None = None  # [examples] of `images.FACTS`, once checked
    originals: np.ndarray | None = None  # [examples]: in packed data, the digests of what was packed
    original_signatures: np.ndarray | None = None  # [examples]: and their signatures, unless the pack is of format 1
    copies: np.ndarray | None = None  # [examples]: a number that copies and near-copies share, in all splits
    skipped: tuple[str, ...] = ()  # a message for each unreadable image that was left out

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: np.ndarray) -> Split:
        """These examples alone. Every array of a split has a row for each example."""
        arrays = [name for name, value in vars(self).items() if isinstance(value, np.ndarray | csr_array)]
        columns = {name: values[positions] for name, values in self.columns.items()}
        return dataclasses.replace(self, columns=columns, **{name: getattr(self, name)[positions] for name in arrays})

    def fact(self, name: str) -> np.ndarray:
        assert self.facts is not None, "the split has not been checked"
        return self.facts[name]

    def identities(self) -> np.ndarray:
        """A digest that tells each image from the others, and stays the same when it is packed."""
        return self.fact("digest") if self.originals is None else self.originals

    def signatures(self) -> np.ndarray:
        """Each image's signature, which stays the same when it is packed, except in a pack of format 1."""
        return self.fact("signature") if self.original_signatures is None else self.original_signatures

    def copy_groups(self) -> np.ndarray:
        """A number that an image shares with its copies, and with its near-copies if those were sought."""
        return self.identities() if self.copies is None else self.copies

    def content(self) -> str:
        """Text that is the same for the same images in the same order."""
        return hashlib.sha256(self.fact("digest").tobytes() + self.fact("height").tobytes()).hexdigest()

    def sample(self, count: int, seed: int = 0) -> Split:
        """At most `count` examples, in their order."""
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self))[:count]))

    def class_counts(self) -> np.ndarray:
        """Examples by class. A soft label counts in part for each of its classes."""
        return self.labels.sum(axis=0, dtype=np.float64)


@dataclasses.dataclass(frozen=True)
class Dataset:
    classes: tuple[Class, ...]
    task: Task
    splits: dict[str, Split]  # some of SPLITS; a source without splits has `train` alone
    declared: bool = False  # whether the source lists its classes, rather than its labels implying them
    bit_depth: int | None = None  # that 16-bit images had before they were packed
    passed_over: tuple[str, ...] = ()  # a line for each kind of file in the source that is not used

    def label_array(self) -> np.ndarray:
        """Of all splits in turn: class numbers, -1 if there are no classes, or rows for several or soft labels."""
        labels = vstack([split.labels for split in self.splits.values()], format="csr")
        if not self.classes:
            return np.full(labels.shape[0], -1)
        if self.task != "multilabel" and (labels.data == 1).all():
            return labels.indices.astype(np.int64)
        return labels.toarray()

    def with_classes(self, classes: Sequence[Class]) -> Dataset:
        """Labels renumbered to follow `classes`. A label that `classes` lacks is an error."""
        used = np.unique(np.concatenate([split.labels.indices for split in self.splits.values()]))
        renumber = np.zeros(len(self.classes), int)
        renumber[used] = find_classes([self.classes[number].key for number in used], classes)
        splits = {}
        for name, split in self.splits.items():
            old = split.labels
            labels = csr_array((old.data, renumber[old.indices], old.indptr), shape=(len(split), len(classes)))
            splits[name] = dataclasses.replace(split, labels=labels)
        return dataclasses.replace(self, classes=tuple(classes), splits=splits)
