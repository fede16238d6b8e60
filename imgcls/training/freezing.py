"""Which variables learn, and how deep each lies. A variable's path is its keys within its collection."""

import contextlib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import flax.linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict

from imgcls.config import Optim
from imgcls.errors import UserError, listing

Path = tuple[Any, ...]


def matching(paths: Sequence[Path], patterns: Sequence[str], key: str) -> set[Path]:
    """Those whose name, such as `block0/mlp_in/kernel`, fits a shell-style pattern."""
    names, found = {"/".join(path): path for path in paths}, set[Path]()
    for pattern in patterns:
        if not (fitting := [path for name, path in names.items() if fnmatchcase(name, pattern)]):
            examples = listing({name.partition("/")[0]: name for name in names}.values(), 30)
            raise UserError(f"{key}: {pattern!r} matches no parameter. They have names such as {examples}.")
        found.update(fitting)
    return found


def layer_numbers(paths: Sequence[Path]) -> dict[Path, int]:
    """From 0 at the input, for parameters in the order of use. A layer starts at each top module with a kernel."""
    starts = {path[0] for path in paths if path[-1] == "kernel"}
    numbers, count = {}, 0
    for module in dict.fromkeys(path[0] for path in paths):
        count += module in starts
        numbers[module] = max(count - 1, 0)
    return {path: numbers[path[0]] for path in paths}


def frozen_paths(options: Optim, layers: dict[Path, int]) -> frozenset[Path]:
    """The frozen parameters, and the statistics of each normalisation whose scale and bias are both frozen."""
    first_free = round(options.freeze_share * max(layers.values()))
    frozen = {path for path, number in layers.items() if number < first_free}
    frozen |= matching(list(layers), options.freeze or (), "optim.freeze")
    if len(frozen) == len(layers):
        raise UserError("optim.freeze leaves no parameter to train.")
    norms = [path[:-1] for path in frozen if path[-1] == "scale" and (*path[:-1], "bias") in frozen]
    return frozenset(frozen | {(*norm, name) for norm in norms for name in ("mean", "var")})


def without(tree: Any, paths: frozenset[Path]) -> Any:
    return unflatten_dict({path: value for path, value in flatten_dict(tree).items() if path not in paths})


def overlaid(tree: Any, changes: Any) -> Any:
    return unflatten_dict(flatten_dict(tree) | flatten_dict(changes))


def stored_statistics(frozen: frozenset[Path]) -> contextlib.AbstractContextManager[Any]:
    """Within it, a frozen BatchNorm works as it does in evaluation."""

    def intercept(method: Any, arguments: Any, keywords: dict[str, Any], context: Any) -> Any:
        if "use_running_average" in keywords and (*context.module.path, "mean") in frozen:
            keywords = keywords | {"use_running_average": True}
        return method(*arguments, **keywords)

    return nn.intercept_methods(intercept)
