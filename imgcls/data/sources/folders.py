"""A folder for each class, with or without a folder for each split above them."""

import os
import re
from pathlib import Path

import numpy as np

from imgcls import progress
from imgcls.config import Data
from imgcls.data import labels
from imgcls.data.dataset import Dataset, Split
from imgcls.data.listing import images_below, is_image, visible
from imgcls.data.sources.split_names import HINT, USUAL, choose_splits, named_splits
from imgcls.data.stores import Files
from imgcls.errors import UserError, listing

ROOT = "."
_SOUNDS_LIKE_A_SPLIT = re.compile(
    r"(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?|eval(uation)?|dev|holdout|fold|split)(set|data)?(?![a-z])"
)


class DoubtfulLayoutError(UserError):
    """Folders of class folders, whose names do not say which split each is."""


def read(root: Path, options: Data) -> Dataset:
    found = {split: _class_files(root, folder) for split, folder in _split_folders(root, options).items()}
    for split in [split for split, by_class in found.items() if not by_class]:
        if split == "train":
            raise UserError(f"Found no class folders with images in {root}. Give each class a folder of its own.")
        progress.say(f"The {split} split has no class folders, so it counts as absent.")
    keys = labels.sorted_keys(key for by_class in found.values() for key in by_class)
    numbers = {key: number for number, key in enumerate(keys)}
    splits = {}
    for split, by_class in found.items():
        if by_class:
            ids = np.array([path for paths in by_class.values() for path in paths], object)
            store = Files(str(root), ids)
            numbered = np.repeat([numbers[key] for key in by_class], [len(paths) for paths in by_class.values()])
            splits[split] = Split(
                ids, labels.from_numbers(numbered, len(keys), store.describe), store, np.arange(len(ids))
            )
    return Dataset(labels.as_classes(keys), "multiclass", splits)


def _class_files(root: Path, folder: str) -> dict[str, list[str]]:
    prefix = "" if folder == ROOT else f"{Path(folder).as_posix()}/"
    entries = [entry for entry in visible(root / folder) if entry.is_dir()]
    by_class: dict[str, list[str]] = {}
    with progress.track("Listing class folders", len(entries)) as advance:
        for entry in entries:
            if paths := list(images_below(entry.path, f"{prefix}{entry.name}/", (os.path.realpath(root / folder),))):
                by_class.setdefault(labels.class_key(entry.name), []).extend(paths)
            advance(1)
    return by_class


def _split_folders(root: Path, options: Data) -> dict[str, str]:
    """From split to folder. Folders that may be either splits or classes are refused."""
    named = named_splits(options)
    if ROOT in named.values():
        if len(named) > 1:
            raise UserError(f"data.splits gives all of {root} to one split, so it cannot name another.")
        return named
    inside = {entry.name: _subfolders(entry.path) for entry in visible(root) if entry.is_dir() and _has_images(entry)}
    if named:
        return choose_splits({*inside, *(path for path in named.values() if (root / path).is_dir())}, options, root)
    usual = [name for name in inside if name.lower() in USUAL]
    others = {name: subfolders for name, subfolders in inside.items() if name not in usual}
    if any(inside[name] for name in usual) or (usual and (len(usual) > 1 or not others)):
        doubtful = [name for name, subfolders in others.items() if subfolders or len(usual) == 1 < len(others)]
        if not doubtful:
            for name in others:
                progress.say(f"{root / name} is no split and has no class folders, so it is left out.")
            return choose_splits(usual, options, root)
    elif not _resemble_splits(root, inside):
        return {"train": ROOT}
    raise (DoubtfulLayoutError if any(inside.values()) else UserError)(
        f"The folders in {root}, {listing(inside)}, look like splits, but not all have a usual name. Name them: "
        f"{HINT}. If they are classes, use --config.data.splits.train={ROOT}"
    )


def _resemble_splits(root: Path, inside: dict[str, set[str]]) -> bool:
    nested = {name: subfolders for name, subfolders in inside.items() if subfolders}
    nested = {name: subfolders for name, subfolders in nested.items() if not any(map(is_image, visible(root / name)))}
    sound_like = sum(map(_sounds_like_a_split, nested))
    if len(inside) > 1 and all(map(_sounds_like_a_split, inside)):
        return True
    share_subfolders = 2 <= len(nested) == len(inside) <= 3 and len(set.intersection(*nested.values())) >= 2
    return share_subfolders or (sound_like > 0 and (len(inside) <= 3 or 2 * sound_like >= len(inside)))


def _sounds_like_a_split(name: str) -> bool:
    return bool(_SOUNDS_LIKE_A_SPLIT.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _subfolders(folder: str) -> set[str]:
    return {entry.name for entry in visible(folder) if entry.is_dir() and _has_images(entry)}


def _has_images(folder: os.DirEntry[str]) -> bool:
    return any(images_below(folder.path))
