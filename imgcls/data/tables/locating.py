"""Find the files that a manifest's paths mean."""

import functools
import posixpath
import re
from collections.abc import Callable, Iterable

from imgcls.data.labels import class_key
from imgcls.data.sources.folder_names import MASKS
from imgcls.data.sources.split_names import sounds_like_a_split, split_of
from imgcls.data.tables.columns import named_like
from imgcls.data.tables.table import Table
from imgcls.data.tree import Tree, exclusion, name_of
from imgcls.runtime.errors import UserError, listing

Finder = Callable[[str], list[str]]  # from a path as written to the files that fit it

SAMPLE = 200  # rows that decide how a table's paths are read
MOST_PATTERNS = 4  # in one suggestion


def locate(table: Table, column: str, tree: Tree, manifest: str, is_local: bool, folder: str | None) -> list[str]:
    """Each row's file, from the tree's root. One that is missing is left for the check of images to name.

    Paths start at the `manifest`. Those of one that `is_local`, in a split's folder, are sought nowhere else.
    """
    home, given = posixpath.dirname(manifest), []
    for row, cell in enumerate(table.text(column)):
        if not cell or "://" in cell:
            raise UserError(f"{table.describe(row)} has {'a URL' if cell else 'nothing'} where a file's path belongs.")
        path = posixpath.normpath(cell.replace("\\", "/"))
        given.append(cell if path == cell else path)  # the same string, to halve the memory
    folder, sample = (folder or "").replace("\\", "/"), given[:: max(len(given) // SAMPLE, 1)]
    base = posixpath.join(home, folder)
    wider = base if is_local or (folder and tree.is_folder(base)) else folder

    def hits(finder: Finder) -> int:
        return sum(bool(finder(path)) for path in sample)

    find = max(_exact(tree, base), _exact(tree, wider), key=hits)
    if 2 * hits(find) <= len(sample) and tree.is_folder(wider):
        searched = posixpath.join(posixpath.normpath(wider), "").removeprefix("./")
        find = max(find, *_searches(tree, searched, given, manifest), key=hits)
        if not hits(find) and not any("/" in path for path in sample):
            find = _by_stem(tree, searched)
    located, splits = [], [table.text(name) for name in named_like(table.columns, "split")]
    doubts: dict[int, list[str]] = {}
    for row, path in enumerate(given):
        found = find(path)
        if len(found) > 1 and splits and (split := split_of(splits[0][row])):
            found = [each for each in found if _lies_in(split, each)] or found
        if len(found) > 1:
            doubts[row] = sorted(found, key=lambda each: not _lies_in("train", each))
        located.append(found[0] if found else posixpath.join(base, path))
    for row, found in doubts.items():
        patterns = list(dict.fromkeys(_difference(*each[:2]) for each in doubts.values()))[:MOST_PATTERNS]
        raise UserError(
            f"{table.describe(row)} lists {given[row]!r}, which may be {listing(sorted(found), 4)}. Give whole paths, "
            f"or leave out those that are not meant, as with {exclusion(tree.patterns, *patterns)}"
        )
    return located


def _lies_in(split: str, path: str) -> bool:
    return split in map(split_of, path.split("/")[:-1])


def _exact(tree: Tree, base: str) -> Finder:
    """The path as it stands, though it may lack its extension or differ in letter case."""

    @functools.cache
    def contents(parent: str) -> dict[str, list[str]]:
        return _index(tree.entries(posixpath.join(parent, "")).images if tree.is_folder(parent) else [], {1})

    def find(path: str) -> list[str]:
        path = posixpath.normpath(posixpath.join(base, path)) if base else path
        if tree.is_file(path):
            return [path]
        return contents(posixpath.dirname(path)).get(_fold(posixpath.basename(path)), [])

    return find


def _searches(tree: Tree, base: str, given: list[str], manifest: str) -> list[Finder]:
    """The path as the end of a longer one. If it starts above the source, also without its first 1, 2, ... parts."""
    depths = {path.count("/") + 1 for path in given}
    top, *others = {path.partition("/")[0] for path in given}
    has_own_name = min(depths) > 2 and not others and not sounds_like_a_split(top)  # as in MURA-v1.1/train/1.png
    drops = range(max(depths) if re.match(r"/|\w:/|\.\./", given[0]) else 1 + has_own_name)
    names = {_fold(name_of(path)).partition(".")[0] for path in given}
    named = (path for path in tree.images(base) if _fold(name_of(path)).partition(".")[0] in names)
    index = _index(named, {depth - drop for depth in depths for drop in drops})
    stem = posixpath.splitext(posixpath.basename(manifest))[0]
    own_name, split = re.compile(rf"{re.escape(stem)}([-_ ]?(images|imgs))?", re.IGNORECASE), split_of(stem)

    def are_meant(folders: list[str]) -> tuple[bool, ...]:
        """Masks are not, and train.csv means train/."""
        is_own = any(map(own_name.fullmatch, folders))
        is_split = split is not None and any(split_of(name) == split and "mask" not in name.lower() for name in folders)
        return not any(map(MASKS.fullmatch, folders)), is_own, is_split

    def find(path: str, drop: int) -> list[str]:
        found = index.get(_fold("/".join(path.split("/")[drop:])), [])
        if len(found) < 2:
            return found
        merits = [are_meant(each.split("/")[:-1]) for each in found]
        return [each for each, merit in zip(found, merits, strict=True) if merit == max(merits)]

    return [functools.partial(find, drop=drop) for drop in drops]


def _by_stem(tree: Tree, base: str) -> Finder:
    """A bare name, for files that were converted to another format, or whose numbers a spreadsheet shortened."""

    def stem(path: str) -> str:
        name, extension = posixpath.splitext(_fold(posixpath.basename(path)))
        return (name if extension[1:2].isalpha() else name + extension).lstrip("0")

    index: dict[str, list[str]] = {}
    for path in tree.images(base):
        index.setdefault(stem(path), []).append(path)
    return lambda path: index.get(stem(path), [])


def _difference(kept: str, other: str) -> str:
    """A pattern for the files that differ from `kept` as `other` does: by a folder, or else by the extension."""
    folders = [name for name in other.split("/")[:-1] if name not in kept.split("/")]
    return (
        folders[0] if folders else f"*{posixpath.splitext(other)[1]}" if other.count("/") == kept.count("/") else other
    )


def _index(paths: Iterable[str], depths: set[int]) -> dict[str, list[str]]:
    """Paths by their last `depths` parts, with and without the extension."""
    index: dict[str, list[str]] = {}
    for path in paths:
        parts = _fold(path).split("/")
        for ending in {"/".join(parts[-depth:]) for depth in depths if 0 < depth <= len(parts)}:
            for key in {ending, posixpath.splitext(ending)[0]}:
                index.setdefault(key, []).append(path)
    return index


def _fold(path: str) -> str:
    """As Windows and macOS compare names."""
    return class_key(path).lower()
