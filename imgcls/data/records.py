"""A store over files of records, which are read in long runs."""

import abc
import dataclasses
import functools
import os
import threading
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgcls.data.rows import Rows
from imgcls.runtime import cloud
from imgcls.runtime.parallel import MOST_THREADS

BLOCK_SIZE = 64
ALIGNMENT = 64  # bytes, at which TensorFlow takes an array without copying it under the GIL


class Stretch(NamedTuple):
    """Neighbouring records as one read gave them, and where in that each one's image lies."""

    data: np.ndarray  # of uint8
    starts: np.ndarray
    lengths: np.ndarray
    checksums: np.ndarray | None = None  # CRC-32, if the format has them

    def images(self) -> list[bytes]:
        """Each record's bytes, which must pass their checksums."""
        places = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        found = [self.data[start : start + length].tobytes() for start, length in places]
        if self.checksums is not None and list(map(zlib.crc32, found)) != self.checksums.tolist():
            raise ValueError("its shard is damaged")
        return found


@dataclasses.dataclass
class Shard(abc.ABC):
    path: str
    stamp: str  # changes whenever the file does
    count: int  # of records

    @abc.abstractmethod
    def stretch(self, index: int, count: int) -> Stretch: ...


class Records:
    """The shards' records, end to end. A block is BLOCK_SIZE rows, and is read in two parts where a shard ends."""

    block_size = BLOCK_SIZE

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.location = os.path.dirname(shards[0].path)
        self._shards = shards
        self._rows = Rows(shard.count for shard in shards)
        self._locks = [threading.Lock() for _ in range(256)]
        self.remember(MOST_THREADS * BLOCK_SIZE)

    def remember(self, examples: int) -> None:
        """Let `read` keep the blocks of about so many recent examples."""
        self._block = functools.lru_cache(maxsize=examples // BLOCK_SIZE + 2)(self._read_block)

    def read(self, row: int) -> bytes:
        with self._locks[row // BLOCK_SIZE % len(self._locks)]:  # or several threads would read the same block
            return self._block(row // BLOCK_SIZE)[row % BLOCK_SIZE]

    def stretch_starts(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the first that is in both its block and its shard."""
        starts = np.array(self._rows.starts)
        return np.maximum(rows - rows % BLOCK_SIZE, starts[starts.searchsorted(rows, "right") - 1])

    def stretch(self, row: int, count: int) -> Stretch:
        """Up to `count` records from this row on, as far as its shard goes, in one read."""
        shard, index = self._locate(row)
        return shard.stretch(index, min(count, shard.count - index))

    def identify(self, row: int) -> str:
        """The same text as TFDS's `tfds_id`."""
        shard, index = self._locate(row)
        return f"{os.path.basename(shard.path)}__{index}"

    def describe(self, row: int) -> str:
        shard, index = self._locate(row)
        return f"Record {index} of {shard.path}"

    def stamp(self, row: int) -> str:
        shard, index = self._locate(row)
        return f"{shard.stamp} {index}"

    def _locate(self, row: int) -> tuple[Shard, int]:
        number, index = self._rows.locate(row)
        return self._shards[number], index

    def _read_block(self, block: int) -> list[bytes]:
        images: list[bytes] = []
        first, count = block * BLOCK_SIZE, min(BLOCK_SIZE, len(self._rows) - block * BLOCK_SIZE)
        while len(images) < count:
            images += self.stretch(first + len(images), count - len(images)).images()
        return images


def read_range(path: str, start: int, length: int) -> np.ndarray:
    """Part of a shard as uint8, in one request."""
    room = np.empty(length + ALIGNMENT, np.uint8)
    data = room[-room.ctypes.data % ALIGNMENT :][:length]
    if not cloud.is_remote(path):
        with open(path, "rb") as file:
            file.seek(start)
            count = file.readinto(data.data)
    else:
        part = cloud.filesystem().cat_file(path, start, start + length) if length else b""
        data[: (count := len(part))] = np.frombuffer(part, np.uint8)
    if count < length:
        raise ValueError("its shard is cut short")
    return data
