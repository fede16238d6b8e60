"""Tell which kind of source a file or folder is, and read it."""

import re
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
        return manifests.read(path.parent, {None: path}, options, task)
    if suffix == ".parquet":
        return _read_parquet(path.parent, [path], options, task)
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
    """Class folders come first, so that a stray table beside them is not data."""
    tables, found, failure = _manifests(root, options), None, None
    try:
        found = folders.read(root, options)
    except UserError as error:
        failure = error
    if found and found.splits:
        generic = any(_HOLDS_IMAGES.fullmatch(entry.key) for entry in found.classes)
        if not (tables and (generic or (len(found.classes) == 1 and None not in tables))):
            for table in tables.values() if None not in tables else ():
                say(f"Reading class folders. To use {table} instead, give it as the source.")
            return found
    if idx := [file for file in _files(root) if array_files.IDX_NAME.fullmatch(file.name)]:
        return arrays.read(array_files.read_idx(idx), options, root)
    if parquet := [file for file in _files(root, depth=2) if file.suffix == ".parquet"]:
        return _read_parquet(root, parquet, options, task)
    if tables and not isinstance(failure, folders.DoubtfulLayoutError):
        return manifests.read(root, tables, options, task)
    if others := [file.name for file in _files(root) if file.suffix.lower() in (*SUFFIXES, ".npz")]:
        raise UserError(f"{failure or f'{root} has no class folders.'} Or give one of {listing(others)} as the source.")
    raise failure or UserError(f"{root} has no labelled images.")


def _manifests(root: Path, options: Data) -> dict[str | None, Path]:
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
    return {None: beside[0]} if len(beside) == 1 else {}


def _read_parquet(root: Path, paths: list[Path], options: Data, task: Task | None) -> Dataset:
    from imgcls.data.sources import parquet  # PyArrow is slow to import

    return parquet.read(root, paths, options, task)


def _files(folder: Path, depth: int = 0) -> list[Path]:
    found = []
    for entry in visible(folder):
        if not entry.is_dir():
            found += [] if has_image_suffix(entry.name) else [Path(entry)]
        elif depth:
            found += _files(Path(entry), depth - 1)
    return found
