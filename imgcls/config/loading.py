"""Find a config, run its file, and apply overrides."""

import ast
import copy
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, overload

from ml_collections import ConfigDict

from imgcls.config.deferred import Draft, Keys, mark_inherited
from imgcls.config.schema import AUTO, KEYS, Config, flatten
from imgcls.config.validation import check_key
from imgcls.models import family_of, named
from imgcls.runtime import code
from imgcls.runtime.errors import UserError, suggestion
from imgcls.runtime.files import PathLike, local_path
from imgcls.runtime.programs import forget, read_program, run_program
from imgcls.runtime.progress import say

type ConfigLike = PathLike | ConfigDict | Mapping[str, Any]
Overrides = Mapping[str, Any] | None

_PACKAGE = Path(__file__).parents[1]
_RECIPES = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "configs"
_DICTS = {*code.KEYS.values(), "train.frozen_models"}  # whose entries can be set one by one
_WORDS = {"none": None, "null": None, "true": True, "false": False}


def default_config() -> ConfigDict:
    """Make a config to fill in.

    Returns:
      A `ConfigDict` with every key at its default. It is locked, so a misspelt key is an error.

    Example:
      >>> config = imgcls.default_config()
      >>> config.optim.update(name="sgd", learning_rate=0.1)
    """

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
    """List the shipped configs, or load one config to edit and train.

    Args:
      config: a shipped config's name, a config file, a `ConfigDict` or a dict.
      overrides: values by dotted key, such as `{"train.epochs": 3}`.

    Returns:
      Without `config`, each shipped config's description by its name. With it, a `ConfigDict` with every key.

    Example:
      >>> config = imgcls.configs("digits_cnn", {"train.epochs": 3})
      >>> config.model.name
      'cnn'
    """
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
    return draft_of(config, overrides).config


def draft_of(config: ConfigLike, overrides: Overrides = None) -> Draft:
    """As `resolve`, for a config whose values may wait for `init` or for the data."""
    merged = _merged(config, overrides)
    try:
        values = flatten(merged.to_dict())
    except (TypeError, ValueError, ArithmeticError) as error:
        raise UserError(f"A value that the config derives with get_ref cannot be computed: {error}") from error
    return Draft.of(values | {key: code.pinned(values[key]) for key in code.KEYS if code.is_reference(values[key])})


def parsed(overrides: Overrides) -> dict[str, Any]:
    return {key: parse(key, value) for key, value in flatten(overrides or {}).items()}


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
        if section in _DICTS:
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


def parse(key: str, value: Any) -> Any:
    """The value of an override, which may be text as a shell gives it."""
    if key.rpartition(".")[0] not in _DICTS:
        check_key(key)
    if not isinstance(value, str):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    if KEYS.get(key) in (str, str | None):
        return None if value == "None" else value
    try:
        return _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
    except ValueError, SyntaxError, TypeError:
        return value
