"""Manifests: tables that list image files and their labels."""

import dataclasses
import os
import posixpath
from pathlib import Path

import numpy as np

from imgcls.config import Data, Task
from imgcls.data.dataset import Dataset
from imgcls.data.listing import has_image_suffix
from imgcls.data.stores import Files
from imgcls.data.tables.assembly import PART, assemble
from imgcls.data.tables.columns import choose_column, named_like
from imgcls.data.tables.locating import locate
from imgcls.data.tables.reading import read_table
from imgcls.data.tables.table import Table, concatenate
from imgcls.errors import UserError

WHOLE = ""


def read(root: Path, manifests: dict[str, Path], options: Data, task: Task | None) -> Dataset:
    """`manifests` has a file for each named part of the source, or one under WHOLE. They lie in `root`, or below."""
    tables, images = [], []
    for part, path in manifests.items():
        table = read_table(path)
        column = _image_column(table, options.image_column)
        prefix = path.parent.relative_to(root).as_posix()
        found = locate(table, column, path, options.image_folder)
        images += found if prefix == "." else [posixpath.join(prefix, image) for image in found]
        columns = {name: cells for name, cells in table.columns.items() if name != column}
        tables.append(dataclasses.replace(table, columns=columns | ({PART: [part] * len(table)} if part else {})))
    table = tables[0] if len(tables) == 1 else concatenate(str(root), tables)
    store = Files(str(root), np.array(images, object))
    dataset = assemble(table, images, store, options, task)
    for name, split in dataset.splits.items():
        if not any(os.path.isfile(store.describe(row)) for row in split.rows):
            raise UserError(
                f"None of the files that {table.name} lists for {name} is there, such as "
                f"{store.describe(split.rows[0])}. Say where they lie with --config.data.image_folder=FOLDER, "
                "or which column has them with --config.data.image_column=NAME."
            )
    return dataset


def _image_column(table: Table, named: str | None) -> str:
    firsts = {name: str(next(filter(None, cells), "")) for name, cells in table.columns.items()}
    files = [name for name, cell in firsts.items() if has_image_suffix(cell) and "://" not in cell]
    candidates = named_like(files, "image") or files or named_like(firsts, "image") or named_like(firsts, "id")
    return choose_column("image_column", named, candidates, table.columns, table.name)
