"""Splits that follow a run's record: its own when it resumes, or those of an earlier run when a folder has grown."""

import dataclasses
from pathlib import Path

import numpy as np

from imgcls.config import Data
from imgcls.data.dataset import SPLITS, Dataset
from imgcls.data.splitting import make_splits, missing_shares
from imgcls.runs.run_folder import Run, fingerprint, is_run, open_run
from imgcls.runs.sweep_folder import is_sweep, served_run
from imgcls.runtime.checksums import DamagedError
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import any_path
from imgcls.runtime.progress import say

PLACING_KEYS = ("validation", "test", "group_column")


def recorded_splits(source: Dataset, run: Run) -> Dataset | None:
    """The run's splits, by whatever rule it made them; or None if the source no longer gives exactly those."""
    pool, splits = source.splits["train"], {} if run.config.data.folds else dict(source.splits)
    left = np.ones(len(pool), bool)
    try:
        records = {name: run.recorded(name) for name in run.splits if name != "train"}
    except DamagedError:
        return None
    for name, record in records.items():
        if record["origin"] == "train":
            held = np.isin(pool.identities(), np.array(record["digests"], np.uint64))
            splits[name], left = dataclasses.replace(pool.take(np.flatnonzero(held)), skipped=()), left & ~held
        elif record["origin"] in source.splits:
            splits[name] = source.splits[record["origin"]]
    splits["train"] = pool.take(np.flatnonzero(left))
    dataset = dataclasses.replace(source, splits={name: splits[name] for name in SPLITS if name in splits})
    return dataset if fingerprint(dataset) == run.fingerprint else None


def run_to_follow(options: Data, init: Run | None) -> Run | None:
    """The run whose splits are taken over. Unasked that is `init`, unless the config has a split seed of its own."""
    if options.splits_from:
        return _open(any_path(options.splits_from))
    return init if init and options.split_seed in (Data().split_seed, init.config.data.split_seed) else None


def new_splits(
    source: Dataset, options: Data, run: Run | None, learnt: np.ndarray, seen: np.ndarray, earlier_model: str
) -> Dataset:
    """Splits in which the images that `run` had stay where they were, and only the others are placed.

    The images that the model starts out having `learnt` are never held out. Nor are those that its `init` has `seen`
    with a head that is dropped, or that `run` trained on, as long as there are others.
    """
    earlier, wanted = _taken_over(source, options, run) if run else {}, missing_shares(source, options)
    avoided = np.concatenate([learnt, seen, earlier.get("train", learnt[:0])])
    for kept in (avoided, learnt) if len(avoided) else (avoided,):
        dataset = make_splits(source, options, earlier | {"train": kept}, learnt)
        if not (
            lacking := [name for name in wanted if name not in dataset.splits and (name == "test" or not options.folds)]
        ):
            break
    if (count := int(np.isin(source.splits["train"].identities(), learnt).sum())) and lacking:
        names = " or ".join(lacking)
        say(f"This run has no {names} split, since {earlier_model} was trained on the images that would fill it.")
    elif count and wanted and not earlier:
        say(
            f"{earlier_model} was trained on {count:,} of these images or their near-copies, so those are not held out."
        )
    return dataset


def _taken_over(source: Dataset, options: Data, run: Run) -> dict[str, np.ndarray]:
    """By split, the digests of the run's images; nothing if they do not bear on this source."""
    earlier, pool = {name: run.digests(name) for name in run.splits}, source.splits["train"].identities()
    known, wanted = int(np.isin(pool, np.concatenate(list(earlier.values()))).sum()), missing_shares(source, options)
    if options.splits_from and not wanted:
        raise UserError("data.splits_from has no use here: the source has its own splits, or none is to be held out.")
    if options.splits_from and not known:
        raise UserError(f"data.splits_from: {run.path} had none of these images. They are known by their bytes.")
    if not (known and wanted):
        return {}
    if changed := [key for key in PLACING_KEYS if getattr(options, key) != getattr(run.config.data, key)]:
        keys = ", ".join(f"data.{key}" for key in changed)
        say(f"{run.path} had another {keys}, which places only new images. To split anew, change data.split_seed.")
    say(f"Following the splits that {run.path} gave {known:,} images, and placing {len(pool) - known:,} new ones.")
    return earlier


def _open(path: Path) -> Run:
    if not is_run(path) and not is_sweep(path):
        raise UserError(f"data.splits_from: {path} is neither a run nor a sweep.")
    return open_run(served_run(path) if is_sweep(path) else path)
