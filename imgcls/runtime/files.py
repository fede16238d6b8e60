"""Paths that users give, and files that are either whole or absent."""

import functools
import json
import os
import re
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from imgcls.runtime import cloud
from imgcls.runtime.errors import UserError

PathLike = str | os.PathLike[str]

ABANDONED_SECONDS = 24 * 3600
_HOST = f"{zlib.crc32(os.fsencode(socket.gethostname())):08x}"
_PARTIAL = re.compile(r"\.imgcls-(?P<host>[0-9a-f]{8})-(?P<process>\d+)-[0-9a-f]{32}(\.\w+)?")


def local_path(path: PathLike) -> Path:
    """`path` made absolute. Links are kept, since their names may be labels."""
    if "://" in str(path):
        raise UserError(f"{path} is a URL, and only local paths work here. Runs and sources may also be in gs://.")
    return Path(os.path.abspath(os.path.expanduser(path)))


def any_path(path: PathLike) -> Path:
    """A local path made absolute, or one in a bucket."""
    return cloud.remote_path(path) if cloud.is_remote(path) else local_path(path)


def stamp(path: PathLike) -> str:
    """Text that changes whenever the file does."""
    if cloud.is_remote(path):
        about = cloud.filesystem().info(str(path))
        return f"{path} {about['size']} {about['generation']}"
    status = os.stat(path)
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def size(path: Path) -> int:
    return cloud.filesystem().size(str(path)) if cloud.is_remote(path) else path.stat().st_size


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the path on an error of the system that has none, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or _PARTIAL.search(str(error.filename))):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which replaces `path` if the block ends well."""
    partial = _partial(path.parent, path.suffix)
    try:
        with naming(path):
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill, which becomes `path` if the block ends well. `path` must be absent or empty."""
    partial = _partial(path.parent, "")
    try:
        with naming(path):
            partial.mkdir(parents=True)
            yield partial
            partial.replace(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def is_partial(path: Path) -> bool:
    """Whether it is being written, or was when its writer was killed."""
    return bool(_PARTIAL.fullmatch(path.name))


def _partial(folder: Path, suffix: str) -> Path:
    _remove_abandoned(folder)
    return folder / f".imgcls-{_HOST}-{os.getpid()}-{uuid.uuid4().hex}{suffix}"


@functools.cache
def _remove_abandoned(folder: Path) -> None:
    """What killed writers have left. Only its age can tell for a writer on another machine."""
    with suppress(OSError):
        for match in filter(None, map(_PARTIAL.fullmatch, os.listdir(folder))):
            import psutil

            path, has_ended = folder / match[0], match["host"] == _HOST and not psutil.pid_exists(int(match["process"]))
            if has_ended or time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def write_bytes(path: Path, data: bytes) -> None:
    if cloud.is_remote(path):
        cloud.filesystem().pipe_file(str(path), data)
        return
    with replacing(path) as partial:
        partial.write_bytes(data)


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1, allow_nan=False).encode()


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json_bytes(value))


def read_json(path: Path) -> Any:
    try:
        return parse_json(path.read_bytes(), path)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error}") from error


def parse_json(data: bytes, path: Path) -> Any:
    try:
        return json.loads(data)
    except ValueError as error:
        raise UserError(f"Cannot read {path}, which is damaged: {error}") from error
