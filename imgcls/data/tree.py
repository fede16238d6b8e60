"""The files below a source's folder. Each folder is listed once, when it is first needed."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from imgcls.data.dataset import Store
from imgcls.data.images import reading
from imgcls.data.listing import is_image, visible
from imgcls.data.stores import Files
from imgcls.runtime.errors import setting


class Entries(NamedTuple):
    """Paths from the root, in order of name. Those of folders end with a slash."""

    folders: list[str]
    images: list[str]
    others: list[str]


def name_of(path: str) -> str:
    """The last part of a file's or a folder's path."""
    return path.rstrip("/").rpartition("/")[2]


def matcher(patterns: Sequence[str]) -> re.Pattern[str]:
    """What matches a path if one of the shell's `patterns` fits it, or its last parts."""
    globs = [fnmatch.translate(pattern.replace("\\", "/").removeprefix("./").strip("/")) for pattern in patterns]
    return re.compile(f"(?:.*/)?(?:{'|'.join(globs) or '(?!)'})")


def exclusion(patterns: Sequence[str] | None, *more: str) -> str:
    """The option that leaves out `more` as well, since a key that is given again replaces its earlier value."""
    return setting("exclude", ",".join([*(patterns or ()), *more]))


class Tree:
    """A folder on disk. Paths are relative to it, and the folder itself is the empty path."""

    def __init__(self, root: object, exclude: Sequence[str] | None = None) -> None:
        self.root, self.patterns = str(root), exclude
        self.excluded: list[str] = []  # the files and folders that have been left out so far
        self._exclude = matcher(exclude) if exclude else None
        self._listed: dict[str, Entries] = {}

    def entries(self, folder: str = "") -> Entries:
        """What lies directly in `folder`, less what is excluded. A folder that imgcls wrote counts as empty."""
        if folder not in self._listed:
            found = self._scan(folder)
            if folder and _is_own_output(found):
                self.excluded.append(folder)
                found = Entries([], [], [])
            self._listed[folder] = Entries(*map(self._kept, found)) if self._exclude else found
        return self._listed[folder]

    def images(self, folder: str = "") -> Iterator[str]:
        """At any depth, in order of name."""
        folders, images, _ = self.entries(folder)
        if not folders:
            yield from images
            return
        for path in sorted(folders + images, key=name_of):
            yield from self.images(path) if path.endswith("/") else (path,)

    def walk(self, folder: str = "") -> Iterator[Entries]:
        """The entries of `folder` and of every folder below it."""
        yield (found := self.entries(folder))
        for below in found.folders:
            yield from self.walk(below)

    def subfolders(self, folder: str = "") -> list[str]:
        """The names of those with an image somewhere below."""
        return [name_of(below) for below in self.entries(folder).folders if any(self.images(below))]

    def is_excluded(self, path: str) -> bool:
        """Whether a pattern fits the path, or a folder on it."""
        while self._exclude and path.strip("/"):
            if self._exclude.match(path):
                return True
            path = posixpath.dirname(path)
        return False

    def describe(self, path: str = "") -> str:
        return os.path.join(self.root, path.rstrip("/")) if path else self.root

    def is_file(self, path: str) -> bool:
        return os.path.isfile(os.path.join(self.root, path))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(os.path.join(self.root, path))

    def read(self, path: str, most: int = -1) -> bytes:
        """A file's bytes, or the first `most` of them."""
        with reading(self.describe(path)), open(self.describe(path), "rb") as file:
            return file.read(most)

    def store(self, paths: np.ndarray) -> Store:
        return Files(self.root, paths)

    def _scan(self, folder: str) -> Entries:
        found = Entries([], [], [])
        for entry in visible(self.describe(folder)):
            if not entry.is_dir():
                (found.images if is_image(entry) else found.others).append(folder + entry.name)
            elif not (entry.is_symlink() and self._leads_back(entry.path, folder)):
                found.folders.append(f"{folder}{entry.name}/")
        return found

    def _leads_back(self, link: str, folder: str) -> bool:
        target, parts = os.path.join(os.path.realpath(link), ""), folder.split("/")
        above = (os.path.realpath(os.path.join(self.root, *parts[:depth])) for depth in range(len(parts)))
        return any(os.path.join(each, "").startswith(target) for each in above)

    def _kept(self, paths: Iterable[str]) -> list[str]:
        kept: list[str] = []
        for path in paths:
            (self.excluded if self._exclude and self._exclude.match(path.rstrip("/")) else kept).append(path)
        return kept


def _is_own_output(found: Entries) -> bool:
    """A run, a sweep, or the numbered maps of `predict --locate`."""
    others = set(map(name_of, found.others))
    if {"config.json", "classifier.json"} <= others or ("sweep.json" in others and not found.images):
        return True
    names = enumerate(map(name_of, found.images))
    return bool(found.images) and all(
        name.startswith(f"{number:04}-") and name.replace(".png", "") + ".json" in others for number, name in names
    )
