"""One trainer to a workdir. A lock that a killed one left is no obstacle."""

import contextlib
import os
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from imgcls.runtime import cloud
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say
from imgcls.runtime.stopping import MISTAKE

RENEWAL_SECONDS = 3.0
LAPSE = 4  # renewals that a holder may miss


class TakenError(UserError):
    pass


def hold(workdir: Path) -> contextlib.AbstractContextManager[object]:
    """For a `with` statement. It raises TakenError if another process holds the workdir."""
    path = workdir / ".lock"
    if cloud.is_remote(workdir):
        return _lease(path)
    try:
        workdir.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(path, blocking=False).acquire()  # the system frees it if the process dies
    except filelock.Timeout:
        raise _taken(path) from None
    except OSError as error:
        raise UserError(f"Cannot write to the workdir {workdir}: {error.strerror}.") from error


@contextlib.contextmanager
def _lease(path: Path) -> Iterator[None]:
    """A bucket has no locks. So the holder keeps rewriting an object, and one that stays the same has lapsed."""
    name, done = uuid.uuid4().hex, threading.Event()
    if found := _read(path):
        say(f"Waiting {LAPSE * RENEWAL_SECONDS:g} s to see whether the last trainer in {path.parent} is alive.")
        time.sleep(LAPSE * RENEWAL_SECONDS)
        if _read(path) not in (found, ""):
            raise _taken(path)
    path.write_text(name)
    time.sleep(RENEWAL_SECONDS / 3)  # of two that start together, the later write wins
    if _read(path) != name:
        raise _taken(path)

    def renew() -> None:
        while not done.wait(RENEWAL_SECONDS):
            with contextlib.suppress(Exception):  # the next renewal may get through
                if not _read(path).startswith(name):
                    say(f"Error: another process has taken over {path.parent}.")
                    os._exit(MISTAKE)  # a save could only harm the other's
                path.write_text(f"{name} {time.time()}")

    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        path.unlink(missing_ok=True)


def _read(path: Path) -> str:
    try:
        return cloud.filesystem().cat_file(str(path)).decode()
    except FileNotFoundError:
        return ""


def _taken(path: Path) -> TakenError:
    return TakenError(f"Another process is training in {path.parent}.")
