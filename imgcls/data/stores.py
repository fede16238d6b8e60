"""Stores with random access: files, and arrays in memory."""

import dataclasses
import os
from collections.abc import Iterator

import numpy as np

from imgcls.data.dataset import Dataset
from imgcls.runtime import files


@dataclasses.dataclass
class Files:
    location: str
    paths: np.ndarray  # of str, relative to that folder
    block_size: int = 1

    def read(self, row: int) -> bytes:
        with open(self.describe(row), "rb", buffering=0) as file:
            return file.read()

    def describe(self, row: int) -> str:
        return os.path.join(self.location, self.paths[row])

    def stamp(self, row: int) -> str:
        return files.stamp(self.describe(row))


def image_files(dataset: Dataset) -> Iterator[str]:
    """The paths of its images that are files of their own."""
    for split in dataset.splits.values():
        yield from map(split.store.describe, split.rows.tolist()) if isinstance(split.store, Files) else ()


@dataclasses.dataclass
class Arrays:
    name: str
    images: np.ndarray  # [rows, height, width] or [rows, height, width, channels]
    location: str = ""
    block_size: int = 1

    def read(self, row: int) -> np.ndarray:
        return self.images[row]

    def describe(self, row: int) -> str:
        return f"Row {row} of {self.name}"

    def stamp(self, row: int) -> str:
        return self.describe(row)
