"""Recognise a SOURCE and read it into a Dataset."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from imgcls.config import Data, Task
from imgcls.data.dataset import Dataset, Split
from imgcls.data.listing import is_image, visible
from imgcls.data.sources import archives, arrays, buckets, digits, masks, packs, paths, tfds
from imgcls.data.sources.leftovers import refuse_unused_keys
from imgcls.data.stores import Files
from imgcls.data.tables.reading import SUFFIXES
from imgcls.runtime import cloud
from imgcls.runtime.errors import UserError, listing
from imgcls.runtime.files import PathLike, any_path, local_path

Source = PathLike | Mapping[str, Any] | tuple[Any, Any]


def source_name(source: Source) -> str | None:
    """What finds the source again from any folder. Arrays in memory have no such name."""
    if isinstance(source, Mapping | tuple):
        return None
    if not isinstance(source, str | os.PathLike):
        raise UserError(f"Give arrays as a tuple, (images, labels), or as a dict, not as {type(source).__name__}.")
    if isinstance(source, str) and (source in digits.SOURCES or source.startswith(("tfds:", cloud.SCHEME))):
        return source
    return str(local_path(source))


def open_source(source: Source, options: Data, task: Task | None = None) -> Dataset:
    """The source's examples and labels. No image has been read yet."""
    if isinstance(source, Mapping | tuple):
        refuse_unused_keys(options, (), "the data", "holds arrays")
        dataset = arrays.read(source, options)
    else:
        dataset = _read(str(source_name(source)), options, task)
    if not dataset.splits:
        raise UserError(f"{source_name(source) or 'The data'} has no labelled images.")
    return _with_task(dataset, task or dataset.task)


def unlabelled(source: Source) -> Dataset | None:
    """A folder that has images in it, but neither folders nor a table, as one split with no classes."""
    name = source_name(source)
    entries = visible(name) if name and os.path.isdir(name) else []
    others = [entry for entry in entries if not is_image(entry)]
    if len(others) == len(entries) or any(
        entry.is_dir() or entry.name.lower().endswith((*SUFFIXES, ".parquet")) for entry in others
    ):
        return None
    store = Files(str(name), np.array([entry.name for entry in entries if is_image(entry)], object))
    split = Split(store.paths, csr_array((len(store.paths), 0), dtype=np.float32), store, np.arange(len(store.paths)))
    return Dataset((), "multiclass", {"train": split})


def _read(name: str, options: Data, task: Task | None) -> Dataset:
    if name in digits.SOURCES:
        refuse_unused_keys(options, (), name, "holds arrays")
        return arrays.read(digits.SOURCES[name](), options)
    if name.startswith("tfds:"):
        refuse_unused_keys(options, ("image_column", "label_column"), name, "is read through TFDS")
        return tfds.read(name.removeprefix("tfds:"), options)
    if packs.is_pack(any_path(name)):
        return packs.read(any_path(name), options, task)
    if cloud.is_remote(name):
        dataset = buckets.read(name, options.manifest or (), lambda outline: paths.read(outline, options, task, name))
    elif Path(name).exists():
        dataset = paths.read(Path(name), options, task, name)
    else:
        raise UserError(f"{name} does not exist. A source is a path, tfds:NAME, or one of {listing(digits.SOURCES)}.")
    for split in dataset.splits.values() if options.exclude != () else ():
        if isinstance(split.store, Files | buckets.Objects | archives.Members):
            masks.refuse_masks(split, options.exclude)
    return dataset


def _with_task(dataset: Dataset, task: Task) -> Dataset:
    for split in dataset.splits.values() if task != "multilabel" else ():
        for position in np.flatnonzero(abs(split.labels.sum(axis=1) - 1) > arrays.TOLERANCE)[:1]:
            name = split.store.describe(split.rows[position])
            raise UserError(f"{name} does not have exactly one label, so the task cannot be {task}.")
    return dataclasses.replace(dataset, task=task)
