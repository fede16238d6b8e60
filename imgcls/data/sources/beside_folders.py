"""A table beside class folders: whether it adds to them, and what they add to it."""

import dataclasses

import numpy as np

from imgcls.config import Data
from imgcls.data import labels
from imgcls.data.dataset import SPLITS, Dataset
from imgcls.data.sources.label_sources import contradicts, rival_columns
from imgcls.data.sources.split_names import USUAL
from imgcls.data.tables.roles import roles_of
from imgcls.data.tables.table import IMAGE, PART, Table
from imgcls.runtime.errors import UserError, listing, setting
from imgcls.runtime.progress import say


def adds_to_them(table: Table, paths: list[str], by_folder: Dataset, options: Data) -> bool:
    """Whether a table that is not named as theirs says more than the folders. One that contradicts them is an error."""
    places = {
        image: (name, by_folder.classes[number].key)
        for name, split in by_folder.splits.items()
        for image, number in zip(split.ids, split.labels.indices.tolist(), strict=True)
    }
    rows = [row for row, image in enumerate(table.text(IMAGE)) if image in places]
    if len(by_folder.classes) < 2 or 2 * len(rows) < len(table):
        return True
    known = table.take(rows)
    splits, classes = zip(*(places[image] for image in known.text(IMAGE)), strict=True)
    if contradicts(known, list(classes), options):
        if PART in table.columns:
            return True
        raise UserError(
            f"{table.name} gives other labels than the folders beside it do. To use it, add "
            f"{setting('manifest', ','.join(paths))}; to use the folders, {setting('manifest', '')}"
        )
    roles = roles_of(table, options) - {"label"}
    if PART in table.columns and len(by_folder.splits) > 1 and roles == {"split"}:
        has_others = len(rows) < len(table) and set(table.text(PART)) != set(known.text(PART))
        return has_others or tuple(USUAL.get(part.lower()) for part in known.text(PART)) != splits
    return bool(roles or rival_columns(known, list(classes), options))


def of_their_images(table: Table, by_folder: Dataset) -> Table:
    """A table with no labels may describe a larger set. Its other rows could never be labelled."""
    images = set[str]().union(*(split.ids for split in by_folder.splits.values()))
    rows = [row for row, image in enumerate(table.text(IMAGE)) if image in images]
    if not 0 < len(rows) < len(table):
        return table
    say(f"Leaving out {len(table) - len(rows):,} rows of {table.name}, whose images are in no class folder.")
    return table.take(rows)


def in_their_order(table: Table, by_folder: Dataset) -> Table:
    """So that a run does not change when a table that only adds to the folders is written in another order."""
    listed = (image for split in by_folder.splits.values() for image in split.ids)
    places = {image: place for place, image in enumerate(listed)}
    return table.take(np.argsort([places.get(image, len(places)) for image in table.text(IMAGE)], stable=True).tolist())


def completed(by_table: Dataset, by_folder: Dataset, place: str) -> Dataset:
    """A split that no table labels comes from its class folders, less the images that the tables have."""
    listed, rest = set[str]().union(*(split.ids for split in by_table.splits.values())), {}
    for name, split in by_folder.splits.items():
        if name not in by_table.splits:
            rest[name] = split.take(np.flatnonzero([image not in listed for image in split.ids]))
    if not (rest := {name: split for name, split in rest.items() if len(split)}):
        return by_table
    by_folder = dataclasses.replace(by_folder, splits=rest)
    if not by_table.splits:
        return by_folder
    by_table = _named_as_the_folders(by_table, [entry.key for entry in by_folder.classes], place)
    classes = labels.as_classes(labels.sorted_keys(entry.key for entry in by_folder.classes + by_table.classes))
    splits = by_folder.with_classes(classes).splits | by_table.with_classes(classes).splits
    return Dataset(classes, by_table.task, {name: splits[name] for name in SPLITS if name in splits})


def _named_as_the_folders(by_table: Dataset, folders: list[str], place: str) -> Dataset:
    """The class 7 is the folder 00007."""
    padded = {str(int(name)): name for name in folders if name.isdecimal()} | {name: name for name in folders}
    keys = [padded.get(entry.key, entry.key) for entry in by_table.classes]
    if set(keys).isdisjoint(folders):
        raise UserError(
            f"The labels of {place}, such as {listing(keys, 3)}, are not those of the class folders, such as "
            f"{listing(folders, 3)}. Give it the folders' names, or add a list of the other images with its labels."
        )
    return dataclasses.replace(by_table, classes=labels.as_classes(keys))
