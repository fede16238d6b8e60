"""Find a config, run its file, and apply overrides."""

import ast
import copy
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias, overload

from ml_collections import ConfigDict

from imgcls.config.deferred import Keys, mark_inherited, settle
from imgcls.config.schema import AUTO, KEYS, Config, flatten
from imgcls.config.validation import check_key
from imgcls.models import family_of, named
from imgcls.runtime import code
from imgcls.runtime.errors import UserError, suggestion
from imgcls.runtime.files import PathLike, local_path
from imgcls.runtime.programs import forget, read_program, run_program
from imgcls.runtime.progress import say

ConfigLike: TypeAlias = PathLike | ConfigDict | Mapping[str, Any]
Overrides = Mapping[str, Any] | None

_PACKAGE = Path(__file__).parents[1]
_RECIPES = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "configs"
_WORDS = {"none": None, "null": None, "true": True, "false": False}


def default_config() -> ConfigDict:
    """Every key at its default, locked so that a misspelt key is an error."""

    def section(values: dict[str, Any]) -> ConfigDict:
        fields = {key: section(value) if isinstance(value, dict) else value for key, value in values.items()}
        # A dict that is set later stays a dict: class names may have dots, which a ConfigDict refuses.
        keys = Keys(fields, type_safe=False, convert_dict=False)
        keys.mark(fields)
        return keys

    return section(Config().model_dump()).lock()


@overload
def configs(config: None = None) -> dict[str, str]: ...
@overload
def configs(config: ConfigLike, overrides: Overrides = None) -> ConfigDict: ...
def configs(config: ConfigLike | None = None, overrides: Overrides = None) -> dict[str, str] | ConfigDict:
    """The shipped configs' names and descriptions; or `config` resolved, ready to edit and train."""
    if config is not None:
        merged = _merged(config, overrides)
        resolve(merged)
        return merged
    if overrides:
        raise UserError("Name the config that the overrides are for.")
    sources = {name: path.read_bytes() for name, path in _shipped().items()}
    return {name: str(ast.get_docstring(ast.parse(source))).split("\n")[0] for name, source in sources.items()}


def resolve(config: ConfigLike, overrides: Overrides = None) -> Config:
    """Defaults, then `config`, then `overrides`: dotted keys, with values or with text as a shell gives it."""
    return settle(values_of(config, overrides))


def values_of(config: ConfigLike, overrides: Overrides) -> dict[str, Any]:
    """Every key's value, unchecked. Some may wait for `init` or for the data: see `settle`."""
    merged = _merged(config, overrides)
    try:
        values = flatten(merged.to_dict())
    except (TypeError, ValueError, ArithmeticError) as error:
        raise UserError(f"A value that the config derives with get_ref cannot be computed: {error}") from error
    return values | {key: code.pinned(values[key]) for key in code.KEYS if code.is_reference(values[key])}


def parsed(overrides: Overrides) -> dict[str, Any]:
    return {key: _parse(key, value) for key, value in flatten(overrides or {}).items()}


def _merged(config: ConfigLike, overrides: Overrides) -> ConfigDict:
    """It keeps the config's references, so that values derived with `get_ref` follow whatever is set later."""
    changes = parsed(overrides)
    if isinstance(config, ConfigDict | Mapping):
        source, folder = copy.deepcopy(config), Path()
    else:
        path = _find(config)
        source, folder = _run_file(path), path.parent
    merged = default_config()
    _update(merged, _fields(source))
    if (name := changes.get("model.name", merged.model.name)) != merged.model.name:
        new = {} if name == AUTO else named(str(name))
        kept = {"name", *(new and new.keys() - family_of(new).shape_keys)}
        merged.model.update({key: None for key in merged.model if key not in kept})
    for key, arguments in code.KEYS.items():  # they were meant for the code that an override replaces
        if code.is_reference(merged[key]) and Path(str(changes.get(key, merged[key]))).name != Path(merged[key]).name:
            _update(merged, [(arguments, None)])
    if "train.epochs" in changes and "train.steps" not in changes and merged.train.steps is not None:
        say(f"train.epochs has no effect while train.steps is {merged.train.steps}. Add --config.train.steps=None.")
    _update(merged, changes.items())
    for key in code.KEYS:
        if code.is_reference(merged[key]):
            _update(merged, [(key, code.located(merged[key], folder))])
    mark_inherited(merged)
    return merged


def _fields(source: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    items = source.items(preserve_field_references=True) if isinstance(source, ConfigDict) else source.items()
    for name, value in items:
        if isinstance(value, ConfigDict | Mapping) and f"{prefix}{name}" not in KEYS:
            yield from _fields(value, f"{prefix}{name}.")
        elif not isinstance(source, Keys) or name not in source.unset:
            yield f"{prefix}{name}", value


def _update(config: ConfigDict, fields: Iterable[tuple[str, Any]]) -> None:
    for key, value in fields:
        section, _, name = key.rpartition(".")
        if section in code.KEYS.values():
            _update(config, [(section, {**(config[section] or {}), name: value})])
            continue
        check_key(key)
        (config[section] if section else config)[name] = value


def _shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_RECIPES.glob("*.py"))}


def _find(name: PathLike) -> Path:
    path = _shipped().get(str(name)) or local_path(name)
    if not path.is_file():
        raise UserError(f"{name} is neither a file nor a shipped config. {suggestion(str(name), _shipped())}")
    return path


def _run_file(path: Path) -> ConfigDict:
    program, package = read_program(path, path.parent, as_config=True), f"imgcls_config_{uuid.uuid4().hex}"
    try:
        config = getattr(run_program(program, package), "get_config", lambda: None)()
    except Exception as error:
        raise code.blamed(error, program.paths) or UserError(f"{path}: {type(error).__name__}: {error}") from error
    finally:
        forget(package)
    if not isinstance(config, ConfigDict):
        raise UserError(f"{path} must define get_config(), which returns an ml_collections.ConfigDict.")
    return config


def _parse(key: str, value: Any) -> Any:
    if key.rpartition(".")[0] not in code.KEYS.values():
        check_key(key)
    if not isinstance(value, str):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    if KEYS.get(key) in (str, str | None):
        return None if value == "None" else value
    try:
        return _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError):
        return value
