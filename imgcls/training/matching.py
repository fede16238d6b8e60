"""Load a model's weights into a network that may have other parts than it."""

import re
from collections.abc import Callable
from typing import Any

import jax
from flax.traverse_util import flatten_dict, unflatten_dict

from imgcls.inference.spec import Spec
from imgcls.inference.variables import variable_shapes
from imgcls.models.custom.module import OWN
from imgcls.models.family import Json
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say

PARTS = ("block", "attention", "arguments")  # that may replace those of the model whose weights are loaded


def has_new_parts(architecture: Json, source: Spec) -> bool:
    return any(architecture.get(key) != source.architecture.get(key) for key in PARTS)


def refuse_misfit(shapes: Any, architecture: Json, source: Spec, name: str) -> None:
    """Refuse a body whose weights do not fit the images. With new parts, any weight may be drawn anew."""
    old, new = (flatten_dict(each["params"], sep="/") for each in (variable_shapes(source), shapes))
    for path, weight in () if has_new_parts(architecture, source) else new.items():
        if not path.startswith("head/") and weight.shape != old[path].shape:
            pixels = source.preprocessing
            raise UserError(
                f"{name} has {path} of shape {old[path].shape}, and this network needs {weight.shape}. "
                f"It was made for data.image_size {pixels.image_size} and data.channels {pixels.channels}."
            )


def matched(draw: Callable[[], Any], variables: Any, name: str, keeps_head: bool) -> Any:
    """What `draw` gives, with the `variables` that have the same names and shapes. It lists any that differ."""
    wanted = flatten_dict(jax.eval_shape(draw))
    given = {_plain(path): value for path, value in flatten_dict(variables).items() if keeps_head or path[1] != "head"}
    found = {path: given[_plain(path)] for path in wanted if _plain(path) in given}
    loaded = {path: value for path, value in found.items() if value.shape == wanted[path].shape}
    lists = {
        f"Loaded from {name}": _modules(loaded),
        "Drawn anew": _modules(wanted.keys() - loaded.keys()),
        "Unused": _modules(given.keys() - set(map(_plain, loaded))),
    }
    for title, modules in lists.items() if lists["Drawn anew"] or lists["Unused"] else ():
        say(f"{title}: {', '.join(modules) or 'nothing'}.")
    drawn = flatten_dict(draw()) if len(loaded) < len(wanted) else {}
    return {"params": {}, "batch_stats": {}} | unflatten_dict(drawn | loaded)


def _plain(path: tuple[str, ...]) -> tuple[str, ...]:
    """The same whether a user's part is a function or a module."""
    return tuple(name for name in path if name != OWN)


def _modules(paths: Any) -> list[str]:
    """Their names, but for the head's, with one for all blocks."""
    names = ("/".join(path[1:-1] or path[1:]) for path in paths if path[1] != "head")
    return sorted({re.sub(r"(?<=^block)[\d_]+", "*", name) for name in names})
