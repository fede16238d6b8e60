"""Find the files that a manifest's paths mean."""

import functools
import os
import posixpath
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from imgcls.data.labels import class_key
from imgcls.data.listing import images_below, is_image, visible
from imgcls.data.tables.table import Table
from imgcls.errors import UserError, listing

Finder = Callable[[str], list[str]]  # from a path as written to the files that fit it

SAMPLE = 200  # rows that decide how a table's paths are read


def locate(table: Table, column: str, manifest: Path, folder: str | None) -> list[str]:
    """Each row's file, relative to the manifest. One that is missing is left for the check of images to name."""
    root, given = str(manifest.parent), []
    for row, cell in enumerate(table.text(column)):
        if not cell or "://" in cell:
            raise UserError(f"{table.describe(row)} has {'a URL' if cell else 'nothing'} where a file's path belongs.")
        path = posixpath.normpath(cell.replace("\\", "/"))
        given.append(cell if path == cell else path)  # the same string, to halve the memory
    base, sample = (folder or "").replace("\\", "/"), given[:: max(len(given) // SAMPLE, 1)]

    def hits(finder: Finder) -> int:
        return sum(bool(finder(path)) for path in sample)

    find = _exact(root, base)
    if 2 * hits(find) <= len(sample) and os.path.isdir(os.path.join(root, base)):
        find = max(find, *_searches(root, base, given, manifest.stem), key=hits)
    located = []
    for row, path in enumerate(given):
        found = find(path)
        if len(found) > 1:
            raise UserError(
                f"{table.describe(row)} lists {path!r}, which may be {listing(found, 4)}. "
                "Give whole paths, or the images' folder with --config.data.image_folder=FOLDER."
            )
        located.append(found[0] if found else posixpath.join(base, path))
    return located


def _exact(root: str, base: str) -> Finder:
    """The path as it stands, though it may lack its extension or differ in letter case."""

    @functools.cache
    def contents(parent: str) -> dict[str, list[str]]:
        entries = visible(os.path.join(root, parent)) if os.path.isdir(os.path.join(root, parent)) else []
        return _index((posixpath.join(parent, entry.name) for entry in entries if is_image(entry)), {1})

    def find(path: str) -> list[str]:
        path = posixpath.normpath(posixpath.join(base, path)) if base else path
        if os.path.isfile(os.path.join(root, path)):
            return [path]
        return contents(posixpath.dirname(path)).get(_fold(posixpath.basename(path)), [])

    return find


def _searches(root: str, base: str, given: list[str], stem: str) -> list[Finder]:
    """The path as the end of a longer one. If it is another machine's, also without its first 1, 2, ... parts."""
    prefix = posixpath.join(posixpath.normpath(base), "").removeprefix("./")
    depths = {path.count("/") + 1 for path in given}
    drops = range(max(depths) if re.match(r"/|\w:/|\.\./", given[0]) else 1)
    index = _index(images_below(os.path.join(root, base), prefix), {depth - drop for depth in depths for drop in drops})
    own_folder = re.compile(rf"{re.escape(stem)}([-_ ]?(images|imgs))?/", re.IGNORECASE)

    def find(path: str, drop: int) -> list[str]:
        found = index.get(_fold("/".join(path.split("/")[drop:])), [])
        return found if len(found) < 2 else list(filter(own_folder.match, found)) or found  # train.csv means train/

    return [functools.partial(find, drop=drop) for drop in drops]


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
