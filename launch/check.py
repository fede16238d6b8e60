"""Takes the arguments of `imgcls`, and ends as it would on a mistake in them or in the config. It opens no data.

The launchers run it as a process of its own, since it alone imports the package.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

UNAVAILABLE = 69  # as in common.py, which is not on the path: it could hide a module that a config imports

try:
    from imgcls.cli import app, main
    from imgcls.config import draft_of
    from imgcls.fitting.planning import located
    from imgcls.runtime.errors import UserError
    from imgcls.sweeps.design import _unfixed
    from imgcls.sweeps.variations import grid_of, variants
except ModuleNotFoundError as error:
    print(f"{sys.executable} lacks {error.name}, which imgcls needs.", file=sys.stderr)
    sys.exit(UNAVAILABLE)


def train(context: Any, config: str, data: str | None, **_: object) -> None:
    located(draft_of(config, context.obj), data)


def sweep(context: Any, config: str, data: str | None, grid: list[str] | None, **options: Any) -> None:
    fixed = context.obj | {f"sweep.{name}": options[name] for name in ("seeds", "folds") if options[name]}
    base = draft_of(config, fixed).config
    varied, axes = _unfixed(base.sweep, grid_of(grid), {*fixed, *(["data.source"] if data else [])})
    repeats = (len(axes.pop("seed", [])) or varied.seeds or 1) * (varied.folds or base.data.folds or 1)
    fixed |= {"data.folds": varied.folds} if varied.folds else {}
    for variant in variants(varied, axes, base.seed, repeats):
        try:
            located(draft_of(config, fixed | variant.overrides), data)
        except UserError as error:
            raise UserError(f"{variant.name}: {error}") from error


def checking(verb: Callable[..., None]) -> Callable[..., None]:
    """With the signature of the verb, so that the command line parses the same options."""
    check = {"train": train, "sweep": sweep}.get(verb.__name__, lambda **_: None)
    return functools.wraps(verb)(lambda **options: check(**options))


if __name__ == "__main__":
    for command in app.registered_commands:
        command.callback = checking(command.callback)
    main()
