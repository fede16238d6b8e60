"""The user's private cache. An entry that is damaged is made again, and one that cannot be saved is done without."""

import contextlib
import functools
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from imgcls.runtime import files
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say

Arrays = dict[str, np.ndarray]

SEAL = ".seal"
_REMEDY = "Free some space there, or set IMGCLS_CACHE to a folder that you can write to."


def entry(key: str) -> Path:
    """Where the entry of this key lies. Nothing is created."""
    return _root() / hashlib.sha256(os.fsencode(key)).hexdigest()[:32]


def load(path: Path, *names: str) -> Arrays | None:
    """The arrays that `save` left there, or those named. None if they are absent or fail their checksums."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return {name: stored[name] for name in names or stored}
    except Exception:  # what a damaged zip raises depends on where the damage lies
        return None


def save(path: Path, **arrays: np.ndarray) -> None:
    """Keep the arrays, if the cache has room for them."""
    try:
        _make_folders(path.parent)
        with files.replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
    except OSError as error:
        _say_once(f"Going on without the cache, {_root()}: {error.strerror}. {_REMEDY}")


def remembered(key: str, compute: Callable[[], Arrays]) -> Arrays:
    """What `compute` gives, or gave before under this key."""
    if (arrays := load(entry(key))) is None:
        save(entry(key), **(arrays := compute()))
    return arrays


def remembered_json(key: str, compute: Callable[[], Any]) -> Any:
    """As `remembered`, for what JSON can hold."""
    arrays = remembered(key, lambda: {"json": np.frombuffer(json.dumps(compute()).encode(), np.uint8)})
    return json.loads(arrays["json"].tobytes())


def folder(key: str, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` has filled, now or before, for files that are too large to hold in memory."""
    path = entry(key)
    if path.exists() and not _is_sealed(path):
        shutil.rmtree(path, ignore_errors=True)
    try:
        if not path.exists():
            _make_folders(path.parent)
            with files.new_folder(path) as partial:
                fill(partial)
                (partial / SEAL).write_bytes(_seal(partial))
    except OSError as error:
        if _is_sealed(path):  # another process was quicker
            return path
        if error.filename == str(path) or not _root().is_dir():
            raise UserError(f"This source needs room in the cache, {_root()}: {error.strerror}. {_REMEDY}") from error
        raise
    return path


def private_folder(name: str) -> Path:
    """A folder in the cache that only this user can change, also if IMGCLS_CACHE is shared."""
    user = os.geteuid() if os.name == "posix" else None
    _make_folders(path := _root() / f"{name}-{user}")
    own, parent = path.lstat(), path.parent.stat()
    is_fixed = parent.st_uid in (0, user) and (not parent.st_mode & 0o022 or parent.st_mode & stat.S_ISVTX)
    if user is not None and not (own.st_uid == user and not own.st_mode & 0o077 and is_fixed):
        raise UserError(f"Other users could change or replace {path}. Set IMGCLS_CACHE to a folder of your own.")
    return path


def _root() -> Path:
    return files.local_path(os.environ.get("IMGCLS_CACHE") or platformdirs.user_cache_dir("imgcls"))


def _make_folders(path: Path) -> None:
    for each in (_root(), path):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)


_say_once = functools.cache(say)


def _is_sealed(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return (path / SEAL).read_bytes() == _seal(path)
    return False


def _seal(path: Path) -> bytes:
    """By sizes and times, since reading a copy of a whole data set at every start would take too long."""
    lines = []
    for parent, _, names in os.walk(path):
        for name in set(names) - {SEAL}:
            status = os.stat(os.path.join(parent, name))
            lines.append(f"{parent.removeprefix(str(path))}/{name} {status.st_size} {status.st_mtime_ns}")
    return hashlib.sha256(os.fsencode("\n".join(sorted(lines)))).digest()
