"""The command line: parse, call, print."""

import sys
from typing import NoReturn

from imgcls.cli import commands, studies  # noqa: F401  # which add themselves to the app
from imgcls.cli.options import app
from imgcls.runtime import compilation_cache
from imgcls.runtime.errors import UserError, printable_lines

for _command in app.registered_commands:  # or the list of commands would cut its description off
    _command.short_help = _command.callback.__doc__


def main(arguments: list[str] | None = None) -> None:
    try:
        rest, overrides = _split_overrides(sys.argv[1:] if arguments is None else arguments)
        with compilation_cache.allowed():
            app(rest, prog_name="imgcls", obj=overrides)
    except (UserError, OSError) as error:  # the system's own message names the file and the cause
        _refuse(error)
    except MemoryError as error:
        _refuse(f"There is not enough memory. {error} Try a lower data.image_size or batch size.")
    except Exception as error:
        from imgcls.runtime.code import blamed

        if not (theirs := blamed(error)):
            raise
        _refuse(theirs)


def _refuse(cause: object) -> NoReturn:
    print(f"Error: {printable_lines(str(cause))}", file=sys.stderr)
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
