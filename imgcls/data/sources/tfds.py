"""TensorFlow Datasets, by its names, its slices, and its data folder (`TFDS_DATA_DIR`)."""

import contextlib
import dataclasses
import os
import sys
from typing import Any

import numpy as np

from imgcls.config import Data, Task
from imgcls.data import labels
from imgcls.data.dataset import Dataset, Split
from imgcls.data.records import Records
from imgcls.data.sources.split_names import HINT, choose_splits, named_splits
from imgcls.data.tables.columns import choose_column
from imgcls.data.tensorflow_records import ExampleShard, read_shard
from imgcls.runtime import cloud, cluster
from imgcls.runtime.errors import UserError, listing
from imgcls.runtime.parallel import READERS, threaded_map
from imgcls.runtime.progress import track


def read(name: str, options: Data) -> Dataset:
    place = f"tfds:{name}"
    if cluster.index:
        cluster.gather()  # the first process prepares a folder that the others may share
    info = _builder(name, prepared=True).info
    if not cluster.index:
        cluster.gather()
    image_key, label_key, empty = _features(info, options, place)
    chosen = choose_splits({*map(str, info.splits), *named_splits(options).values()}, options, place)
    if not chosen:
        raise UserError(f"The splits of {place} are {listing(info.splits)}. Say which is which: {HINT}.")
    splits = {}
    for split, part in chosen.items():
        if found := _read_split(_instructions(info, part, place), image_key, label_key, len(empty.classes)):
            splits[split] = found
    return dataclasses.replace(empty, splits=splits)


def describe(name: str, options: Data) -> tuple[Dataset, int | None]:
    """From metadata alone: a Dataset with classes but no splits, and the size of train if it has been prepared."""
    info, part = _builder(name, prepared=False).info, options.splits.train or "train"
    count = sum(each.take for each in _instructions(info, part, f"tfds:{name}")) if info.splits else None
    return _features(info, options, f"tfds:{name}")[2], count


def _features(info: Any, options: Data, place: str) -> tuple[str, str, Dataset]:
    """The keys of the image and the label, and a Dataset without splits."""
    import tensorflow_datasets as tfds

    features = dict(info.features.items())
    images = [key for key, feature in features.items() if isinstance(feature, tfds.features.Image)]
    targets = [key for key, feature in features.items() if hasattr(feature, "int2str")]
    usual = [key for key in info.supervised_keys or ("image", "label") if isinstance(key, str)]
    image_key, label_key = (
        choose_column(key, getattr(options, key), [each for each in found if each in usual] or found, found, place)
        for key, found in {"image_column": images, "label_column": targets}.items()
    )
    task: Task = "multilabel" if isinstance(features[label_key], tfds.features.Sequence) else "multiclass"
    return image_key, label_key, Dataset(labels.as_classes(features[label_key].names), task, {}, declared=True)


def _builder(name: str, prepared: bool) -> Any:
    if cloud.is_remote(folder := os.environ.get("TFDS_DATA_DIR")):
        cloud.remote_path(folder)  # sets the clients up
    import tensorflow_datasets as tfds

    try:
        with contextlib.redirect_stdout(sys.stderr):
            builder = tfds.builder(name)
            if prepared and not builder.is_prepared():
                builder.download_and_prepare()
    except Exception as error:  # a builder is third-party code that downloads, and may raise anything
        lines = [line.strip() for line in str(error).splitlines() if line.strip() and not line.startswith("\t- ")]
        raise UserError(f"tfds:{name} cannot be prepared. {' '.join(lines)[:1000]}") from error
    return builder


def _instructions(info: Any, part: str, place: str) -> list[Any]:
    try:
        return info.splits[part].file_instructions
    except (KeyError, ValueError, AssertionError) as error:
        raise UserError(f"{place} has no split {part!r}, only {listing(info.splits)}: {error}") from error


def _read_split(instructions: list[Any], image_key: str, label_key: str, classes: int) -> Split | None:
    """None if it has no labels, which TFDS marks with -1."""

    def index(instruction: Any) -> ExampleShard:
        return read_shard(instruction.filename, instruction.examples_in_shard, image_key, label_key)

    mine, read = instructions[cluster.share(len(instructions))], []
    with track("Reading labels", len(mine)) as advance:
        for shard in threaded_map(index, mine, 1, READERS):
            read.append(vars(shard))
            advance(1)
    shards = [ExampleShard(**fields) for part in cluster.gather(read) for fields in part]
    rows, sets, start = list[int](), list[list[int]](), 0
    for each, shard in zip(instructions, shards, strict=True):
        rows.extend(range(start + each.skip, start + each.skip + each.take))
        sets.extend(shard.labels[each.skip : each.skip + each.take])
        start += each.examples_in_shard
    if all(numbers == [-1] for numbers in sets):
        return None
    store = Records(shards)
    ids = np.array([store.identify(row) for row in rows], object)
    return Split(ids, labels.from_sets(sets, classes, lambda place: store.describe(rows[place])), store, np.array(rows))
