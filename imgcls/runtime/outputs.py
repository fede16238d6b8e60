"""The guard on every file and folder that a user names as an output.

An input is never replaced. Another file is replaced only if imgcls wrote it and it is unchanged, or with `overwrite`.
"""

import contextlib
import dataclasses
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from imgcls.runtime import cache, files
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import PathLike

OVERWRITE = "add --overwrite (in Python, overwrite=True)"
STORED = ("classifier.json", "sweep.json", "pack.json")


@dataclasses.dataclass(frozen=True)
class OutputFile:
    """A path that has passed the guard."""

    path: Path
    overwrite: bool

    def spare(self, inputs: Iterable[PathLike]) -> None:
        """Refuse if the output is one of these files, under any name."""
        for each in inputs if self.path.exists() else ():
            with contextlib.suppress(OSError):  # an input may be absent, or no local file
                if os.path.samefile(self.path, each):
                    raise UserError(f"{self.path} would replace the input {each}. Choose another name.")

    def check(self) -> None:
        """Refuse if what is there now would be lost."""
        if self.overwrite or not os.path.lexists(self.path):
            return
        if self.path.is_symlink() or (written := cache.load(self._record)) is None:
            raise UserError(
                f"{self.path} exists, and imgcls has no record of writing it. Choose another name, or {OVERWRITE}."
            )
        if _digest(self.path) not in written["digests"]:
            raise UserError(f"{self.path} has been changed since imgcls wrote it. Choose another name, or {OVERWRITE}.")

    @contextlib.contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a path to write to, which becomes the output when the block ends."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(self.path) as partial:
            yield partial
            self.check()  # again, since it may have been edited while the work went on
            earlier = [_digest(self.path)] if self.path.exists() and not self.overwrite else []  # in case of a kill now
            cache.save(self._record, digests=np.array([_digest(partial), *earlier]))

    def write(self, data: bytes) -> None:
        """Whole or not at all."""
        with self.writing() as partial:
            partial.write_bytes(data)

    @property
    def _record(self) -> Path:
        return cache.entry(f"output {os.path.realpath(self.path.parent)} {self.path.name}")


def output_file(
    path: PathLike | None, suffixes: Sequence[str], inputs: Iterable[object], overwrite: bool
) -> OutputFile | None:
    """Check an output before the work that fills it. Of the `inputs`, which hold data, only local paths count."""
    if not path:
        return None
    output, sources = OutputFile(files.local_path(path), overwrite), _local_paths(inputs)
    if output.path.suffix.lower() not in suffixes or output.path.is_dir():
        raise UserError(f"{path} must be a file that ends in {' or '.join(suffixes)}.")
    _refuse_file_above(output.path)
    output.spare(sources)
    for folder in filter(Path.is_dir, sources):
        links = list(_links_below(folder, set()))
        output.spare(links)
        if _would_be_data(output.path, folder, links):
            raise UserError(f"{path} lies in the input {folder}, where it would be data. Choose a place outside.")
    output.check()
    return output


def output_folder(
    path: PathLike, inputs: Iterable[object], overwrite: bool, is_earlier: Callable[[Path], bool]
) -> Path:
    """A folder that is new or empty. With `overwrite` it may hold other files, but none of the `inputs`.

    Within an input, it must then be one that `is_earlier` output of the same kind.
    """
    folder = files.local_path(path)
    _refuse_file_above(folder / "file")
    if not folder.exists() or all(map(files.is_partial, folder.iterdir())):
        return folder
    for each in _local_paths(inputs):
        is_within = folder.resolve().is_relative_to(each.resolve()) or folder.is_relative_to(each)
        if each.resolve().is_relative_to(folder.resolve()) or (is_within and not is_earlier(folder)):
            raise UserError(f"{path} exists already, and holds files of the input {each}. Choose another folder.")
    if any((folder / name).exists() for name in STORED):
        raise UserError(f"{path} exists already, and holds a run, a sweep or a pack. Choose another folder.")
    if not overwrite:
        raise UserError(f"{path} exists already. Choose a new or empty folder, or {OVERWRITE}.")
    return folder


def _local_paths(inputs: Iterable[object]) -> list[Path]:
    names = [each for each in inputs if isinstance(each, str | os.PathLike) and "://" not in str(each)]
    return [path for path in map(files.local_path, names) if os.path.exists(path)]


def _refuse_file_above(path: Path) -> None:
    if not (nearest := next(parent for parent in path.parents if os.path.lexists(parent))).is_dir():
        raise UserError(f"{nearest} is a file or a broken link, and the output needs it to be a folder.")


def _would_be_data(path: Path, source: Path, links: list[Path]) -> bool:
    """A table counts anywhere in a source. A picture does not count beside the folders of its classes."""
    above = {each.resolve() for each in (*path.parents, *path.parent.resolve().parents)}
    if path.suffix.lower() not in (".csv", ".png") or above.isdisjoint(
        map(Path.resolve, filter(Path.is_dir, [source, *links]))
    ):
        return False
    beside_classes = path.parent.resolve() == source.resolve() and any(
        entry.is_dir() and not entry.name.startswith(".") for entry in source.iterdir()
    )
    return path.suffix.lower() == ".csv" or not beside_classes


def _links_below(folder: PathLike, seen: set[str]) -> Iterator[Path]:
    """A source may link to files and folders that lie anywhere."""
    seen.add(os.path.realpath(folder))
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                yield Path(entry.path)
            if entry.is_dir() and os.path.realpath(entry) not in seen:
                yield from _links_below(entry.path, seen)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
