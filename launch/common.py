"""What the launchers share. They need only Python's standard library."""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

TREE = Path(__file__).resolve().parents[1]
# Exit statuses of `imgcls train`. JAX aborts a process whose peer has fallen silent.
REQUEUE, MISTAKE, ABORTED = 75, 2, 134
# -P keeps the current folder off the path, so PYTHONPATH alone says which imgcls runs.
IMGCLS = [sys.executable, "-P", "-m", "imgcls"]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dry-run", action="store_true", help="print what would be done, and do none of it")
    return parser


def add_parts(parser: argparse.ArgumentParser, each: str) -> None:
    parser.add_argument("--parts", type=positive, help=f"for a sweep: divide its trials among this many {each}")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def parse(parser: argparse.ArgumentParser, needs_command: bool = True) -> argparse.Namespace:
    """The launcher's own options, and as `command` all that follows `--`, untouched."""
    given = sys.argv[1:]
    end = given.index("--") if "--" in given else len(given)
    options = parser.parse_args(given[:end])
    options.command = given[end + 1 :]
    if options.command[:1] == ["imgcls"]:
        del options.command[0]
    if needs_command and not options.command:
        parser.error("give the arguments of imgcls after --, such as: -- train CONFIG --workdir DIR")
    if needs_command and (options.command[0] == "sweep") != bool(getattr(options, "parts", None)):
        parser.error("a sweep needs --parts N, and only a sweep takes it")
    return options


def run(command: list[str], dry_run: bool, text: str | None = None) -> None:
    """Show a command, and run it with `text` as its input. Its failure ends the launcher."""
    print(shlex.join(command), file=sys.stdout if dry_run else sys.stderr, flush=True)
    if dry_run:
        print(text or "", end="")
    elif status := call(command, input=text).returncode:
        sys.exit(status)


def call(command: list[str], **options: object) -> subprocess.CompletedProcess:
    try:
        return subprocess.run(command, text=True, **options)
    except FileNotFoundError:
        sys.exit(f"Error: {command[0]} is not installed, or not on the PATH.")
