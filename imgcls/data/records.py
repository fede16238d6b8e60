"""A store over files of records, which are read in long runs."""

import functools
import os
import threading
from collections.abc import Sequence
from typing import Protocol

from imgcls.data.rows import Rows

BLOCK_SIZE = 64


class Shard(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def stamp(self) -> str: ...

    def __len__(self) -> int: ...

    def images(self, index: int, count: int) -> list[bytes]: ...


class Records:
    """The shards' records, end to end. It keeps the blocks of about `window` recent examples."""

    block_size = BLOCK_SIZE

    def __init__(self, shards: Sequence[Shard], window: int) -> None:
        self.location: str | None = os.path.dirname(shards[0].path)
        self._shards = shards
        self._rows = Rows(map(len, shards))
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
        return f"{shard.stamp} {index}"

    def _locate(self, row: int) -> tuple[Shard, int]:
        number, index = self._rows.locate(row)
        return self._shards[number], index

    def _read_block(self, block: int) -> list[bytes]:
        images: list[bytes] = []
        row, end = block * BLOCK_SIZE, min((block + 1) * BLOCK_SIZE, len(self._rows))
        while row < end:
            shard, index = self._locate(row)
            count = min(end - row, len(shard) - index)
            images += shard.images(index, count)
            row += count
        return images
