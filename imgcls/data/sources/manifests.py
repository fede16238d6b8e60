"""Manifests: tables and lists of image files."""

import posixpath
from collections.abc import Mapping

from imgcls.config import Data
from imgcls.data.listing import has_image_suffix
from imgcls.data.sources.split_names import is_split
from imgcls.data.tables.columns import choose_column, named_like
from imgcls.data.tables.locating import SAMPLE, locate
from imgcls.data.tables.reading import LIST_SUFFIXES, read_table
from imgcls.data.tables.table import IMAGE, PART, Table
from imgcls.data.tree import Tree, name_of


def load(tree: Tree, path: str, part: str, options: Data) -> Table:
    """The table at `path`, with each row's file in the column IMAGE, and its `part`, if it has one, in PART."""
    table = _located(tree, path, options, spaces_in_paths=True)
    first = table.text(IMAGE)[:SAMPLE]
    if not table.has_header and all(" " in image and not tree.is_file(image) for image in first):
        other = _located(tree, path, options, spaces_in_paths=False)  # as in `cat 1.jpg`, where a label comes first
        table = other if any(map(tree.is_file, other.text(IMAGE)[:SAMPLE])) else table
    table = table.with_column(PART, [part] * len(table)) if part else table
    if options.exclude:
        return table.take([row for row, image in enumerate(table.text(IMAGE)) if not tree.is_excluded(image)])
    return table


def load_numbered(tree: Tree, tables: Mapping[str, Table], options: Data) -> dict[str, Table]:
    """Where a list numbers the images, the lists beside it that have the same numbers in place of paths."""
    found = {}
    for path, index in tables.items():
        if index.has_header or list(index.columns) != ["1", IMAGE] or options.manifest:
            continue
        numbers = [number.encode() for number in index.text("1")]
        for other in tree.entries(posixpath.join(posixpath.dirname(path), "")).others:
            lines = tree.read(other).splitlines() if other.endswith(LIST_SUFFIXES) and other not in tables else []
            if [line.split()[0] for line in lines if line.strip()] == numbers:
                table = read_table(tree.describe(other), tree.read(other), options.encoding)
                found[other] = table.without("path").with_column(IMAGE, index.text(IMAGE))
    return found


def _located(tree: Tree, path: str, options: Data, spaces_in_paths: bool) -> Table:
    table = read_table(tree.describe(path), tree.read(path), options.encoding, spaces_in_paths)
    column, folder = _image_column(table, options.image_column), name_of(posixpath.dirname(path))
    is_local = is_split(folder, options)
    return table.without(column).with_column(IMAGE, locate(table, column, tree, path, is_local, options.image_folder))


def _image_column(table: Table, named: str | None) -> str:
    firsts = {name: str(next(filter(None, cells), "")) for name, cells in table.columns.items()}
    files = [name for name, cell in firsts.items() if has_image_suffix(cell) and "://" not in cell]
    candidates = named_like(files, "image") or files or named_like(firsts, "image") or named_like(firsts, "id")
    if len(firsts) == 1:
        return next(iter(firsts))
    return choose_column("image_column", named, candidates, table.columns, table.name)
