"""Read every image once before it is used, and remember the result for as long as the file is unchanged."""

import dataclasses
import itertools
import os
import time
from pathlib import Path

import numpy as np

from imgcls.data.dataset import Dataset, Split, Store
from imgcls.data.images import FACTS, UnreadableError, check_depth, digest, examine, reading
from imgcls.data.mapping import map_images
from imgcls.runtime import cache, cluster, progress
from imgcls.runtime.errors import UserError

CACHE_FORMAT = 2
SECONDS_BETWEEN_SAVES = 30
SKIP_HINT = "To leave such images out, add --config.data.skip_unreadable=true."
_ENTRY = np.dtype([("stamp", np.uint64), ("facts", FACTS)])


def check(dataset: Dataset, skip_unreadable: bool) -> Dataset:
    """The dataset with every example's facts, less its unreadable images if those may be skipped."""
    splits = {name: check_split(name, split, skip_unreadable) for name, split in dataset.splits.items()}
    for name, split in splits.items():
        if split.skipped and not len(split):
            raise UserError(f"None of the images of {name} can be read. {split.skipped[0]}")
        if split.skipped:
            progress.say(f"Leaving {len(split.skipped):,} unreadable images out of {name}, first: {split.skipped[0]}")
    return dataclasses.replace(dataset, splits=splits)


def settle_bit_depth(dataset: Dataset, bit_depth: int | None) -> int | None:
    """One depth for all 16-bit images, judged by the brightest, so that no dark one is treated differently."""
    if dataset.bit_depth and bit_depth not in (None, dataset.bit_depth):
        raise UserError(f"data.bit_depth is {bit_depth}, but the images were packed from {dataset.bit_depth} bits.")
    split = max(dataset.splits.values(), key=lambda split: split.fact("peak").max(initial=-1))
    peaks = split.fact("peak")
    if peaks.max(initial=-1) < 0:
        return bit_depth or dataset.bit_depth
    with reading(f"{split.store.describe(split.rows[peaks.argmax()])} is the brightest 16-bit image"):
        check_depth(int(peaks.max()), bit_depth)
    return bit_depth or 16


def check_split(name: str, split: Split, skip_unreadable: bool) -> Split:
    """Each process reads its share, and learns the rest from the others."""
    mine = split if cluster.count == 1 else split.take(np.arange(len(split))[cluster.share(len(split))])
    own_facts, own_known, own_skipped = _examine_all(name, mine, skip_unreadable)
    facts, known = (
        np.frombuffer(b"".join(cluster.gather_bytes(each.tobytes())), each.dtype) for each in (own_facts, own_known)
    )
    skipped = tuple(itertools.chain(*cluster.gather(own_skipped)))
    checked = dataclasses.replace(split, facts=facts, skipped=split.skipped + skipped)
    return checked.take(np.flatnonzero(known)) if skipped else checked


def _examine_all(name: str, split: Split, skip_unreadable: bool) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The facts, whether each image could be read, and a message for each that could not."""
    store, share = split.store, f" {cluster.index} of {cluster.count}" if cluster.count > 1 else ""
    entries, known = np.zeros(len(split), _ENTRY), np.zeros(len(split), bool)
    kept = store.location and cache.entry(f"checks {CACHE_FORMAT} {store.location}{share}")
    if kept:
        with progress.track(f"Looking for changes in {name}", len(split)) as advance:
            for position, row in enumerate(split.rows.tolist()):
                entries["stamp"][position] = _stamp(store, row)
                advance(1)
        if len(cached := _cached(kept)):
            found = cached[np.searchsorted(cached["stamp"], entries["stamp"]).clip(max=len(cached) - 1)]
            entries["facts"], known = found["facts"], found["stamp"] == entries["stamp"]

    pending, skipped = np.flatnonzero(~known).tolist(), []
    due = time.monotonic() + SECONDS_BETWEEN_SAVES
    try:
        with progress.track(f"Checking the images of {name}", len(pending)) as advance:
            for position, found in zip(pending, map_images(examine, store, split.rows[pending]), strict=True):
                if not isinstance(found, UnreadableError):
                    entries["facts"][position], known[position] = found, True
                elif skip_unreadable:
                    skipped.append(str(found))
                else:
                    raise UserError(f"{found} {SKIP_HINT} `imgcls inspect` lists them all.")
                advance(1)
                if kept and time.monotonic() > due:  # a pre-emption gives no time for `finally`
                    _remember(kept, entries[known])
                    due = time.monotonic() + SECONDS_BETWEEN_SAVES
    finally:
        if kept and known[pending].any():
            _remember(kept, entries[known])
    return entries["facts"], known, skipped


def _stamp(store: Store, row: int) -> int:
    try:
        return digest(os.fsencode(store.stamp(row)))
    except OSError:
        return 0  # never cached, since reading it fails too


def _cached(kept: Path) -> np.ndarray:
    """In the order of their stamps."""
    return (cache.load(kept) or {}).get("entries", np.zeros(0, _ENTRY))


def _remember(kept: Path, entries: np.ndarray) -> None:
    merged = np.concatenate([entries, _cached(kept)])
    cache.save(kept, entries=merged[np.unique(merged["stamp"], return_index=True)[1]])
