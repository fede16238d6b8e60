"""Shards of `tf.Example`s, in TFRecord or ArrayRecord files."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from imgcls.data.images import reading
from imgcls.data.records import BLOCK_SIZE, Shard, Stretch, read_range
from imgcls.runtime import cache, cloud, files

INDEX_FORMAT = 2
PIECE = 2**24  # bytes to a read, while indexing
_HEADER, _FOOTER = 12, 4  # a TFRecord has a length and its checksum before the data, and a checksum after


@dataclasses.dataclass
class ExampleShard(Shard):
    """It knows where each image's bytes lie, so reading them parses nothing."""

    starts: list[int]  # in a TFRecord file; in an ArrayRecord file, within the record
    lengths: list[int]
    labels: list[list[int]]

    def stretch(self, index: int, count: int) -> Stretch:
        starts, lengths = (np.array(each[index : index + count]) for each in (self.starts, self.lengths))
        if _is_array_record(self.path):
            records = _array_reader(self.path).read(index, index + count)
            data = np.frombuffer(b"".join(records), np.uint8)
            return Stretch(data, starts + np.cumsum([0, *map(len, records[:-1])]), lengths)
        first, end = int(starts[0]), int(starts[-1] + lengths[-1])
        return Stretch(read_range(self.path, first, end - first), starts - first, lengths)


def read_shard(path: str, count: int, image_key: str, label_key: str) -> ExampleShard:
    """Index a file of `count` records. That takes one pass over it, whose result is cached."""

    def index() -> list[Any]:
        starts, lengths, labels = [], [], []
        for offset, record in (_array_records if _is_array_record(path) else _tfrecords)(path, count):
            features = _features(record)
            image = b"".join(features[image_key].bytes_list.value[:1])
            starts.append(offset + _place(image, record))
            lengths.append(len(image))
            labels.append(list(features[label_key].int64_list.value))
        return [starts, lengths, labels]

    with reading(path):
        stamp = f"{files.stamp(path)} {image_key}"
        indexed = cache.remembered_json(f"shard {INDEX_FORMAT} {stamp} {label_key}", index)
    return ExampleShard(path, stamp, count, *indexed)


def _is_array_record(path: str) -> bool:
    return ".array_record" in os.path.basename(path) and not cloud.is_remote(path)


def _array_reader(path: str) -> Any:
    try:
        from array_record.python.array_record_module import ArrayRecordReader
    except ImportError as error:
        raise ValueError(
            "ArrayRecord files need the package array-record, which TFDS installs only on Linux. "
            "Prepare the data set as TFRecord files, with `tfds build NAME --file_format=tfrecord`"
        ) from error
    return ArrayRecordReader(path)


def _array_records(path: str, count: int) -> Iterator[tuple[int, bytes]]:
    reader = _array_reader(path)
    for index in range(0, count, BLOCK_SIZE):
        yield from ((0, record) for record in reader.read(index, min(index + BLOCK_SIZE, count)))


def _tfrecords(path: str, count: int) -> Iterator[tuple[int, bytes]]:
    """Each record, with its place in the file."""
    if ".tfrecord" not in os.path.basename(path):
        raise ValueError("only TFRecord files and local ArrayRecord files are supported")
    size = files.size(files.any_path(path))
    with cloud.filesystem().open(path, block_size=PIECE) if cloud.is_remote(path) else open(path, "rb", PIECE) as file:
        for _ in range(count):
            length = int.from_bytes(file.read(_HEADER)[:8], "little")
            if file.tell() + length + _FOOTER > size:
                raise ValueError("it is cut short or damaged")
            yield file.tell(), file.read(length)
            file.read(_FOOTER)


def _features(record: bytes) -> Any:
    from google.protobuf.message import DecodeError
    from tensorflow_datasets.proto import tf_example_pb2

    try:
        return tf_example_pb2.Example.FromString(record).features.feature
    except DecodeError as error:
        raise ValueError("a record is damaged") from error


def _place(image: bytes, record: bytes) -> int:
    """A search for all of it takes longer than parsing the record."""
    start = record.index(image[:16])
    return start if record.startswith(image, start) else record.index(image)
