"""Find a config, run its file, and apply overrides."""

import ast
import copy
import functools
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias, overload

from ml_collections import ConfigDict

from imgcls.config.architectures import named
from imgcls.config.schema import KEYS, Config, flatten
from imgcls.config.validation import check_key, validate
from imgcls.errors import UserError, suggestion
from imgcls.files import PathLike, local_path

ConfigLike: TypeAlias = PathLike | ConfigDict | Mapping[str, Any]
Overrides = Mapping[str, Any] | None

_PACKAGE = Path(__file__).parents[1]
_RECIPES = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "configs"
_WORDS = {"none": None, "null": None, "true": True, "false": False}


def default_config() -> ConfigDict:
    """Every key at its default, locked so that a misspelt key is an error."""
    return _editable(Config())


@overload
def configs(config: None = None) -> dict[str, str]: ...
@overload
def configs(config: ConfigLike, overrides: Overrides = None) -> ConfigDict: ...
def configs(config: ConfigLike | None = None, overrides: Overrides = None) -> dict[str, str] | ConfigDict:
    """The shipped configs' names and descriptions; or `config` resolved, ready to edit and train."""
    if config is not None:
        return _editable(resolve(config, overrides))
    sources = {name: path.read_bytes() for name, path in _shipped().items()}
    return {name: str(ast.get_docstring(ast.parse(source))).split("\n")[0] for name, source in sources.items()}


def resolve(config: ConfigLike, overrides: Overrides = None) -> Config:
    """Defaults, then `config`, then `overrides`: dotted keys, with values or with text as a shell gives it."""
    changes = {key: _parse(key, value) for key, value in flatten(overrides or {}).items()}
    if not isinstance(config, ConfigDict | Mapping):
        config = _run_file(config)
    flat = flatten(config.to_dict() if isinstance(config, ConfigDict) else config)
    old_name = flat.get("model.name", Config().model.name)
    if isinstance(config, ConfigDict):
        flat = flatten(_follow_references(config, {key: changes[key] for key in changes if key in flat}))
    if "model.name" in changes and named(str(old_name))["family"] != named(str(changes["model.name"]))["family"]:
        flat = {key: value for key, value in flat.items() if not key.startswith("model.")}
    return validate(flat | changes)


def _editable(config: Config) -> ConfigDict:
    # Not converted further down: the class names in train.class_weights may have dots, which a ConfigDict refuses.
    section = functools.partial(ConfigDict, type_safe=False, convert_dict=False)
    values = config.model_dump()
    return section({key: section(value) if isinstance(value, dict) else value for key, value in values.items()}).lock()


def _shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_RECIPES.glob("*.py"))}


def _run_file(name: PathLike) -> ConfigDict:
    path = _shipped().get(str(name)) or local_path(name)
    if not path.is_file():
        raise UserError(f"{name} is neither a file nor a shipped config. {suggestion(str(name), _shipped())}")
    try:
        config = runpy.run_path(str(path)).get("get_config", lambda: None)()
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise UserError(f"{place}: {type(error).__name__}: {error}") from error
    if not isinstance(config, ConfigDict):
        raise UserError(f"{path} must define get_config(), which returns an ml_collections.ConfigDict.")
    return config


def _follow_references(config: ConfigDict, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The config's values once `changes` have reached those that are derived with `get_ref`."""
    config = copy.deepcopy(config)
    try:
        with config.unlocked(), config.ignore_type():
            for key, value in changes.items():
                section, _, name = key.rpartition(".")
                (config[section] if section else config)[name] = value
        return config.to_dict()
    except (TypeError, ValueError, ArithmeticError) as error:
        raise UserError(f"A value derived from {dict(changes)} cannot be computed: {error}") from error


def _parse(key: str, value: Any) -> Any:
    check_key(key)
    if not isinstance(value, str):
        return value
    if KEYS[key] in (str, str | None):
        return None if value == "None" else value
    try:
        return _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return value
