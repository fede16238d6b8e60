"""A source in a bucket. It is read through a local outline: its tables in full, and an empty file for each image."""

import dataclasses
import posixpath
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from imgcls.data.dataset import Dataset
from imgcls.data.listing import has_image_suffix
from imgcls.data.sources.archives import is_archive
from imgcls.data.sources.array_files import IDX_NAME
from imgcls.data.sources.discovery import MOST_TABLES
from imgcls.data.sources.split_names import split_of
from imgcls.data.stores import Files
from imgcls.data.tables.reading import LIST_SUFFIXES, SUFFIXES
from imgcls.data.tree import matcher
from imgcls.runtime import cache, cloud, files
from imgcls.runtime.errors import UserError
from imgcls.runtime.parallel import threaded_map
from imgcls.runtime.progress import say

OUTLINE_FORMAT = 2
_SELF_CONTAINED = (".npz", ".parquet")


@dataclasses.dataclass
class Objects:
    location: str  # the URL of their folder
    paths: np.ndarray
    versions: dict[str, str]
    block_size: int = 1

    def read(self, row: int) -> bytes:
        return cloud.filesystem().cat_file(self.describe(row))

    def describe(self, row: int) -> str:
        folder = self.location.removeprefix(cloud.SCHEME)
        return cloud.SCHEME + posixpath.normpath(posixpath.join(folder, self.paths[row]))

    def stamp(self, row: int) -> str:
        version = self.versions.get(posixpath.normpath(self.paths[row]))
        return f"{self.describe(row)} {version}" if version else files.stamp(self.describe(row))


def read(url: str, manifests: Sequence[str], read_local: Callable[[Path], Dataset]) -> Dataset:
    """`manifests` are patterns for lists that are needed, however many text files lie beside them."""
    path = cloud.remote_path(url)
    if not path.exists():
        raise UserError(f"{url} does not exist.")
    folder, name = (str(path), "") if path.is_dir() else (str(path.parent), path.name)
    versions = {name: files.stamp(url)} if name.lower().endswith(_SELF_CONTAINED) or is_archive(name) else _list(folder)
    key = f"outline {OUTLINE_FORMAT} {folder} {name} {manifests} {versions}"
    outline = cache.folder(key, lambda empty: _draw(empty, folder, list(versions), name, manifests))
    try:
        dataset = read_local(outline / name)
    except UserError as error:
        raise UserError(str(error).replace(str(outline), folder)) from error
    splits = {
        key: dataclasses.replace(split, store=Objects(folder, split.store.paths, versions))
        for key, split in dataset.splits.items()
        if isinstance(split.store, Files)
    }
    return dataclasses.replace(dataset, splits=dataset.splits | splits)


def _list(folder: str) -> dict[str, str]:
    """By path, text that changes with the object. Folders' markers are left out, and what is hidden, such as `..`."""
    prefix = folder.removeprefix(cloud.SCHEME).rstrip("/") + "/"
    found = {name.removeprefix(prefix): about for name, about in cloud.filesystem().find(folder, detail=True).items()}
    return {
        name: f"{about['size']} {about['generation']}"
        for name, about in sorted(found.items())
        if about["type"] == "file" and all(part and part[0] != "." for part in name.split("/"))
    }


def _draw(outline: Path, folder: str, names: list[str], source: str, manifests: Sequence[str]) -> None:
    has_images, named = any(map(has_image_suffix, names)), matcher(manifests)
    if not has_images and (count := sum(map(is_archive, names))):
        say(f"Copying {count:,} archives from {folder} into the cache.")
    texts = Counter(posixpath.dirname(name) for name in names if name.lower().endswith(LIST_SUFFIXES))

    def make(name: str) -> None:
        path = outline / name
        path.parent.mkdir(parents=True, exist_ok=True)
        suffix = path.suffix.lower()
        known_by_content = not suffix[1:].isalpha() and not has_image_suffix(name)
        if (
            name == source
            or suffix in (*SUFFIXES, *_SELF_CONTAINED)
            or IDX_NAME.fullmatch(path.name)
            or known_by_content
            or (suffix in LIST_SUFFIXES and (texts[posixpath.dirname(name)] < MOST_TABLES or split_of(path.stem)))
            or named.match(name)
            or (is_archive(name) and not has_images)
        ):
            cloud.filesystem().get_file(f"{folder}/{name}", str(path))
        else:
            path.touch()

    list(threaded_map(make, names))
