"""TensorFlow Datasets, by its names, its slices, and its data folder (`TFDS_DATA_DIR`)."""

import contextlib
import os
import sys
from typing import Any

import numpy as np

from imgcls import cloud, cluster
from imgcls.config import Data
from imgcls.data import labels
from imgcls.data.dataset import Dataset, Split
from imgcls.data.records import Records
from imgcls.data.sources.split_names import HINT, choose_splits, named_splits
from imgcls.data.tables.columns import choose_column
from imgcls.data.tensorflow_records import ExampleShard, read_shard
from imgcls.errors import UserError, listing
from imgcls.progress import track


def read(name: str, options: Data) -> Dataset:
    if cloud.is_remote(folder := os.environ.get("TFDS_DATA_DIR")):
        cloud.remote_path(folder)  # sets the clients up
    import tensorflow_datasets as tfds

    place = f"tfds:{name}"
    if cluster.index:
        cluster.gather()  # the first process prepares a folder that the others may share
    info = _prepared(tfds, name).info
    if not cluster.index:
        cluster.gather()
    features = dict(info.features.items())
    images = [key for key, feature in features.items() if isinstance(feature, tfds.features.Image)]
    targets = [key for key, feature in features.items() if hasattr(feature, "int2str")]
    usual = [key for key in info.supervised_keys or ("image", "label") if isinstance(key, str)]
    image_key, label_key = (
        choose_column(key, getattr(options, key), [each for each in found if each in usual] or found, found, place)
        for key, found in {"image_column": images, "label_column": targets}.items()
    )
    classes = labels.as_classes(features[label_key].names)
    several = isinstance(features[label_key], tfds.features.Sequence)

    chosen = choose_splits({*map(str, info.splits), *named_splits(options).values()}, options, place)
    if not chosen:
        raise UserError(f"The splits of {place} are {listing(info.splits)}. Say which is which: {HINT}.")
    splits: dict[str, Split] = {}
    for split, part in chosen.items():
        found = _read_split(_instructions(info, part, place), image_key, label_key, len(classes), options)
        if found is not None:
            splits[split] = found
    return Dataset(classes, "multilabel" if several else "multiclass", splits, declared=True)


def _prepared(tfds: Any, name: str) -> Any:
    try:
        with contextlib.redirect_stdout(sys.stderr):
            builder = tfds.builder(name)
            if not builder.is_prepared():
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


def _read_split(instructions: list[Any], image_key: str, label_key: str, classes: int, options: Data) -> Split | None:
    """None if it has no labels, which TFDS marks with -1."""
    mine, read = instructions[cluster.share(len(instructions))], []
    with track("Reading labels", len(mine)) as advance:
        for each in mine:
            read.append(vars(read_shard(each.filename, each.examples_in_shard, image_key, label_key)))
            advance(1)
    shards = [ExampleShard(**fields) for part in cluster.gather(read) for fields in part]
    rows, sets, start = list[int](), list[list[int]](), 0
    for each, shard in zip(instructions, shards, strict=True):
        rows.extend(range(start + each.skip, start + each.skip + each.take))
        sets.extend(shard.labels[each.skip : each.skip + each.take])
        start += each.examples_in_shard
    if all(numbers == [-1] for numbers in sets):
        return None
    store = Records(shards, options.lanes * options.shuffle_window)
    ids = np.array([store.identify(row) for row in rows], object)
    return Split(ids, labels.from_sets(sets, classes, lambda place: store.describe(rows[place])), store, np.array(rows))
