"""Users' own code, which a config names as `file.py:name`.

A reference is pinned to the content of the file and of its helpers, as `file.py@DIGEST:name`. So whatever compares
configs compares the code too, and no path of the user's is needed again. Only code that this process was told to trust
can be run.
"""

import contextlib
import dataclasses
import functools
import inspect
import re
import traceback
from annotationlib import Format
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from imgcls.runtime import files
from imgcls.runtime.errors import UserError, listing, suggestion
from imgcls.runtime.programs import Program, read_program, run_program

PATTERN = r"^(.+\.py)(?:@([0-9a-f]{16}))?:(\w+)$"
FOLDER = "code"
# Each key that may name code, with the key of its arguments.
KEYS = {
    "model.name": "model.arguments",
    "model.block": "model.arguments",
    "model.attention": "model.arguments",
    "train.objective": "train.objective_arguments",
    "train.loss": "train.loss_arguments",
    "optim.name": "optim.arguments",
    "augment.function": "augment.arguments",
    "eval.function": "eval.arguments",
}

trusted: dict[str, Program] = {}  # by digest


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
    if len({read_program(path, path.parent).digest for path in found}) > 1:
        raise UserError(f"{reference} may mean {found[0]} or {found[-1]}. Give the whole path.")
    return f"{found[0]}:{name}"


def pinned(reference: str) -> str:
    file, digest, name = _parts(reference)
    return reference if digest else f"{Path(file).name}@{_trust_file(Path(file), Path(file).parent)}:{name}"


def pinned_alone(reference: str) -> str:
    """As runs from before 0.5.0 have it, whose digest covers no helper."""
    file, digest, name = _parts(reference)
    alone = dataclasses.replace(_program(digest), helpers={}).digest
    trusted.setdefault(alone, _program(digest))
    return f"{file}@{alone}:{name}"


def shown(value: Any) -> Any:
    """As the user wrote it."""
    return "{0}:{2}".format(*_parts(value)) if is_reference(value) else value


def copies(named: Iterable[str]) -> dict[str, bytes]:
    """The files that a run or an export keeps of these references, by their paths in it."""
    found = {}
    for file, digest, _ in map(_parts, named):
        program = _program(digest)
        found[f"{FOLDER}/{digest}-{Path(file).name}"] = program.source
        if program.digest == digest:
            found |= {f"{FOLDER}/{digest}/{name}": source for name, source in program.helpers.items()}
    return found


def trust(model: Path) -> None:
    """A copy that has been changed has another digest, so no reference finds it."""
    for path in (model / FOLDER).iterdir() if (model / FOLDER).exists() else ():
        if path.suffix == ".py" and not files.is_partial(path):
            _trust_file(path, model / FOLDER / path.name.partition("-")[0])


def is_trusted(reference: str) -> bool:
    return _parts(reference)[1] in trusted


def find(reference: str) -> Callable[..., Any]:
    """The function or class."""
    file, digest, name = _parts(reference)
    program = _program(digest)
    with blaming([reference]):  # a copy elsewhere runs anew, so that a fault names the right file and line
        module = run_program(program, f"imgcls_user_{digest}_{abs(hash((program.path, program.source)))}")
    names = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in names:
        raise UserError(f"{file} has no function or class {name!r}. {suggestion(name, names)}")
    return names[name]


def load(reference: str, arguments: Mapping[str, Any] | None, inputs: int) -> Callable[..., Any]:
    """The function or class, with its arguments bound. A function takes so many `inputs` before them."""
    own = find(reference)
    try:
        signature = inspect.signature(own, annotation_format=Format.FORWARDREF)  # a type may be unknown at run time
        signature.bind(*[] if isinstance(own, type) else range(inputs), **arguments or {})
    except TypeError as error:
        raise UserError(
            f"{shown(reference)} cannot take {inputs} inputs and the arguments {arguments or {}}: {error}."
        ) from error
    return functools.partial(own, **arguments or {})


def blamed(error: BaseException, paths: Iterable[object] = ()) -> UserError | None:
    """The error by its line in the user's file, if it arose in one."""
    own = set(map(str, [*paths, *(path for program in trusted.values() for path in program.paths)]))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own]
    return UserError(f"{frames[-1].filename}, line {frames[-1].lineno}: {_gist(error)}") if frames else None


@contextlib.contextmanager
def blaming(named: Iterable[object]) -> Iterator[None]:
    """Around a trial of the code that is `named`. What it returns may fail outside it, and is its fault too."""
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        if not (own := references(named)):
            raise
        raise blamed(error) or UserError(
            f"With your {listing(dict.fromkeys(map(shown, own)))}: {_gist(error)}"
        ) from error


def _gist(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def _parts(reference: str) -> tuple[str, ...]:
    match = re.match(PATTERN, reference)
    assert match
    return match.groups("")


def _trust_file(path: Path, folder: Path) -> str:
    program = read_program(path, folder)
    trusted[program.digest] = program
    return program.digest


def _program(digest: str) -> Program:
    if digest not in trusted:
        raise UserError(f"The code with the digest {digest} is missing, or has been changed.")
    return trusted[digest]
