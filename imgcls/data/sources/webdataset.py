"""WebDataset shards: tars in which the files that share a name, up to its first dot, are one example."""

import dataclasses
import json
import posixpath
from pathlib import Path
from typing import Any

import numpy as np

from imgcls.config import Data, Task
from imgcls.data.dataset import Dataset
from imgcls.data.listing import has_image_suffix
from imgcls.data.records import Records, Shard, Stretch, read_range
from imgcls.data.sources.archives import open_tar
from imgcls.data.sources.leftovers import COLUMN_KEYS, refuse_unused_keys
from imgcls.data.sources.split_names import named_splits, split_of
from imgcls.data.tables.assembly import assemble
from imgcls.data.tables.columns import choose_column
from imgcls.data.tables.reading import SUFFIXES
from imgcls.data.tables.table import PART, Cell, Table, as_cell, concatenate
from imgcls.data.tree import Tree
from imgcls.runtime import files, progress
from imgcls.runtime.errors import UserError, listing

_LABELS = ("cls", "cls.txt", "class", "label", "label.txt")
_TEXTS = (*_LABELS, "txt", "text", "index", "id")

Examples = dict[str, dict[str, list[int]]]  # by key and extension, a file's start and length


@dataclasses.dataclass
class TarShard(Shard):
    plain: str  # the file that is read: the shard, or its copy without compression
    places: np.ndarray  # [images, 2]: start and length

    def stretch(self, index: int, count: int) -> Stretch:
        starts, lengths = self.places[index : index + count].T
        first = int(starts.min())
        return Stretch(read_range(self.plain, first, int((starts + lengths).max()) - first), starts - first, lengths)


def is_shard(path: Path) -> bool:
    """Whether it is a tar whose images have class files; or JSON or text files, and no folder or table labels them."""
    if path.suffix.lower() == ".zip":
        return False
    members = open_tar(path)[1]
    examples = _examples(members)
    is_labelled = len(set(map(posixpath.dirname, examples))) > 1 or any(name.endswith(SUFFIXES) for name in members)
    kinds = _LABELS if is_labelled else (*_TEXTS, "json")
    return 2 * sum(not parts.keys().isdisjoint(kinds) for parts in examples.values()) > len(examples)


def read(tree: Tree, names: list[str], options: Data, task: Task | None, source: str) -> Dataset:
    """A column is a file's extension, or a field of the JSON file. A shard's name or folder gives its split."""
    used = (*COLUMN_KEYS, "unsure_labels", "encoding", *(("exclude",) if source == tree.root or tree.excluded else ()))
    refuse_unused_keys(options, used, source, "holds WebDataset shards")
    parts = {name: _part(name, options) for name in names}
    if any(parts.values()) and (odd := [name for name in names if not parts[name]]):
        raise UserError(
            f"{listing(odd, 3)} in {tree.root} is named for no split, as other shards are. See data.exclude."
        )
    shards, tables, ids = [], [], list[str]()
    with progress.track("Reading the shards' labels", len(names)) as advance:
        for name in names:
            shard, table, keys = _read_shard(Path(tree.describe(name)), options)
            shards.append(shard)
            tables.append(table.with_column(PART, [parts[name]] * len(keys)) if parts[name] else table)
            ids += [f"{name}/{key}" for key in keys]
            advance(1)
    table = concatenate(tree.root, tables)
    if not (options.label_column or options.label_columns) and (found := [n for n in _LABELS if n in table.columns]):
        options = options.model_copy(update={"label_column": found[0]})
    return assemble(table, ids, Records(shards), options, task)


def _read_shard(path: Path, options: Data) -> tuple[TarShard, Table, list[str]]:
    plain, members = open_tar(path)
    examples = _examples(members)
    rows, places = [], []
    with open(plain, "rb") as file:
        for key, parts in examples.items():
            images, row = _images(parts), dict[str, Any]()
            named = options.image_column if len(images) > 1 or options.image_column else images[0]
            places.append(parts[choose_column("image_column", named, images, images, f"{key} in {path}")])
            for kind in [kind for kind in parts if kind in (*_TEXTS, "json", options.label_column)]:
                file.seek(parts[kind][0])
                try:
                    text = file.read(parts[kind][1]).decode(options.encoding or "utf-8-sig")
                    value = json.loads(text) if kind == "json" else text
                except ValueError as error:
                    raise UserError(f"{key}.{kind} in {path} cannot be read: {error}.") from error
                row |= value if isinstance(value, dict) else {kind: value}
            rows.append(row)
    names, keys = dict.fromkeys(name for row in rows for name in row), list(examples)
    columns: dict[str, list[Cell]] = {name: [as_cell(row.get(name)) for row in rows] for name in names}
    table = Table(str(path), columns or {"cls": [""] * len(rows)}, lambda row: f"{keys[row]} in {path}")
    stamp = f"{files.stamp(path)} {options.image_column}"
    return TarShard(str(path), stamp, len(keys), plain, np.array(places)), table, keys


def _examples(members: dict[str, list[int]]) -> Examples:
    """Those that have an image."""
    examples: Examples = {}
    for path, place in members.items():
        folder, name = posixpath.split(path)
        key, _, kind = name.partition(".")
        examples.setdefault(posixpath.join(folder, key), {})[kind.lower()] = place
    return {key: parts for key, parts in examples.items() if _images(parts)}


def _images(parts: dict[str, list[int]]) -> list[str]:
    return [kind for kind in parts if has_image_suffix(f"image.{kind}")]


def _part(name: str, options: Data) -> str:
    named = [part for part in named_splits(options).values() if part in name]
    return max(named, key=len) if named else next(filter(None, map(split_of, reversed(name.split("/")))), "")
