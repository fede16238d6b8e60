"""A folder for each class, with or without a folder for each split above or below them."""

from collections.abc import Iterable

import numpy as np

from imgcls.config import Data
from imgcls.data import labels
from imgcls.data.dataset import SPLITS, Dataset, Split
from imgcls.data.sources import inner_folders, misreadings
from imgcls.data.sources.folder_names import HOLDER
from imgcls.data.sources.split_names import USUAL, choose_splits, named_splits, naming, sounds_like_a_split, split_of
from imgcls.data.tree import Tree, name_of
from imgcls.runtime.errors import UserError, listing, setting

ROOT = "."

Layout = dict[str, list[tuple[str, str]]]  # by split, each class's name and folder


def read(tree: Tree, options: Data) -> Dataset:
    """The splits that have class folders."""
    layout = _layout(tree, options)
    if layout.get("train") == []:
        raise misreadings.no_classes(tree, f"Found no class folders with images in {tree.root}.")
    keys = labels.sorted_keys(labels.class_key(name) for classes in layout.values() for name, _ in classes)
    numbers = {key: number for number, key in enumerate(keys)}
    splits = {split: _read_split(tree, classes, numbers) for split, classes in layout.items() if classes}
    return Dataset(labels.as_classes(keys), "multiclass", splits)


def _read_split(tree: Tree, classes: list[tuple[str, str]], numbers: dict[str, int]) -> Split:
    paths, numbered = list[str](), list[int]()
    for name, folder in classes:
        paths += tree.images(folder)
        numbered += [numbers[labels.class_key(name)]] * (len(paths) - len(numbered))
    store = tree.store(ids := np.array(paths, object))
    matrix = labels.from_numbers(np.array(numbered, int), len(numbers), store.describe)
    return Split(ids, matrix, store, np.arange(len(paths)))


def _layout(tree: Tree, options: Data) -> Layout:
    """Folders that may be either splits or classes are refused."""
    named, root = named_splits(options), ""
    if ROOT in named.values():
        if len(named) > 1:
            raise UserError(f"data.splits gives all of {tree.root} to one split, so it cannot name another.")
        return {split: [(name, f"{name}/") for name in tree.subfolders()] for split in named}
    while not any(tree.is_folder(root + path) for path in named.values()) and (wrapped := _wrapped(tree, root)):
        root = wrapped
    inside = {name: set(tree.subfolders(f"{root}{name}/")) for name in tree.subfolders(root)}
    place = tree.describe(root)
    if not named:
        misreadings.refuse_copies_and_masks(tree, root)
    if named or _are_usual_splits(inside):
        parts = {*inside, *(path for path in named.values() if tree.is_folder(root + path))}
        chosen = choose_splits(parts, options, place)
    else:
        chosen = _plainly_splits(tree, root)
    if named or chosen:
        folders = {split: f"{root}{path.removeprefix('./').rstrip('/')}/" for split, path in chosen.items()}
        return {split: _classes(tree, _within(tree, folder), options) for split, folder in folders.items()}
    divided = [name for name, subfolders in inside.items() if len(_usual(subfolders)) > 1]
    if len(divided) == len(inside) > 0 and all(_holds_splits_of_images(tree, f"{root}{name}/") for name in divided):
        layout: Layout = {}
        misreadings.refuse_false_classes(tree, root)
        for name in divided:
            for split, part in choose_splits(inside[name], options, tree.describe(root + name)).items():
                layout.setdefault(split, []).append((name, f"{root}{name}/{part}/"))
        return {split: layout[split] for split in SPLITS if split in layout}
    if divided:
        raise UserError(
            f"{tree.describe(root + divided[0])} has split folders. Give it as the source, not the folder above."
        )
    if options.label_pattern != "" and _resemble_splits(tree, root, inside):
        doubt = f"The folders in {place}, {listing(inside)}, look like splits"
        if not any(tree.subfolders(_within(tree, f"{root}{name}/")) for name in inside):
            raise misreadings.no_classes(tree, f"{doubt}, but have no class folders.")
        nested = [name for name in inside if inside[name]]
        largest = max(nested, key=lambda name: sum(1 for _ in tree.images(f"{root}{name}/")))
        raise UserError(
            f"{doubt}, but not all have a usual name. Name each with data.splits, as in "
            f"{naming(list(filter(sounds_like_a_split, nested)) or [largest])}\n"
            f"To pool their classes, add {inner_folders.option(root.count('/') + 1, whole=False)}; "
            f"if they are the classes, {setting('label_pattern', '')}"
        )
    return {"train": _classes(tree, root, options)}


def _classes(tree: Tree, folder: str, options: Data) -> list[tuple[str, str]]:
    misreadings.refuse_false_classes(tree, folder)
    if options.label_pattern is None:
        inner_folders.refuse(tree, folder)
    return [(name, f"{folder}{name}/") for name in tree.subfolders(folder)]


def _plainly_splits(tree: Tree, root: str) -> dict[str, str]:
    """Folders such as `Training` and `seg_test`, if no other has classes and theirs are those of training."""
    classes = {name: set(tree.subfolders(_within(tree, f"{root}{name}/"))) for name in tree.subfolders(root)}
    chosen = {split_of(name): name for name in classes if classes[name]}
    trained = classes[chosen["train"]] if "train" in chosen else set()
    is_clear = None not in chosen and len(chosen) == sum(map(bool, classes.values())) and len(trained) > 1
    if not is_clear or not all(each <= trained for each in classes.values()):
        return {}
    if len(chosen) == 1 and not all(map(sounds_like_a_split, classes)):
        return {}
    return {split: chosen[split] for split in SPLITS if split in chosen}


def _wrapped(tree: Tree, folder: str) -> str | None:
    """The one folder inside, if it is only the wrapping that unpacking an archive leaves."""
    names = tree.subfolders(folder)
    if len(names) != 1 or _usual(names):
        return None
    inner = f"{folder}{names[0]}/"
    below = tree.subfolders(inner)
    has_classes = len(below) > 1 and not tree.entries(inner).images
    return inner if has_classes or _usual(below) or _wrapped(tree, inner) else None


def _within(tree: Tree, split: str) -> str:
    """`train/train` or `train/images`, where that is all that `train` holds."""
    names = tree.subfolders(split)
    is_alone = len(names) == 1 and (names[0] == name_of(split) or HOLDER.fullmatch(names[0]))
    return f"{split}{names[0]}/" if is_alone else split


def _are_usual_splits(inside: dict[str, set[str]]) -> bool:
    """Not so for bus, car and train; nor if a folder of another name may be a split too."""
    usual = _usual(inside)
    others = inside.keys() - usual
    if not usual or any(inside[name] for name in others):
        return False
    return len(usual) > 1 or not others or (bool(inside[usual[0]]) and len(others) == 1)


def _holds_splits_of_images(tree: Tree, folder: str) -> bool:
    names = tree.subfolders(folder)
    return _usual(names) == names and not any(tree.subfolders(f"{folder}{name}/") for name in names)


def _resemble_splits(tree: Tree, root: str, inside: dict[str, set[str]]) -> bool:
    few = len(inside) <= 4
    nested = {name: below for name, below in inside.items() if below and not tree.entries(f"{root}{name}/").images}
    shared = set.intersection(*nested.values()) if len(nested) in (2, 3) else set()
    share_classes = len(shared) > 1 and not any(map(HOLDER.fullmatch, shared))
    sounding = sum(map(sounds_like_a_split, nested))
    all_sound = len(inside) > 1 and all(map(sounds_like_a_split, inside))
    return all_sound or bool(_usual(nested)) or (few and (share_classes or sounding > 0)) or 2 * sounding > len(inside)


def _usual(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.lower() in USUAL]
