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
from imgcls.data.sources.leftovers import COLUMN_KEYS, refuse_unused_keys
from imgcls.data.sources.split_names import USUAL
from imgcls.data.tables.assembly import assemble
from imgcls.data.tables.columns import choose_column, named_like
from imgcls.data.tables.table import PART, Table, as_cell, concatenate
from imgcls.runtime import cache, progress
from imgcls.runtime.errors import UserError, listing
from imgcls.runtime.files import stamp

COPY_FORMAT = 1


class File:
    """A Parquet file, whose footer is read once."""

    def __init__(self, path: Path) -> None:
        self.path, self._footer = path, None
        with self.opened() as reader:
            self._footer, self.schema, self.count = reader.metadata, reader.schema_arrow, reader.metadata.num_rows
        self.image_columns = [field.name for field in self.schema if _holds_bytes(field.type)]

    @contextmanager
    def opened(self) -> Iterator[Any]:
        try:
            with pq.ParquetFile(self.path, metadata=self._footer) as reader:
                yield reader
        except (OSError, pa.ArrowException) as error:
            raise UserError(f"{self.path} cannot be read: {error}") from error


def read(root: Path, files: list[File], options: Data, task: Task | None, source: str) -> Dataset:
    used = (*COLUMN_KEYS, "unsure_labels", *(() if source.endswith(".parquet") else ("exclude",)))
    refuse_unused_keys(options, used, source, "has its images inside Parquet files")
    embedded = files[0].image_columns
    if not embedded:
        raise UserError(f"{files[0].path} has no column of images. To list files instead, save it as CSV.")
    candidates = named_like(embedded, "image") or embedded
    image_column = choose_column("image_column", options.image_column, candidates, embedded, root)
    free = list(dict.fromkeys(name for file in files for name in file.schema.names if name not in embedded))
    classes = [_class_names(file.schema) for file in files]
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

    parts, tables = _parts(root, [file.path for file in files]), []
    for file, own_names in zip(files, names, strict=True):
        if image_column not in file.schema.names:
            raise UserError(f"{file.path} lacks the column {image_column!r} that {files[0].path.name} has.")
        with file.opened() as reader:
            values = reader.read([name for name in free if name in file.schema.names]).to_pydict()
        values |= {PART: [parts[file.path]] * file.count} if parts else {}
        tables.append(_table(file.path, values, label_columns, own_names or declared))
    counts = {file.path.relative_to(root).as_posix(): file.count for file in files}
    images = [f"{name}/{row}" for name, count in counts.items() for row in range(count)]
    store = Embedded(root, files, image_column)
    return assemble(concatenate(str(root), tables), images, store, options, task, declared)


class Embedded:
    """Parquet has no random access and is often sorted by class, so the images are copied once to the cache."""

    block_size = 1

    def __init__(self, root: Path, files: list[File], column: str) -> None:
        self.location = str(root)
        self._paths, self._rows = [file.path for file in files], Rows(file.count for file in files)
        self._stamps = [f"{stamp(path)} {column}" for path in self._paths]
        self._copies = []
        with progress.track("Unpacking Parquet files", len(files)) as advance:
            for file, version in zip(files, self._stamps, strict=True):
                self._copies.append(_copy(file, column, f"parquet {COPY_FORMAT} {version}"))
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


def _copy(file: File, column: str, key: str) -> Any:
    schema = pa.schema({"image": pa.large_binary()})

    def batches() -> Iterator[Any]:  # apart from the writing, so that a full cache is not blamed on the file
        with file.opened() as reader:
            for batch in reader.iter_batches(256, columns=[column]):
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
