"""The errors that users are meant to read."""

import difflib
import errno
import re
import shlex
from collections.abc import Iterable

LASTING_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES)  # that trying again does not cure
# Controls, line breaks, changes of direction, and what UTF-8 or XML cannot hold.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")


class UserError(Exception):
    """A mistake in a command, a config or the data. The command line prints it and exits with 2."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


class DivergedError(UserError):
    """Training again would end the same way."""


def printable(text: str) -> str:
    """On one line, with no character that a terminal would obey."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def printable_lines(message: str) -> str:
    """As `printable`, but it keeps its lines."""
    return "\n".join(map(printable, message.split("\n")))


def listing(names: Iterable[object], most: int = 12) -> str:
    """`names` quoted for a message, cut short after `most`."""
    names = list(names)
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def setting(key: str, value: str) -> str:
    """The option that sets `data.{key}`, as a shell needs it."""
    return f"--config.data.{key}={shlex.quote(value)}"


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to `wrong`, or all of them if none is near."""
    choices = list(choices)
    nearest = difflib.get_close_matches(wrong, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {listing(choices, 30)}."
