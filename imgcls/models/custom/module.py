"""A model or a block in a user's own file."""

import dataclasses
import inspect
import json
from annotationlib import Format
from collections.abc import Collection
from typing import Any

import flax.linen as nn
import jax
from jax import Array

from imgcls.models.layers import Network, Stages
from imgcls.runtime import code
from imgcls.runtime.errors import UserError

OWN = "own"  # the name of a user's module among the variables
# The names under which Flax modules ask whether they are training, with the value that says yes.
MODES = {"train": True, "training": True, "is_training": True, "deterministic": False, "use_running_average": False}


def call(reference: str, arguments: str, *inputs: Any) -> Array:
    """A function, or a Flax module whose fields are the `arguments`. The last input is `train`."""
    own, fields, (*given, train) = code.find(reference), json.loads(arguments), inputs
    is_module = isinstance(own, type) and issubclass(own, nn.Module)
    function: Any = own.__call__ if is_module else own  # type: ignore[operator]
    parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    keywords = _modes([name for name, each in parameters.items() if each.kind != each.POSITIONAL_ONLY], train)
    following = list(parameters.values())[len(given) + is_module :][:1]  # which is `train` under another name
    if not keywords and any(_is_flag(each) and (is_module or each.name not in fields) for each in following):
        given.append(train)
    if not is_module:
        return code.load(reference, fields | keywords, len(given))(*given)
    modes = _modes([field.name for field in dataclasses.fields(own)], train)  # type: ignore[arg-type]
    fields |= {name: value for name, value in modes.items() if name not in keywords}
    return code.load(reference, fields, len(given))(name=OWN)(*given, **keywords)


def _is_flag(parameter: inspect.Parameter) -> bool:
    is_positional = parameter.kind not in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
    return is_positional and (parameter.default is parameter.empty or isinstance(parameter.default, bool))


def _modes(names: Collection[str], train: bool) -> dict[str, bool]:
    return {name: train == MODES[name] for name in names if name in MODES}


class Custom(Network):
    module: str
    arguments: str = "{}"

    def stages(self, x: Array, train: bool) -> Stages:
        features = call(self.module, self.arguments, x, train)
        if not isinstance(features, jax.Array) or features.ndim != 2 or features.shape[0] != x.shape[0]:
            found = getattr(features, "shape", f"a {type(features).__name__}")
            raise UserError(f"{code.shown(self.module)} must give features [batch, width], not {found}.")
        yield "features", features
