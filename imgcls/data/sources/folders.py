"""A folder for each class, with or without a folder for each split above or below them."""

import os
import re
from collections.abc import Iterable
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

Layout = dict[str, list[tuple[str, Path]]]  # by split, each class's name and folder


def read(root: Path, options: Data) -> Dataset:
    layout = _layout(root, options)
    for split in [split for split, classes in layout.items() if not classes]:
        if split == "train":
            raise UserError(f"Found no class folders with images in {root}. Give each class a folder of its own.")
        progress.say(f"The {split} split has no class folders, so it counts as absent.")
    keys = labels.sorted_keys(labels.class_key(name) for classes in layout.values() for name, _ in classes)
    numbers = {key: number for number, key in enumerate(keys)}
    splits = {split: _read_split(root, classes, numbers) for split, classes in layout.items() if classes}
    return Dataset(labels.as_classes(keys), "multiclass", splits)


def _read_split(root: Path, classes: list[tuple[str, Path]], numbers: dict[str, int]) -> Split:
    paths, numbered = list[str](), list[int]()
    with progress.track("Listing class folders", len(classes)) as advance:
        for name, folder in classes:
            above = os.path.realpath(root), os.path.realpath(folder.parent)
            paths += images_below(folder, f"{folder.relative_to(root).as_posix()}/", above)
            numbered += [numbers[labels.class_key(name)]] * (len(paths) - len(numbered))
            advance(1)
    store = Files(str(root), np.array(paths, object))
    matrix = labels.from_numbers(np.array(numbered, int), len(numbers), store.describe)
    return Split(store.paths, matrix, store, np.arange(len(paths)))


def _layout(root: Path, options: Data) -> Layout:
    """Folders that may be either splits or classes are refused."""
    named = named_splits(options)
    if ROOT in named.values():
        if len(named) > 1:
            raise UserError(f"data.splits gives all of {root} to one split, so it cannot name another.")
        return {split: _classes(root) for split in named}
    while not any((root / path).is_dir() for path in named.values()) and (wrapped := _wrapped(root)):
        root = wrapped
    inside = {name: set(_subfolders(root / name)) for name in _subfolders(root)}
    if named or _are_usual_splits(inside):
        chosen = choose_splits({*inside, *(path for path in named.values() if (root / path).is_dir())}, options, root)
        for name in sorted(inside.keys() - {Path(path).parts[0] for path in chosen.values()}):
            progress.say(f"{root / name} is none of the splits, so it is left out.")
        return {split: _classes(_doubled(root / path)) for split, path in chosen.items()}
    divided = [name for name, subfolders in inside.items() if len(_usual(subfolders)) > 1]
    if len(divided) == len(inside) > 0 and all(_holds_splits_of_images(root / name) for name in divided):
        layout: Layout = {}
        for name in divided:
            for split, part in choose_splits(inside[name], options, root / name).items():
                layout.setdefault(split, []).append((name, root / name / part))
        return {split: layout[split] for split in dict.fromkeys(USUAL.values()) if split in layout}
    if divided:
        raise UserError(f"{root / divided[0]} has split folders. Give it as the source, rather than the folder above.")
    if _resemble_splits(root, inside):
        raise UserError(
            f"The folders in {root}, {listing(inside)}, look like splits, but not all have a usual name. Name them: "
            f"{HINT}. If they are classes, use --config.data.splits.train={ROOT}"
        )
    return {"train": _classes(root)}


def _classes(folder: Path) -> list[tuple[str, Path]]:
    names = _subfolders(folder)
    if names and (loose := sum(map(is_image, visible(folder)))):
        progress.say(f"Leaving out {loose:,} images that lie in {folder} but in no class folder.")
    return [(name, folder / name) for name in names]


def _wrapped(folder: Path) -> Path | None:
    """The one folder inside, if it is only the wrapping that unpacking an archive leaves."""
    names = _subfolders(folder)
    if len(names) != 1 or _usual(names):
        return None
    inner = folder / names[0]
    below = _subfolders(inner)
    return inner if (len(below) > 1 and not _has_loose_images(inner)) or _usual(below) or _wrapped(inner) else None


def _doubled(folder: Path) -> Path:
    """`train/train`, where that is all that `train` holds."""
    return folder / folder.name if _subfolders(folder) == [folder.name] else folder


def _are_usual_splits(inside: dict[str, set[str]]) -> bool:
    """Not so for bus, car and train; nor if a folder of another name may be a split too."""
    usual = _usual(inside)
    others = inside.keys() - usual
    if not usual or any(inside[name] for name in others):
        return False
    return len(usual) > 1 or not others or (bool(inside[usual[0]]) and len(others) == 1)


def _holds_splits_of_images(folder: Path) -> bool:
    names = _subfolders(folder)
    return _usual(names) == names and not any(_subfolders(folder / name) for name in names)


def _resemble_splits(root: Path, inside: dict[str, set[str]]) -> bool:
    few = len(inside) <= 4
    nested = {name: below for name, below in inside.items() if below and not _has_loose_images(root / name)}
    share_classes = len(nested) in (2, 3) and len(set.intersection(*nested.values())) > 1
    sounding = sum(map(_sounds_like_a_split, nested))
    all_sound = len(inside) > 1 and all(map(_sounds_like_a_split, inside))
    return all_sound or bool(_usual(nested)) or (few and (share_classes or sounding > 0)) or 2 * sounding > len(inside)


def _sounds_like_a_split(name: str) -> bool:
    return bool(_SOUNDS_LIKE_A_SPLIT.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _usual(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.lower() in USUAL]


def _has_loose_images(folder: Path) -> bool:
    return any(map(is_image, visible(folder)))


def _subfolders(folder: Path) -> list[str]:
    """Those with an image somewhere below."""
    above = (os.path.realpath(folder), os.path.realpath(folder.parent))
    return [entry.name for entry in visible(folder) if entry.is_dir() and any(images_below(entry.path, "", above))]
