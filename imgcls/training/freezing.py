"""Which variables learn, and how deep each lies. A variable's path is its keys within its collection."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict

from imgcls.config import Optim
from imgcls.models.custom.module import OWN
from imgcls.runtime.errors import UserError, listing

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


def layer_numbers(shapes: Mapping[Path, tuple[int, ...]], descend: bool = True) -> dict[Path, int]:
    """From 0 at the input, for parameters in the order of use. A layer starts at each top module with a matrix.

    A user's own module counts by the modules within it, at the first level that has several.
    """
    matrices = [path for path, shape in shapes.items() if len(shape) > 1 and len(path) > 1]
    own = [path[:-2] for path in matrices if path[0] == OWN and len(path) > 2 and descend]
    outer = tuple(
        names[0] for names in itertools.takewhile(lambda names: len(set(names)) == 1, zip(*own, strict=False))
    )

    def module(path: Path) -> Path:
        return path[: len(outer) + 1] if path[: len(outer)] == outer else path[:1]

    starts = {module(path) for path in matrices if module(path) != path}
    numbers, count = {}, 0
    for each in dict.fromkeys(map(module, shapes)):
        count += each in starts
        numbers[each] = max(count - 1, 0)
    return {path: numbers[module(path)] for path in shapes}


def frozen_paths(options: Optim, layers: dict[Path, int], state: Iterable[Path]) -> frozenset[Path]:
    """The frozen parameters, and the `state`, such as statistics, of each module whose parameters are all frozen.

    A module without parameters goes with the nearest one around it.
    """
    first_free = round(options.freeze_share * max(layers.values()))
    frozen = {path for path, number in layers.items() if number < first_free}
    frozen |= matching(list(layers), options.freeze or (), "optim.freeze")
    if len(frozen) == len(layers):
        raise UserError("optim.freeze leaves no parameter to train.")

    def modules(paths: Iterable[Path]) -> set[Path]:
        return {path[:length] for path in paths for length in range(len(path))}

    owners, learning = modules(layers), modules(layers.keys() - frozen)
    return frozenset(frozen | {path for path in state if max(modules([path]) & owners, key=len) not in learning})


def without(tree: Any, paths: frozenset[Path]) -> Any:
    return unflatten_dict({path: value for path, value in flatten_dict(tree).items() if path not in paths})


def overlaid(tree: Any, changes: Any) -> Any:
    return unflatten_dict(flatten_dict(tree) | flatten_dict(changes))
