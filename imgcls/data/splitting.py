"""Make the splits that a source lacks: stratified, free of leaks, and decided by the images' content alone."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from imgcls.config import Data
from imgcls.data.dataset import SPLITS, Dataset, Split
from imgcls.data.images import digest
from imgcls.runtime.errors import UserError, listing

_FREE, _TRAIN = -1, 0
Earlier = Mapping[str, np.ndarray] | None  # by split, the digests of the images that are to stay in it


def make_splits(dataset: Dataset, options: Data, earlier: Earlier = None, learnt: np.ndarray | None = None) -> Dataset:
    """Carve what is missing out of `train`. A source that has a validation split is left as it is.

    No fold holds out the images whose digests are `learnt`.
    """
    if options.folds:
        return _folded(dataset, options, earlier, learnt)
    if not (shares := missing_shares(dataset, options)):
        return dataset
    whole = dataset.splits["train"]
    placed = np.full(len(whole), _FREE)
    for side, name in reversed(list(enumerate(["train", *shares]))):  # train last, so that it prevails
        if earlier and name in earlier:
            placed[np.isin(whole.identities(), earlier[name])] = side
    sides = assign(whole, list(shares.values()), options.split_seed, placed)
    parts = {name: whole.take(np.flatnonzero(sides == side)) for side, name in enumerate(["train", *shares])}
    parts |= {name: dataclasses.replace(parts[name], skipped=()) for name in shares}
    splits = dataset.splits | {name: part for name, part in parts.items() if len(part)}
    return dataclasses.replace(dataset, splits={name: splits[name] for name in SPLITS if name in splits})


def missing_shares(dataset: Dataset, options: Data) -> dict[str, float]:
    """The splits that `train` has to give, with their shares of it."""
    shares = {} if "validation" in dataset.splits else {"test": options.test, "validation": options.validation}
    return {name: share for name, share in shares.items() if share and name not in dataset.splits}


def _folded(dataset: Dataset, options: Data, earlier: Earlier, learnt: np.ndarray | None) -> Dataset:
    """The test split is what it would be without folds. Validation is `options.fold` of the rest, if that is set."""
    usual = make_splits(dataset, options.model_copy(update={"folds": None}), earlier).splits
    pool = dataset.splits["train"]
    test = usual.get("test") or dataset.splits.get("validation")
    if test and test.store is pool.store:
        pool = pool.take(np.flatnonzero(~np.isin(pool.rows, test.rows)))
    splits = {"train": pool}
    if options.fold is not None:
        held = assign_folds(pool, options.folds or 0, options.split_seed) == options.fold
        is_new = ~np.isin(pool.identities(), [] if learnt is None else learnt)
        if not is_new.all():  # their groups stay with them
            is_new = ~np.isin(groups := units(pool, 0), groups[~is_new])
        if is_new.mean() < 0.5 or not (held := held & is_new).any():
            raise UserError(
                f"init has learnt {1 - is_new.mean():.0%} of the images that folds would be scored on. "
                "Start from a model that has not, or do without folds."
            )
        splits = {"train": pool.take(np.flatnonzero(~held))}
        splits["validation"] = dataclasses.replace(pool.take(np.flatnonzero(held)), skipped=())
    return dataclasses.replace(dataset, splits=splits | ({"test": test} if test else {}))


def origin_of(name: str, source: Dataset, options: Data) -> str:
    """The split of the `source` whose examples the run's split has."""
    if options.folds and name == "test":
        return next(each for each in reversed(SPLITS) if each in source.splits)
    return name if name in source.splits and not options.folds else "train"


def assign_folds(split: Split, count: int, seed: int) -> np.ndarray:
    """Each example's fold. A unit goes where its rarest class is scarcest, the rarest and then the largest first."""
    unit_of = units(split, seed)
    counts, sizes = _counts_by_unit(split, unit_of).tocsr(), np.bincount(unit_of)
    if len(sizes) < count:
        raise UserError(f"{count:,} folds need as many distinct images or groups, and the data has {len(sizes):,}.")
    totals, filled, folds = counts.sum(axis=0), np.zeros((counts.shape[1], count)), np.zeros(len(sizes), int)
    rarity, whole = np.minimum.reduceat(totals[counts.indices], counts.indptr[:-1]), np.zeros(count)
    for unit in np.lexsort((-sizes, rarity)).tolist():
        entries = slice(*counts.indptr[unit : unit + 2])
        classes = counts.indices[entries]
        folds[unit] = fold = np.lexsort((whole, filled[classes[totals[classes].argmin()]]))[0]
        filled[classes, fold] += counts.data[entries]
        whole[fold] += sizes[unit]
    return folds[unit_of]


def thin_splits(source: Dataset, dataset: Dataset, options: Data) -> Iterator[str]:
    """A message for each split that was made and that lacks a class, though its share is two images or more."""
    counts = source.splits["train"].class_counts()
    for name, share in missing_shares(source, options).items() if not options.folds else ():
        held = dataset.splits[name].class_counts() if name in dataset.splits else 0 * counts
        if lacking := [dataset.classes[n].name for n in np.flatnonzero((counts * share >= 2) & (held == 0))]:
            yield (
                f"The {name} split has no image of {listing(lacking, 5)}, since groups, near-copies and earlier splits "
                "stay whole. Add images of other scenes. If `imgcls inspect --copies FILE.png` shows near-copies "
                "that are none, set data.near_copies=false."
            )


def groups_across_splits(dataset: Dataset) -> list[str]:
    """The groups that a source's own splits divide."""
    by_split = [set(split.groups) - {""} for split in dataset.splits.values() if split.groups is not None]
    return sorted(group for group, count in Counter(itertools.chain(*by_split)).items() if count > 1)


def assign(split: Split, shares: list[float], seed: int, placed: np.ndarray | None = None) -> np.ndarray:
    """For each example 0 for training, or the number from 1 of the share that holds it out.

    This is iterative stratification (Sechidis et al., 2011) of units that must stay together. The rarest
    class goes first, and each class makes up for the rounding of those before it. Examples that are `placed`
    already stay, and the rest of their unit joins them: in training, if they are on several sides.
    """
    unit_of = units(split, seed)
    counts = _counts_by_unit(split, unit_of).tocsc()
    counts.sort_indices()
    placed = np.full(len(split), _FREE) if placed is None else placed
    sides = np.full(counts.shape[0], _FREE)
    for side in reversed(range(len(shares) + 1)):
        sides[unit_of[placed == side]] = side
    strata = [
        (counts.indices[start:end], counts.data[start:end])
        for start, end in zip(counts.indptr[:-1], counts.indptr[1:], strict=True)
        if end > start
    ]
    strata.sort(key=lambda stratum: (stratum[1].sum(), stratum[0][0]))
    for stratum_units, sizes in strata:
        free = np.flatnonzero(sides[stratum_units] == _FREE)
        if len(free) and _TRAIN not in sides[stratum_units]:
            sides[stratum_units[free[sizes[free].argmax()]]] = _TRAIN
    owed = np.zeros(len(shares))
    for stratum_units, sizes in strata:
        for side, share in enumerate(shares, start=1):
            due = share * sizes.sum()
            wanted = due + np.clip(owed[side - 1], -1, 1) - sizes[sides[stratum_units] == side].sum()
            free = np.flatnonzero(sides[stratum_units] == _FREE)
            sides[stratum_units[free[_fill(sizes[free], wanted)]]] = side
            if due >= 1 and len(free) and side not in sides[stratum_units]:  # large groups: better over than none
                sides[stratum_units[free[sizes[free].argmin()]]] = side
            owed[side - 1] += due - sizes[sides[stratum_units] == side].sum()
        sides[stratum_units[sides[stratum_units] == _FREE]] = _TRAIN
    return np.where(placed == _FREE, sides[unit_of], placed)


def units(split: Split, seed: int) -> np.ndarray:
    """Number the sets of examples that are copies of each other or share a group, in a seeded order."""
    distinct, unit_of = np.unique(split.copy_groups(), return_inverse=True)
    if split.groups is not None:
        grouped = np.flatnonzero(split.groups != "")
        group_of = len(distinct) + np.unique(split.groups[grouped], return_inverse=True)[1]
        nodes = len(distinct) + len(grouped)
        links = coo_array((np.ones(len(grouped)), (unit_of[grouped], group_of)), shape=(nodes, nodes))
        unit_of = np.unique(connected_components(links, directed=False)[1][unit_of], return_inverse=True)[1]
    least = np.full(unit_of.max() + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(least, unit_of, split.identities())
    lots = np.array([digest(b"%d %d" % (seed, value)) for value in least.tolist()], np.uint64)
    return lots.argsort().argsort()[unit_of]


def _counts_by_unit(split: Split, unit_of: np.ndarray) -> csr_array:
    """`[units, strata]`."""
    members = csr_array((np.ones(len(split)), (unit_of, np.arange(len(split)))))
    return members @ _strata(split.labels)


def _strata(labels: csr_array) -> csr_array:
    """`[examples, classes + 1]` of 0 and 1: the labels of a set, or the likeliest, or the last for none."""
    entries = labels.tocoo()
    tops = labels.max(axis=1).toarray().ravel()
    kept = entries.data == tops[entries.row]
    bare = np.flatnonzero(tops == 0)
    rows = np.concatenate([entries.row[kept], bare])
    columns = np.concatenate([entries.col[kept], np.full(len(bare), labels.shape[1])])
    return csr_array((np.ones(len(rows)), (rows, columns)), shape=(labels.shape[0], labels.shape[1] + 1))


def _fill(sizes: np.ndarray, wanted: float) -> list[int]:
    """Take each unit in turn that brings the total nearer to `wanted`."""
    taken = []
    for index, size in enumerate(sizes.tolist()):
        if wanted <= 0.5:
            break
        if size < 2 * wanted:
            taken.append(index)
            wanted -= size
    return taken
