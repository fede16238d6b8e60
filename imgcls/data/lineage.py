"""The images that a model, or a model before it, was trained on; and which other images are those or their copies."""

import dataclasses

import numpy as np
from safetensors.numpy import load, save

from imgcls.data.copies import cached_groups, copied_from_train, main_classes
from imgcls.data.dataset import Dataset, Split
from imgcls.data.signatures import SIGNATURE

FILE = "lineage.safetensors"
MOST_SIGNATURES = 100_000
LEAKED = "copies, near-copies or group mates of training images"


@dataclasses.dataclass(frozen=True, eq=False)
class Lineage:
    digests: np.ndarray  # [images], each once
    in_features: np.ndarray  # [images]: whether more than a head has learnt it
    signatures: np.ndarray  # of the first so many, by which near-copies are known
    classes: np.ndarray  # of those same ones
    complete: bool = True  # whether nothing is known to be missing

    @classmethod
    def of_digests(cls, digests: np.ndarray) -> Lineage:
        """As a run from before 0.5.0 knows its images."""
        distinct = np.unique(digests).astype(np.uint64)
        return cls(distinct, np.zeros(len(distinct), bool), np.zeros(0, SIGNATURE), np.zeros(0, np.int32))

    @classmethod
    def of_split(cls, split: Split) -> Lineage:
        """In the order of the digests, so that the signatures are a fair sample."""
        digests, firsts = np.unique(split.identities(), return_index=True)
        signed = firsts[:MOST_SIGNATURES]
        classes = main_classes(split)[signed].astype(np.int32)
        return cls(digests, np.zeros(len(digests), bool), split.signatures()[signed], classes)

    @classmethod
    def from_bytes(cls, data: bytes) -> Lineage:
        """What `to_bytes` gave."""
        arrays = load(data)
        signatures = np.frombuffer(arrays["signatures"].tobytes(), SIGNATURE)
        return cls(arrays["digests"], arrays["in_features"], signatures, arrays["classes"], bool(arrays["complete"][0]))

    def to_bytes(self) -> bytes:
        """As safetensors."""
        arrays = {name: np.array(value, ndmin=1) for name, value in vars(self).items()}
        return save(arrays | {"signatures": arrays["signatures"].view(np.uint8)})

    def unsigned(self) -> Lineage:
        """Signatures are thumbnails, which an export must not give away."""
        return dataclasses.replace(self, signatures=self.signatures[:0], classes=self.classes[:0])

    def of_features(self) -> Lineage:
        """What a model inherits that takes the features and no head."""
        return self._take(self.in_features)

    def with_features_of(self, digests: np.ndarray) -> Lineage:
        """Once the features have learnt these of its images too."""
        return dataclasses.replace(self, in_features=self.in_features | np.isin(self.digests, digests))

    def joined(self, earlier: Lineage) -> Lineage:
        """With the images of an `earlier` model."""
        rest, count = earlier._take(~np.isin(earlier.digests, self.digests)), len(self.signatures)
        digests = np.concatenate([self.digests[:count], rest.digests, self.digests[count:]])
        learnt = np.concatenate([each.digests[each.in_features] for each in (self, earlier)])
        signatures = np.concatenate([self.signatures, rest.signatures])[:MOST_SIGNATURES]
        classes = np.concatenate([self.classes, rest.classes + self.classes.max(initial=-1) + 1])[:MOST_SIGNATURES]
        return Lineage(digests, np.isin(digests, learnt), signatures, classes, self.complete and earlier.complete)

    def has(self, split: Split) -> np.ndarray:
        """Whether each image is one of these, byte for byte."""
        return np.isin(split.identities(), self.digests)

    def count(self, split: Split) -> int | None:
        """How many of the split's images are among these. None if it finds none, and cannot rule them out."""
        return int(self.has(split).sum()) or (0 if self.complete and len(self.digests) else None)

    def recognised(self, dataset: Dataset, near_copies: bool = True) -> np.ndarray:
        """The digests of the dataset's images that are these, or their copies or near-copies."""
        splits, signed = dataset.splits.values(), self.digests[: len(self.signatures)]
        identities = np.concatenate([split.identities() for split in splits])
        found, sought = np.isin(identities, self.digests), np.ones(len(signed), bool)
        if all(split.copies is not None for split in splits):  # then the near-copies of those that it has are known
            sought = ~np.isin(signed, identities)
        if near_copies and sought.any() and not found.all():
            others = np.flatnonzero(~found)[np.argsort(identities[~found])]
            signatures = np.concatenate([split.signatures() for split in splits])[others]
            classes = np.concatenate([self.classes, np.full(len(others), self.classes.max() + 1)])
            ours, theirs = np.split(
                cached_groups(np.concatenate([self.signatures, signatures]), classes), [len(signed)]
            )
            found[others] = np.isin(theirs, ours[sought])
        groups = np.concatenate([split.copy_groups() for split in splits])
        return identities[np.isin(groups, groups[found])]

    def _take(self, kept: np.ndarray) -> Lineage:
        signed = kept[: len(self.signatures)]
        arrays = self.digests[kept], self.in_features[kept], self.signatures[signed], self.classes[signed]
        return Lineage(*arrays, self.complete)


NOTHING = Lineage.of_digests(np.zeros(0, np.uint64))
UNKNOWN = dataclasses.replace(NOTHING, complete=False)


def leaked(dataset: Dataset, name: str, learnt: np.ndarray) -> np.ndarray:
    """Whether each image of a held-out split has a copy, a near-copy or its group in `train`, or is among `learnt`."""
    split, train = dataset.splits[name], dataset.splits["train"]
    found = copied_from_train(dataset, name) | np.isin(split.identities(), learnt)
    if split.groups is not None and train.groups is not None:
        groups = set(train.groups) - {""}
        found |= np.array([group in groups for group in split.groups], bool)
    return found
