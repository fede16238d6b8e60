"""Manifests: tables that list image files and their labels."""

import dataclasses
import functools
import os
import posixpath
from pathlib import Path

import numpy as np

from imgcls.config import Data, Task
from imgcls.data.dataset import Dataset
from imgcls.data.labels import class_key
from imgcls.data.listing import has_image_suffix, images_below, is_image, visible
from imgcls.data.stores import Files
from imgcls.data.tables.assembly import PART, assemble
from imgcls.data.tables.columns import choose_column, named_like
from imgcls.data.tables.reading import read_table
from imgcls.data.tables.table import Table, concatenate
from imgcls.errors import UserError, listing


def read(root: Path, manifests: dict[str | None, Path], options: Data, task: Task | None) -> Dataset:
    """`manifests` has a file for each named part of the source, or one under None. They lie in `root`, or below."""
    tables, images = [], []
    for part, path in manifests.items():
        table = read_table(path)
        column = _image_column(table, options.image_column)
        prefix = path.parent.relative_to(root).as_posix()
        found = _locate(table, column, path, options.image_folder)
        images += found if prefix == "." else [posixpath.join(prefix, image) for image in found]
        columns = {name: cells for name, cells in table.columns.items() if name != column}
        tables.append(dataclasses.replace(table, columns=columns | ({PART: [part] * len(table)} if part else {})))
    table = tables[0] if len(tables) == 1 else concatenate(str(root), tables)
    return assemble(table, images, Files(str(root), np.array(images, object)), options, task)


def _image_column(table: Table, named: str | None) -> str:
    firsts = {name: str(next(filter(None, cells), "")) for name, cells in table.columns.items()}
    files = [name for name, cell in firsts.items() if has_image_suffix(cell) and "://" not in cell]
    candidates = named_like(files, "image") or files or named_like(firsts, "image") or named_like(firsts, "id")
    return choose_column("image_column", named, candidates, table.columns, table.name)


def _locate(table: Table, column: str, manifest: Path, folder: str | None) -> list[str]:
    """Each row's file, relative to the manifest. One that is missing is left for the check of images to name."""
    root, given = str(manifest.parent), []
    for row, cell in enumerate(table.text(column)):
        if not cell or "://" in cell:
            raise UserError(f"{table.describe(row)} has {'a URL' if cell else 'nothing'} where a file's path belongs.")
        given.append(posixpath.normpath(posixpath.join(folder or "", cell.replace("\\", "/"))))

    @functools.cache
    def contents(parent: str) -> dict[str, list[str]]:
        place = os.path.join(root, parent)
        entries = visible(place) if os.path.isdir(place) else []
        return _index([posixpath.join(parent, entry.name) for entry in entries if is_image(entry)])

    def beside(path: str) -> list[str]:
        if os.path.isfile(os.path.join(root, path)):
            return [path]
        return contents(posixpath.dirname(path)).get(_fold(posixpath.basename(path)), [])

    find = beside
    if not any(map(beside, given)):
        everywhere = _index(list(images_below(root))) if folder is None else {}

        def find(path: str) -> list[str]:
            parent, name = posixpath.split(_fold(path))
            found = [
                each
                for each in everywhere.get(name, [])
                if _fold(f"/{posixpath.dirname(each)}").endswith(f"/{parent}" * bool(parent))
            ]
            # train.csv beside train/ and test/, whose files share names
            return [each for each in found if _fold(each).startswith(_fold(manifest.stem))] or found

        if not any(map(find, given)):
            raise UserError(
                f"None of the files that {manifest} lists is there, such as {os.path.join(root, given[0])}. "
                "Say where they lie with --config.data.image_folder=FOLDER, or which column has them with "
                "--config.data.image_column=NAME."
            )
    located = []
    for row, path in enumerate(given):
        found = find(path)
        if len(found) > 1:
            raise UserError(
                f"{table.describe(row)} lists {path!r}, which may be {listing(found, 4)}. "
                "Give whole paths, or the images' folder with --config.data.image_folder=FOLDER."
            )
        located.append(found[0] if found else path)
    return located


def _index(paths: list[str]) -> dict[str, list[str]]:
    """Paths by file name, with and without the extension."""
    index: dict[str, list[str]] = {}
    for path in paths:
        name = _fold(posixpath.basename(path))
        for key in {name, posixpath.splitext(name)[0]}:
            index.setdefault(key, []).append(path)
    return index


def _fold(path: str) -> str:
    """As Windows and macOS compare names."""
    return class_key(path).lower()
