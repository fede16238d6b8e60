"""Account for what a reading did not use: files, and keys of the config."""

import dataclasses
import posixpath
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from imgcls.config import Data
from imgcls.data.dataset import Dataset
from imgcls.data.tree import Tree, name_of
from imgcls.runtime.errors import UserError, listing
from imgcls.runtime.progress import say

COLUMN_KEYS = ("image_column", "label_column", "label_columns", "label_separator", "split_column", "group_column")
TABLE_KEYS = (*COLUMN_KEYS, "unsure_labels", "image_folder", "encoding", "manifest")
READING_KEYS = (*TABLE_KEYS, "label_pattern", "exclude")


def refuse_unused_keys(options: Data, used: Collection[str], source: str, reason: str) -> None:
    """A key that cannot apply is an error. One that a trained model brings from its own source is only mentioned."""
    if unused := [f"data.{key}" for key in READING_KEYS if key not in used and getattr(options, key)]:
        message = f"{', '.join(unused)} cannot apply, since {source} {reason}."
        if options.source in (None, source):
            raise UserError(f"{message} Remove the key, or set it to None.")
        say(message)


def with_files_passed_over(dataset: Dataset, tree: Tree, tables: Collection[str]) -> Dataset:
    """The dataset with a count, by kind, of the files that are neither its images nor the `tables` it came from."""
    listed = list(tree.walk())
    found = _count("files", (path for entries in listed for path in entries.others if path not in tables))
    if sum(len(entries.images) for entries in listed) != sum(map(len, dataset.splits.values())):
        used = set[str]().union(*(split.ids for split in dataset.splits.values()))
        unused = (path for entries in listed for path in entries.images if path not in used)
        found += _count("images with no label or split", unused)
    found += _count("files left out", (path for path in tree.excluded if not path.endswith("/")))
    if folders := [path for path in tree.excluded if path.endswith("/")]:
        found.append(f"{len(folders):,} folders left out, such as {listing(folders, 3)}")
    if bare := sorted(set(_without_images(tree, "", tables)).difference(folders)):
        found.append(f"{len(bare):,} folders with no images, such as {listing(bare, 5)}")
    for line in found:
        say(f"Passed over: {line}.")
    return dataclasses.replace(dataset, passed_over=tuple(found))


def _without_images(tree: Tree, folder: str, tables: Collection[str]) -> Iterator[str]:
    """Those beside several that have some, since they may be classes that would otherwise vanish."""
    with_images = set(tree.subfolders(folder))
    for below in tree.entries(folder).folders:
        if name_of(below) in with_images:
            yield from _without_images(tree, below, tables)
        elif len(with_images) > 1 and not any(table.startswith(below) for table in tables):
            yield below


def _count(what: str, paths: Iterable[str]) -> list[str]:
    counts, examples = Counter[str](), dict[str, str]()
    for path in paths:
        suffix = posixpath.splitext(path)[1].lower()
        kind = suffix if suffix[1:2].isalpha() else "other"
        counts[kind] += 1
        examples.setdefault(kind, path)
    return [f"{count:,} {kind} {what}, such as {examples[kind]!r}" for kind, count in counts.most_common()]
