"""The command line: parse, call, print."""

import sys

from imgcls.cli import commands, studies  # noqa: F401  # which add themselves to the app
from imgcls.cli.options import app
from imgcls.errors import UserError


def main(arguments: list[str] | None = None) -> None:
    try:
        rest, overrides = _split_overrides(sys.argv[1:] if arguments is None else arguments)
        app(rest, prog_name="imgcls", obj=overrides)
    except (UserError, OSError) as error:  # the system's own message names the file and the cause
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def _split_overrides(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """Take out `--config.KEY=VALUE` and `--config.KEY VALUE`, which no parser can list in advance."""
    rest, overrides, remaining = [], {}, iter(arguments)
    for argument in remaining:
        if argument == "--":
            rest += [argument, *remaining]
        elif argument.startswith("--config."):
            key, equals, value = argument.removeprefix("--config.").partition("=")
            overrides[key] = value if equals else next(remaining, "--")
            if not equals and overrides[key].startswith("--"):
                raise UserError(f"{argument} needs a value: {argument}=VALUE.")
        else:
            rest.append(argument)
    return rest, overrides
