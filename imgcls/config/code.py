"""Users' own code, which a config names as `file.py:name`.

A reference is pinned to the file's content, as `file.py@DIGEST:name`. So whatever compares configs compares the code
too, and no path of the user's is needed again. Only files that this process was told to trust can be run.
"""

import ast
import functools
import hashlib
import inspect
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from imgcls import files
from imgcls.errors import UserError, suggestion

PATTERN = r"^(.+\.py)(?:@([0-9a-f]{16}))?:(\w+)$"
FOLDER = "code"
# Each key that may name code, with the key of its arguments.
KEYS = {
    "model.name": "model.arguments",
    "model.block": "model.arguments",
    "train.loss": "train.loss_arguments",
    "optim.name": "optim.arguments",
    "augment.function": "augment.arguments",
    "eval.function": "eval.arguments",
}

trusted: dict[str, tuple[Path, bytes]] = {}  # by digest


def is_reference(value: object) -> bool:
    return isinstance(value, str) and bool(re.match(PATTERN, value))


def references(values: Iterable[object]) -> list[str]:
    return [str(value) for value in values if is_reference(value)]


def located(reference: str, folder: Path) -> str:
    """With an absolute path. The file lies beside the config, in `folder`, or in the current folder."""
    file, digest, name = _parts(reference)
    if digest:
        return reference
    found = [path for path in (files.local_path(folder / file), files.local_path(file)) if path.is_file()]
    if not found:
        raise UserError(f"{reference}: there is no file {file}, beside the config or in the current folder.")
    if found[0].read_bytes() != found[-1].read_bytes():
        raise UserError(f"{reference} may mean {found[0]} or {found[-1]}. Give the whole path.")
    return f"{found[0]}:{name}"


def pinned(reference: str) -> str:
    file, digest, name = _parts(reference)
    return reference if digest else f"{Path(file).name}@{_trust_file(Path(file))}:{name}"


def shown(value: Any) -> Any:
    """As the user wrote it."""
    return "{0}:{2}".format(*_parts(value)) if is_reference(value) else value


def keep(named: Iterable[str], model: Path) -> list[str]:
    """Copy the files into a run or an export, and give their names there."""
    copies = {f"{FOLDER}/{digest}-{Path(file).name}": digest for file, digest, _ in map(_parts, named)}
    for name, digest in copies.items():
        (model / FOLDER).mkdir(exist_ok=True)
        files.write_bytes(model / name, _source(digest)[1])
    return list(copies)


def trust(model: Path) -> None:
    """A copy that has been changed has another digest, so no reference finds it."""
    for path in (model / FOLDER).iterdir() if (model / FOLDER).exists() else ():
        if path.suffix == ".py":
            _trust_file(path)


def load(reference: str, arguments: Mapping[str, Any] | None, inputs: int) -> Callable[..., Any]:
    """The function or class, with its arguments bound. A function takes so many `inputs` before them."""
    file, digest, name = _parts(reference)
    names = {key: value for key, value in vars(_module(digest, *_source(digest))).items() if callable(value)}
    if name not in names:
        raise UserError(f"{file} has no function or class {name!r}. {suggestion(name, names)}")
    try:
        inspect.signature(names[name]).bind(*[] if isinstance(names[name], type) else range(inputs), **arguments or {})
    except TypeError as error:
        raise UserError(
            f"{shown(reference)} cannot take {inputs} inputs and the arguments {arguments or {}}: {error}."
        ) from error
    return functools.partial(names[name], **arguments or {})


def blamed(error: Exception, paths: Iterable[object] = ()) -> UserError | None:
    """The error by its line in the user's file, if it arose in one."""
    own = {*map(str, paths), *(str(path) for path, _ in trusted.values())}
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own]
    place = frames and f"{frames[-1].filename}, line {frames[-1].lineno}"
    return UserError(f"{place}: {type(error).__name__}: {error}") if place else None


def _parts(reference: str) -> tuple[str, ...]:
    match = re.match(PATTERN, reference)
    assert match
    return match.groups("")


def _trust_file(path: Path) -> str:
    """The digest leaves out a `get_config` that nothing calls, so code may share a file with a config that grows."""
    source = path.read_bytes()
    try:
        tree = ast.parse(source, str(path))
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}.") from error
    lines = source.splitlines()
    if not any(isinstance(node, ast.Name) and node.id == "get_config" for node in ast.walk(tree)):
        for node in [each for each in reversed(tree.body) if getattr(each, "name", "") == "get_config"]:
            del lines[node.lineno - 1 : node.end_lineno]
    digest = hashlib.sha256(b"\n".join(lines).strip()).hexdigest()[:16]
    trusted[digest] = path, source
    return digest


def _source(digest: str) -> tuple[Path, bytes]:
    if digest not in trusted:
        raise UserError(f"The code with the digest {digest} is missing, or has been changed.")
    return trusted[digest]


@functools.cache
def _module(digest: str, path: Path, source: bytes) -> types.ModuleType:
    module = sys.modules[f"imgcls_user_{digest}"] = types.ModuleType(f"imgcls_user_{digest}")  # dataclasses look there
    module.__file__ = str(path)
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except Exception as error:
        raise blamed(error) or error from error
    return module
