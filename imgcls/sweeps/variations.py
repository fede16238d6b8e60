"""The variants that `sweep.*` describes: ablations, times a grid, times random draws."""

import itertools
import math
import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from imgcls.config import flatten
from imgcls.config.loading import parse, parsed
from imgcls.config.schema import Sweep
from imgcls.runtime.errors import UserError, listing

MOST_TRIALS = 10_000
NOT_TO_VARY = ("data.fold", "sweep.", "train.cpu_devices")


class Variant(NamedTuple):
    name: str
    overrides: dict[str, Any]


def grid_of(given: Mapping[str, Any] | Iterable[str] | None) -> dict[str, list[Any]]:
    """From a dict of lists, or from `KEY=A,B` as a shell gives it. A comma within brackets divides nothing."""
    if given is None or isinstance(given, Mapping):
        lists = {key: _values(each) for key, each in flatten(given or {}).items()}
    else:
        lists = {}
        for entry in [given] if isinstance(given, str) else given:
            key, equals, text = entry.removeprefix("config.").partition("=")
            if not equals:
                raise UserError(f"A grid is KEY=A,B, such as optim.learning_rate=0.1,0.01, not {entry!r}.")
            lists[key.strip()] = lists.get(key.strip(), []) + _values(text)
    if empty := [key for key, values in lists.items() if not values]:
        raise UserError(f"The grid has no value for {listing(empty)}.")
    return {key: [parse(key, value) for value in values] for key, values in lists.items()}


def variants(options: Sweep, grid: Mapping[str, list[Any]], seed: int, repeats: int) -> list[Variant]:
    """The first is the baseline. Each will be run `repeats` times."""
    ablations = {name: parsed(changes) for name, changes in (options.ablations or {}).items()}
    unchanged = next((name for name, changes in ablations.items() if not changes), "baseline" if ablations else "")
    if ablations.get(unchanged):
        raise UserError("The ablation 'baseline' changes something. That name is for the config as it is.")
    ablations, random = {unchanged: {}} | ablations, flatten(options.random or {})
    count = len(ablations) * math.prod(map(len, grid.values())) * (options.samples if random else 1) * repeats
    if count > MOST_TRIALS:
        raise UserError(f"This sweep has {count:,} trials, and the limit is {MOST_TRIALS:,}.")
    kinds = [{key for changes in ablations.values() for key in changes}, set(grid), set(random)]
    if twice := sorted(set().union(*(first & second for first, second in itertools.combinations(kinds, 2)))):
        raise UserError(f"{listing(twice)} is varied twice, among the ablations, the grid and the random search.")
    if fixed := [key for key in itertools.chain(*kinds) if key.startswith(NOT_TO_VARY) or key == "seed"]:
        raise UserError(f"{listing(fixed)} cannot be a variation. Seeds and folds have --seeds and --folds.")
    draws = [
        {key: _draw(key, rule, [seed, sample, zlib.crc32(key.encode())]) for key, rule in random.items()}
        for sample in range(options.samples if random else 1)
    ]
    found = []
    for (name, changes), point, drawn in itertools.product(ablations.items(), itertools.product(*grid.values()), draws):
        chosen = dict(zip(grid, point, strict=True)) | drawn
        words = [name, *(f"{key}={value}" for key, value in chosen.items())]
        found.append(Variant(", ".join(filter(None, words)) or "baseline", changes | chosen))
    return found


def _values(given: Any) -> list[Any]:
    if not isinstance(given, str):
        return (
            list(given.tolist() if isinstance(given, np.ndarray) else given) if isinstance(given, Iterable) else [given]
        )
    values, depth = [""], 0
    for piece in re.split(r"([][(){},])", given):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == "," and not depth:
            values.append("")
        else:
            values[-1] += piece
    return [value.strip() for value in values if value.strip()]


def _draw(key: str, rule: Any, seed: list[int]) -> Any:
    """Each key and sample has a stream of its own, so more samples or keys leave the earlier draws as they were."""
    random = np.random.default_rng(seed)
    match rule:
        case ["choice", *choices] if choices:
            return parse(key, choices[random.integers(len(choices))])
        case ["integer", int(low), int(high)] if low <= high:
            return int(random.integers(low, high + 1))
        case ["uniform", int(low) | float(low), int(high) | float(high)] if low < high:
            return _short(random.uniform(low, high), low, high)
        case ["log", int(low) | float(low), int(high) | float(high)] if 0 < low < high:
            return _short(low * (high / low) ** random.random(), low, high)
    raise UserError(
        f"sweep.random cannot draw {key} from {rule!r}. Give ('uniform', low, high), ('log', low, high) above 0, "
        "('integer', low, high) or ('choice', a, b, ...)."
    )


def _short(value: float, low: float, high: float) -> float:
    """With three digits, or more in a narrow range."""
    digits = 3 + max(math.floor(math.log10(max(abs(low), abs(high)) / (high - low))), 0)
    return min(max(float(f"{value:.{digits}g}"), low), high)
