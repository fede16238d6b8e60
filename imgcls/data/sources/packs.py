"""The format that `imgcls pack` writes, and its reader.

`pack.json` comes first, and says when all else is there. A split has a table, `NAME.json`, and shards. A shard is
a count, then each image's length and CRC-32, all as little-endian 32-bit numbers; and then the images' files.
From format 2 on, `NAME.signatures` has the signatures of the original images, end to end, and `checksums.json`
covers those files, the tables and `pack.json`.
"""

import contextlib
import dataclasses
import itertools
import json
import threading
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from imgcls.config import Data, Task
from imgcls.data.classes import Class
from imgcls.data.dataset import Dataset, Split
from imgcls.data.records import Records, Shard, Stretch, read_range
from imgcls.data.signatures import SIGNATURE
from imgcls.data.sources.leftovers import READING_KEYS
from imgcls.data.sources.split_names import choose_splits
from imgcls.runtime import checksums, files
from imgcls.runtime.errors import UserError
from imgcls.runtime.parallel import READERS, threaded_map
from imgcls.runtime.progress import say

FORMAT = 2
HEADER = "pack.json"
KIND = "imgcls pack"
_NUMBER = np.dtype("<u4")
# The keys that say how a source is read, which packing settles.
SETTLED = set(READING_KEYS) - {"image_folder"}


def is_pack(folder: Path) -> bool:
    """Also if its header is damaged. Only a pack of format 1 has no checksums that name it."""
    marks = {checksums.FILE: HEADER, HEADER: KIND}
    return any(
        (folder / name).is_file() and f'"{mark}"'.encode() in (folder / name).read_bytes()
        for name, mark in marks.items()
    )


def read_header(folder: Path) -> dict[str, Any]:
    return files.parse_json(_checked(folder, HEADER), folder / HEADER)


def is_whole(path: Path, count: int) -> bool:
    """Whether a shard is there, and each of its images passes its checksum."""
    try:
        return all(PackedShard(str(path), "", count).stretch(0, count).images())
    except FileNotFoundError, ValueError, MemoryError:
        return False


def shard_path(folder: Path, split: str, number: int) -> Path:
    return folder / f"{split}-{number:05}.records"


def shard_bytes(images: Sequence[bytes]) -> bytes:
    entries = itertools.chain.from_iterable((len(image), zlib.crc32(image)) for image in images)
    return b"".join([np.array([len(images), *entries], _NUMBER).tobytes(), *images])


def table_of(split: Split) -> dict[str, Any]:
    """All of a split but its images."""
    labels = split.labels
    return {
        "ids": split.ids.tolist(),
        "labels": [labels.data.tolist(), labels.indices.tolist(), labels.indptr.tolist()],
        "columns": {name: values.tolist() for name, values in split.columns.items()},
        "groups": None if split.groups is None else split.groups.tolist(),
        "originals": split.identities().tolist(),
        "skipped": list(split.skipped),
    }


@dataclasses.dataclass
class PackedShard(Shard):
    _entries: np.ndarray | None = None  # the lengths and checksums, once they have been read
    _lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def stretch(self, index: int, count: int) -> Stretch:
        with self._lock:
            if self._entries is None:
                header = read_range(self.path, _NUMBER.itemsize, 2 * self.count * _NUMBER.itemsize)
                self._entries = np.frombuffer(header, _NUMBER).reshape(-1, 2).astype(np.int64)
        start = _NUMBER.itemsize * (1 + self._entries.size) + int(self._entries[:index, 0].sum())
        lengths, checksums = self._entries[index : index + count].T
        return Stretch(read_range(self.path, start, int(lengths.sum())), lengths.cumsum() - lengths, lengths, checksums)


def read(folder: Path, options: Data, task: Task | None) -> Dataset:
    with contextlib.suppress(ValueError, OSError, KeyError):  # before the checksums, which a newer format may change
        if json.loads((folder / HEADER).read_bytes())["format"] > FORMAT:
            raise UserError(f"{folder} was packed by a newer imgcls. Upgrade.")
    header = read_header(folder)
    if not header["finished"]:
        raise UserError(f"{folder} is only partly packed. Run its `imgcls pack` command again to go on.")
    for key, value in options.model_dump(mode="json", include=SETTLED, exclude_none=True).items():
        if value != header["data"].get(key):
            raise UserError(f"data.{key} is {value!r}, but {folder} was not packed so. Give it to `imgcls pack`.")
    if task == "multilabel" != header["task"] and any(set(key) & set("|;,[") for key, _ in header["classes"]):
        raise UserError(f"{folder} was packed with one label an image. Give --config.task=multilabel to `imgcls pack`.")
    if header["shrunk"] and min(options.image_size) > header["size"]:
        say(f"{folder} was shrunk to {header['size']} pixels, so data.image_size {options.image_size} enlarges it.")
    # A config that names the source's parts, as it did for packing, finds them under their new names.
    as_packed = options.splits.model_dump() == header["data"]["splits"]
    chosen = (
        {name: name for name in header["shards"]} if as_packed else choose_splits(header["shards"], options, folder)
    )
    classes = tuple(Class(*entry) for entry in header["classes"])
    splits = {name: _split(folder, part, header) for name, part in chosen.items()}
    return Dataset(classes, header["task"], splits, header["declared"], header["bit_depth"])


def _checked(folder: Path, name: str) -> bytes:
    return checksums.require(folder, name, "Run the pack's `imgcls pack` command again.")


def _split(folder: Path, name: str, header: dict[str, Any]) -> Split:
    counts, classes = header["shards"][name], len(header["classes"])
    table = files.parse_json(_checked(folder, f"{name}.json"), folder / f"{name}.json")
    signatures = np.frombuffer(_checked(folder, f"{name}.signatures"), SIGNATURE) if header["format"] > 1 else None
    paths = [shard_path(folder, name, number) for number in range(len(counts))]
    try:
        shards = list(
            map(PackedShard, map(str, paths), threaded_map(files.stamp, paths, 1, READERS), counts, strict=True)
        )
    except FileNotFoundError as error:
        raise UserError(f"A shard of {folder} is missing: {error}. Run its `imgcls pack` command again.") from error
    return Split(
        np.array(table["ids"], object),
        csr_array(tuple(table["labels"]), shape=(sum(counts), classes), dtype=np.float32),
        Records(shards),
        np.arange(sum(counts)),
        columns={column: np.array(values, object) for column, values in table["columns"].items()},
        groups=table["groups"] and np.array(table["groups"], object),
        originals=np.array(table["originals"], np.uint64),
        original_signatures=signatures,
        skipped=tuple(table["skipped"]),
    )
