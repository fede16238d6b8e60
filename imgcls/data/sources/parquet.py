"""Parquet files with the images inside, as Hugging Face's data sets have them."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from imgcls.config import Data, Task
from imgcls.data.dataset import Dataset
from imgcls.data.labels import distinct_names
from imgcls.data.rows import Rows
from imgcls.data.sources.split_names import USUAL
from imgcls.data.tables.assembly import assemble
from imgcls.data.tables.columns import choose_column, named_like
from imgcls.data.tables.table import PART, Table, as_cell, concatenate
from imgcls.runtime import cache, files, progress
from imgcls.runtime.errors import UserError, listing

COPY_FORMAT = 1


def read(root: Path, paths: list[Path], options: Data, task: Task | None) -> Dataset:
    schemas = [_schema(path) for path in paths]
    embedded = image_columns(paths[0])
    if not embedded:
        raise UserError(f"{paths[0]} has no column of images. To list files instead, save it as CSV.")
    candidates = named_like(embedded, "image") or embedded
    image_column = choose_column("image_column", options.image_column, candidates, embedded, root)
    free = list(dict.fromkeys(name for schema in schemas for name in schema.names if name not in embedded))
    classes = [_class_names(schema) for schema in schemas]
    label_columns = named_like(free, "label")
    if any(classes) or options.label_column:
        described = sorted(set().union(*classes))
        candidates = named_like(described, "label") or described
        label_columns = [choose_column("label_column", options.label_column, candidates, free, root)]
        options = options.model_copy(update={"label_column": label_columns[0]})
    names = [each.get(options.label_column or "", []) for each in classes]
    declared = list(dict.fromkeys(itertools.chain(*names)))
    if declared:
        options = options.model_copy(update={"label_separator": ""})

    parts, tables, images, counts = _parts(root, paths), [], list[str](), []
    for path, own_names in zip(paths, names, strict=True):
        with _opened(path) as file:
            if image_column not in file.schema_arrow.names:
                raise UserError(f"{path} lacks the column {image_column!r} that {paths[0].name} has.")
            values = file.read([name for name in free if name in file.schema_arrow.names]).to_pydict()
            counts.append(file.metadata.num_rows)
        values |= {PART: [parts[path]] * counts[-1]} if parts else {}
        tables.append(_table(path, values, label_columns, own_names or declared))
        name = path.relative_to(root).as_posix()
        images += [f"{name}/{row}" for row in range(counts[-1])]
    store = Embedded(root, paths, counts, image_column)
    return assemble(concatenate(str(root), tables), images, store, options, task, declared)


def image_columns(path: Path) -> list[str]:
    return [field.name for field in _schema(path) if _holds_bytes(field.type)]


class Embedded:
    """Parquet has no random access and is often sorted by class, so the images are copied once to the cache."""

    block_size = 1

    def __init__(self, root: Path, paths: list[Path], counts: list[int], column: str) -> None:
        self.location: str | None = str(root)
        self._paths, self._rows = paths, Rows(counts)
        self._stamps = [f"{files.stamp(path)} {column}" for path in paths]
        self._copies = []
        with progress.track("Unpacking Parquet files", len(paths)) as advance:
            for path, stamp in zip(paths, self._stamps, strict=True):
                self._copies.append(_copy(path, column, f"parquet {COPY_FORMAT} {stamp}"))
                advance(1)

    def read(self, row: int) -> bytes:
        number, index = self._rows.locate(row)
        return self._copies[number][index].as_py() or b""

    def describe(self, row: int) -> str:
        number, index = self._rows.locate(row)
        return f"Row {index} of {self._paths[number]}"

    def stamp(self, row: int) -> str:
        number, index = self._rows.locate(row)
        return f"{self._stamps[number]} {index}"


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{path} cannot be read: {error}") from error


def _schema(path: Path) -> Any:
    with _opened(path) as file:
        return file.schema_arrow


def _copy(path: Path, column: str, key: str) -> Any:
    schema = pa.schema({"image": pa.large_binary()})

    def batches() -> Iterator[Any]:
        with _opened(path) as file:
            for batch in file.iter_batches(256, columns=[column]):
                images = batch[0].field("bytes") if pa.types.is_struct(batch[0].type) else batch[0]
                yield pa.record_batch([images.cast(pa.large_binary())], schema=schema)

    def fill(folder: Path) -> None:
        with pa.ipc.new_file(folder / "images.arrow", schema) as writer:
            for batch in batches():
                writer.write(batch)

    return pa.ipc.open_file(pa.memory_map(os.fspath(cache.folder(key, fill) / "images.arrow"))).read_all()["image"]


def _holds_bytes(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _parts(root: Path, paths: list[Path]) -> dict[Path, str]:
    """Each file's split: `train` for train-00000-of-00002.parquet, name-train.parquet and train/0000.parquet."""
    parts = {}
    for path in paths:
        stem = re.sub(r"[-_.]?\d+(-of-\d+.*)?$", "", path.stem)
        by_folder = path.parent != root and (path.parent.name.lower() in USUAL or stem in ("", "part"))
        parts[path] = path.parent.name if by_folder else stem
    if len({part.rpartition("-")[0] for part in parts.values()}) == 1:
        parts = {path: part.rpartition("-")[2] for path, part in parts.items()}
    for part in set(parts.values()):
        if len(folders := sorted({path.parent.relative_to(root) for path in paths if parts[path] == part})) > 1:
            raise UserError(f"{root} holds several data sets, in {listing(folders)}. Give one of them as the source.")
    return parts if len(set(parts.values())) > 1 or parts[paths[0]].lower() in USUAL else {}


def _class_names(schema: Any) -> dict[str, list[str]]:
    """By column, the names of a ClassLabel or of a list of them."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    inner = {name: kind[0] if isinstance(kind, list) else kind.get("feature", kind) for name, kind in features.items()}
    return {
        name: distinct_names(kind["names"])
        for name, kind in inner.items()
        if isinstance(kind, dict) and "names" in kind
    }


def _table(path: Path, values: dict[str, list[Any]], label_columns: list[str], names: list[str]) -> Table:
    def describe(row: int) -> str:
        return f"Row {row} of {path}"

    def label(row: int, value: Any) -> Any:
        if isinstance(value, list):
            return [label(row, item) for item in value]
        if type(value) is not int or value == -1:
            return None if value == -1 else value
        if value < 0 or (names and value >= len(names)):
            raise UserError(f"{describe(row)} has the label {value}, which is no class.")
        return names[value] if names else value

    for name in values.keys() & label_columns:
        values[name] = [label(row, value) for row, value in enumerate(values[name])]
    return Table(str(path), {name: list(map(as_cell, column)) for name, column in values.items()}, describe)
