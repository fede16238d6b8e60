"""Tell which kind of source a file or folder is, and read it."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from imgcls.config import Data, Task
from imgcls.data.dataset import Dataset
from imgcls.data.listing import has_image_suffix, visible
from imgcls.data.sources import array_files, arrays, folders, manifests
from imgcls.data.sources.split_names import USUAL, named_splits
from imgcls.data.tables.reading import SUFFIXES
from imgcls.errors import UserError, listing
from imgcls.progress import say

_HOLDS_IMAGES = re.compile(r"(jpe?g|png|all)?[-_ ]?(images?|imgs?)([-_ ]?(part)?[-_ ]?\d+)?", re.IGNORECASE)


def read(path: Path, options: Data, task: Task | None) -> Dataset:
    return _read_folder(path, options, task) if path.is_dir() else _read_file(path, options, task)


def _read_file(path: Path, options: Data, task: Task | None) -> Dataset:
    suffix = path.suffix.lower()
    if suffix in (*SUFFIXES, ".txt"):
        return manifests.read(path.parent, {manifests.WHOLE: path}, options, task)
    if suffix == ".parquet":
        from imgcls.data.sources import parquet  # PyArrow is slow to import

        return parquet.read(path.parent, [path], options, task)
    if suffix == ".npz":
        return arrays.read(array_files.read_npz(path), options, path)
    if match := array_files.IDX_NAME.fullmatch(path.name):
        pair = array_files.read_idx([file for file in _files(path.parent) if file.name.startswith(match[1])])
        return arrays.read({key.rpartition("_")[2]: array for key, array in pair.items()}, options, path)
    raise UserError(
        f"{path} is no kind of source. Give a folder, a manifest ({', '.join(SUFFIXES)}), or a Parquet, .npz or "
        "IDX file. Unpack an archive first, and save a spreadsheet as CSV."
    )


def _read_folder(root: Path, options: Data, task: Task | None) -> Dataset:
    if idx := [file for file in _files(root) if array_files.IDX_NAME.fullmatch(file.name)]:
        return arrays.read(array_files.read_idx(idx), options, root)
    if found := [file for file in _files(root, depth=2) if file.suffix == ".parquet"]:
        from imgcls.data.sources import parquet

        if found := list(filter(parquet.image_columns, found)):
            return parquet.read(root, found, options, task)
    by_folder = _attempt(lambda: folders.read(root, options))
    if tables := _manifests(root, options):
        return _choose(by_folder, _attempt(lambda: manifests.read(root, tables, options, task)), tables, options)
    if isinstance(by_folder, Dataset) and options.group_column:
        raise UserError(f"data.group_column needs a manifest, but {root} has class folders.")
    if isinstance(by_folder, Dataset):
        return by_folder
    others = [file.name for file in _files(root) if file.suffix.lower() in (*SUFFIXES, ".npz")]
    raise UserError(f"{by_folder} Or give one of {listing(others)} as the source.") if others else by_folder


def _attempt(reader: Callable[[], Dataset]) -> Dataset | UserError:
    try:
        return reader()
    except UserError as error:
        return error


def _choose(
    by_folder: Dataset | UserError, by_table: Dataset | UserError, tables: dict[str, Path], options: Data
) -> Dataset:
    """A table that lies beside folders of images may be their labels, or a stray file."""
    names = listing(tables.values())
    keys = [entry.key for entry in by_folder.classes] if isinstance(by_folder, Dataset) else []
    not_classes = any(map(_HOLDS_IMAGES.fullmatch, keys))
    if isinstance(by_table, UserError):
        if isinstance(by_folder, UserError) or not_classes:
            raise UserError(f"{by_table} Nor can it be read as class folders. {by_folder if not keys else ''}".strip())
        say(f"Reading class folders, and passing over {names}: {by_table}")
        return by_folder
    meant = manifests.WHOLE not in tables or tables[manifests.WHOLE].stem == "metadata"
    asked = options.label_column or options.label_columns or options.group_column or options.split_column
    if isinstance(by_folder, UserError) or len(keys) < 2 or not_classes or meant or asked:
        say(f"Reading the labels from {names}.")
        return by_table
    if not _adds_nothing(by_table, by_folder):
        raise UserError(
            f"{names} gives other labels, splits or groups than the folders beside it do. "
            "Give it as the source to use it, or move it away to use the folders."
        )
    return by_folder


def _adds_nothing(by_table: Dataset, by_folder: Dataset) -> bool:
    """Whether the table sorts its images as the folders do, under whatever names."""
    if by_table.task == "multilabel" or any(split.groups is not None for split in by_table.splits.values()):
        return False

    def labels(dataset: Dataset) -> dict[str, int]:
        return {
            key: n for each in dataset.splits.values() for key, n in zip(each.ids, each.labels.indices, strict=True)
        }

    folder_labels = labels(by_folder)
    pairs = {(label, folder_labels.get(key)) for key, label in labels(by_table).items()}
    one_to_one = len(pairs) == len(dict(pairs)) == len({folder for _, folder in pairs})
    return one_to_one and by_table.splits.keys() <= by_folder.splits.keys()


def _manifests(root: Path, options: Data) -> dict[str, Path]:
    """Tables named for splits, else one in each split's folder, else the only one."""

    def tables(folder: Path) -> list[Path]:
        return [file for file in _files(folder) if file.suffix.lower() in SUFFIXES]

    def is_split(name: str) -> bool:
        return name.lower() in USUAL or name in named_splits(options).values()

    beside = tables(root)
    inside = {entry.name: tables(Path(entry)) for entry in visible(root) if entry.is_dir() and is_split(entry.name)}
    by_part: dict[str, list[Path]] = {}
    for file in beside:
        if is_split(file.stem):
            by_part.setdefault(file.stem, []).append(file)
    by_part = by_part or {name: found for name, found in inside.items() if found}
    if by_part and all(len(found) == 1 for found in by_part.values()):
        return {part: found[0] for part, found in by_part.items()}
    return {manifests.WHOLE: beside[0]} if len(beside) == 1 else {}


def _files(folder: Path, depth: int = 0) -> list[Path]:
    """Files that are not images. It does not go down into folders of images, which may be huge."""
    found = []
    for entry in visible(folder):
        if not entry.is_dir():
            found += [] if has_image_suffix(entry.name) else [Path(entry)]
        elif depth and os.access(entry, os.R_OK):
            with os.scandir(entry) as below:
                holds_images = any(has_image_suffix(each.name) for each in below)
            found += [] if holds_images else _files(Path(entry), depth - 1)
    return found
