"""A store over record files of `tf.Example`s, read in long runs."""

import dataclasses
import functools
import json
import os
import threading
from collections.abc import Iterator
from typing import Any

from imgcls import cloud, files
from imgcls.data.rows import Rows
from imgcls.errors import UserError

INDEX_FORMAT = 1
BLOCK_SIZE = 64
_HEADER, _FOOTER = 12, 4  # a TFRecord has a length and its checksum before the data, and a checksum after


@dataclasses.dataclass(frozen=True)
class Shard:
    path: str
    stamp: str
    offsets: list[int]  # where each record starts in a TFRecord file, and where the last ends
    labels: list[list[int]]


def read_shard(path: str, count: int, label_key: str) -> Shard:
    """Index a file of `count` records. That takes one pass over it, whose result is cached."""
    try:
        stamp = files.stamp(path)
        cache = files.cache_path(f"shard {INDEX_FORMAT} {stamp} {label_key}", ".json")
        if not cache.exists():
            offsets, labels = [0], []
            for record in _records(path, 0, count, 0):
                offsets.append(offsets[-1] + _HEADER + len(record) + _FOOTER)
                labels.append(list(_feature(record, label_key).int64_list.value))
            with files.replacing(cache) as partial:
                partial.write_text(json.dumps([offsets, labels]))
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"{path} cannot be read: {error}.") from error
    return Shard(path, stamp, *files.read_json(cache))


class Records:
    """The shards' records, end to end. It keeps the blocks of about `window` recent examples."""

    block_size = BLOCK_SIZE

    def __init__(self, shards: list[Shard], image_key: str, window: int) -> None:
        self.location: str | None = os.path.dirname(shards[0].path)
        self._shards, self._image_key = shards, image_key
        self._rows = Rows(len(shard.labels) for shard in shards)
        self._block = functools.lru_cache(maxsize=2 * window // BLOCK_SIZE + 2)(self._read_block)
        self._locks = [threading.Lock() for _ in range(256)]

    def read(self, row: int) -> bytes:
        with self._locks[row // BLOCK_SIZE % len(self._locks)]:  # or several threads would read the same block
            return self._block(row // BLOCK_SIZE)[row % BLOCK_SIZE]

    def identify(self, row: int) -> str:
        """The same text as TFDS's `tfds_id`."""
        shard, index = self._locate(row)
        return f"{os.path.basename(shard.path)}__{index}"

    def describe(self, row: int) -> str:
        shard, index = self._locate(row)
        return f"Record {index} of {shard.path}"

    def stamp(self, row: int) -> str:
        shard, index = self._locate(row)
        return f"{shard.stamp} {index} {self._image_key}"

    def _locate(self, row: int) -> tuple[Shard, int]:
        number, index = self._rows.locate(row)
        return self._shards[number], index

    def _read_block(self, block: int) -> list[bytes]:
        images: list[bytes] = []
        row, end = block * BLOCK_SIZE, min((block + 1) * BLOCK_SIZE, len(self._rows))
        while row < end:
            shard, index = self._locate(row)
            count = min(end - row, len(shard.labels) - index)
            for record in _records(shard.path, index, count, shard.offsets[index]):
                images.append(b"".join(_feature(record, self._image_key).bytes_list.value))
            row += count
        return images


def _records(path: str, index: int, count: int, offset: int) -> Iterator[bytes]:
    """`count` records from number `index`, which in a TFRecord file lies at `offset`."""
    if ".array_record" in os.path.basename(path) and not cloud.is_remote(path):
        from array_record.python.array_record_module import ArrayRecordReader

        yield from ArrayRecordReader(path).read(index, index + count)
        return
    if ".tfrecord" not in os.path.basename(path):
        raise ValueError("only TFRecord files and local ArrayRecord files are supported")
    with files.any_path(path).open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(offset)
        for _ in range(count):
            length = int.from_bytes(file.read(_HEADER)[:8], "little")
            if file.tell() + length + _FOOTER > size:
                raise ValueError("it is cut short or damaged")
            yield file.read(length + _FOOTER)[:length]


def _feature(record: bytes, key: str) -> Any:
    from google.protobuf.message import DecodeError
    from tensorflow_datasets.proto import tf_example_pb2

    try:
        return tf_example_pb2.Example.FromString(record).features.feature[key]
    except DecodeError as error:
        raise ValueError("a record is damaged") from error
