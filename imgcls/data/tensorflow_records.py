"""Shards of `tf.Example`s, in TFRecord or ArrayRecord files."""

import dataclasses
import json
import os
from collections.abc import Iterator
from typing import Any

from imgcls import cloud, files
from imgcls.errors import UserError

INDEX_FORMAT = 1
_HEADER, _FOOTER = 12, 4  # a TFRecord has a length and its checksum before the data, and a checksum after


@dataclasses.dataclass(frozen=True)
class ExampleShard:
    path: str
    stamp: str
    image_key: str
    offsets: list[int]  # where each record starts in a TFRecord file, and where the last ends
    labels: list[list[int]]

    def __len__(self) -> int:
        return len(self.labels)

    def images(self, index: int, count: int) -> list[bytes]:
        records = _records(self.path, index, count, self.offsets[index])
        return [b"".join(_feature(record, self.image_key).bytes_list.value) for record in records]


def read_shard(path: str, count: int, image_key: str, label_key: str) -> ExampleShard:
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
    return ExampleShard(path, f"{stamp} {image_key}", image_key, *files.read_json(cache))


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
