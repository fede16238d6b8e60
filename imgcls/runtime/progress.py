"""Messages and progress on stderr: a bar on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Protocol

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from imgcls.runtime import cluster
from imgcls.runtime.errors import printable, printable_lines

SECONDS_BETWEEN_LINES = 10.0


class Advance(Protocol):
    def __call__(self, count: int, note: str = "") -> None: ...


def say(message: str, always: bool = False) -> None:
    """Of several processes only the first speaks, unless `always`. A closed stderr must not keep a run from saving."""
    if always or cluster.index == 0:
        with suppress(OSError):
            print(printable_lines(message), file=sys.stderr, flush=True)


@contextmanager
def track(description: str, total: int, start: int = 0) -> Iterator[Advance]:
    """Yield a function that takes the number of units just finished, and shows the time left."""
    if cluster.index or not sys.stderr.isatty():
        yield _plain_lines(description, total, start)
        return
    columns = *Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[note]}")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(printable(description)), total=total, completed=start, note="")
        yield lambda count, note="": bar.update(task, advance=count, note=note)


def _plain_lines(description: str, total: int, start: int) -> Advance:
    began = shown = time.monotonic()
    done = start

    def advance(count: int, note: str = "") -> None:
        nonlocal done, shown
        done += count
        now = time.monotonic()
        if now - shown >= SECONDS_BETWEEN_LINES:
            shown = now
            left = timedelta(seconds=round((now - began) / (done - start) * (total - done)))
            say(f"{description}: {done:,} of {total:,}, {left} left  {note}".rstrip())

    return advance
