"""A zip or a tar, read as the folder that it would unpack to."""

import bz2
import contextlib
import dataclasses
import gzip
import lzma
import posixpath
import shutil
import tarfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from imgcls.data.dataset import Store
from imgcls.data.listing import has_image_suffix, is_hidden
from imgcls.data.records import read_range
from imgcls.data.tree import Entries, Tree, name_of
from imgcls.runtime import cache, files
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say

INDEX_FORMAT = 1
_COMPRESSED: dict[str, Any] = {".gz": gzip, ".tgz": gzip, ".bz2": bz2, ".xz": lzma}
_DAMAGE = [tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError]
with contextlib.suppress(ImportError):  # Python may be built without Zstandard
    from compression.zstd import ZstdError

    _DAMAGE.append(ZstdError)


def is_archive(name: str) -> bool:
    return name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz"))


def open_tar(path: Path) -> tuple[str, dict[str, list[int]]]:
    """The path of the tar without compression, and each file's start and length in it. Both are kept in the cache."""
    key, plain = f"tar {INDEX_FORMAT} {files.stamp(path)}", path

    def decompress(folder: Path) -> None:
        say(f"Decompressing {path} into the cache.")
        with _COMPRESSED[path.suffix.lower()].open(path) as source, (folder / "plain.tar").open("wb") as target:
            shutil.copyfileobj(source, target)

    with _naming(path):
        if path.suffix.lower() in _COMPRESSED:
            plain = cache.folder(f"plain {key}", decompress) / "plain.tar"
        return str(plain), cache.remembered_json(key, lambda: _members(plain))


def _members(path: Path) -> dict[str, list[int]]:
    members = {}
    with tarfile.open(path, "r:") as archive:
        for member in archive:
            if member.isfile():
                members[_plain_name(member.name)] = [member.offset_data, member.size]
            elif member.islnk() and _plain_name(member.linkname) in members:
                members[_plain_name(member.name)] = members[_plain_name(member.linkname)]
        if read_range(str(path), archive.offset, tarfile.BLOCKSIZE).any():
            raise EOFError("it is cut short or damaged")  # tarfile takes a bad header for the end
    return {name: place for name, place in members.items() if not any(map(is_hidden, name.split("/")))}


@dataclasses.dataclass
class Members:
    """A store of an archive's files."""

    location: str
    paths: np.ndarray
    version: str
    extract: Callable[[str], bytes]
    block_size: int = 1

    def read(self, row: int) -> bytes:
        try:
            return self.extract(self.paths[row])
        except KeyError as error:
            raise ValueError("it is not in the archive") from error
        except tuple(_DAMAGE) as error:
            raise ValueError(str(error)) from error

    def describe(self, row: int) -> str:
        return f"{self.location}/{self.paths[row]}"

    def stamp(self, row: int) -> str:
        return f"{self.version} {self.paths[row]}"


class ArchiveTree(Tree):
    """Nothing is unpacked, so a name in the archive never becomes a path on disk."""

    def __init__(self, path: Path, exclude: Sequence[str] | None) -> None:
        super().__init__(path, exclude)
        self._members: dict[str, Any]
        if path.suffix.lower() == ".zip":
            with _naming(path):
                archive = zipfile.ZipFile(path)
            members = {_plain_name(each.filename): each for each in archive.infolist() if not each.is_dir()}
            self._members, self._extract = members, lambda name: archive.read(members[name])
            weakref.finalize(self._extract, archive.close)
        else:
            plain, places = open_tar(path)
            self._members, self._extract = places, lambda name: read_range(plain, *places[name]).tobytes()
        self._folders: dict[str, set[str]] = {"": set()}
        for name in self._members:
            parts, folder = name.split("/"), ""
            for depth, part in enumerate(() if any(map(is_hidden, parts)) else parts, start=1):
                self._folders.setdefault(folder, set()).add(folder := folder + part + "/" * (depth < len(parts)))

    def is_file(self, path: str) -> bool:
        return path in self._members

    def is_folder(self, path: str) -> bool:
        return posixpath.join(path, "") in self._folders

    def read(self, path: str, most: int = -1) -> bytes:
        with _naming(self.describe(path)):
            return self._extract(path)[: most if most >= 0 else None]

    def store(self, paths: np.ndarray) -> Store:
        return Members(self.root, paths, files.stamp(self.root), self._extract)

    def _scan(self, folder: str) -> Entries:
        found = Entries([], [], [])
        for path in sorted(self._folders.get(folder, ()), key=name_of):
            kind = found.folders if path.endswith("/") else found.images if has_image_suffix(path) else found.others
            kind.append(path)
        return found


def _plain_name(name: str) -> str:
    return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")


@contextlib.contextmanager
def _naming(path: object) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError, RuntimeError, ValueError) as error:
        raise UserError(f"{path} cannot be read: {error}.") from error
