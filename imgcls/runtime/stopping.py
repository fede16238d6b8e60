"""Stop every process of a run promptly, on a signal to any one of them or an error in any.

A thread hears of it even while the main thread compiles or waits. If there is work to lose, the threads agree on a
point that no process has passed, and the training loop saves there. If there is none, they end the processes at once.
"""

import contextlib
import dataclasses
import itertools
import json
import os
import select
import signal
import socket
import threading
import time
import traceback
from collections.abc import Iterator
from typing import NoReturn

from rich.console import Console

from imgcls.runtime import cluster
from imgcls.runtime.errors import LASTING_ERRORS, UserError
from imgcls.runtime.progress import say

REQUEUE, INTERRUPTED, MISTAKE, CRASH = 75, 130, 2, 1  # exit statuses; 75 is EX_TEMPFAIL
POLL_SECONDS, ANSWER_SECONDS, LINGER_SECONDS = 0.25, 5.0, 0.5
_STATUSES = {int(signal.SIGTERM): REQUEUE, int(signal.SIGINT): INTERRUPTED}
_GO_ON = "The same command again goes on."
_meetings = itertools.count()


class Stopped(BaseException):
    """Raised in every process at the same point. Whoever holds unsaved work saves it, and raises this again."""


@dataclasses.dataclass
class _Watch:
    owns_process: bool
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    unsaved: bool = False
    passed: int = 0  # calls of `is_due` so far
    stop_at: int | None = None
    status: int = 0

    @property
    def may_exit(self) -> bool:
        return self.owns_process or cluster.count > 1


_watch: _Watch | None = None


def is_due() -> bool:
    """Whether to stop here. All processes must ask at the same places."""
    if _watch is None:
        return False
    with _watch.lock:
        _watch.passed += _watch.unsaved
        return _watch.stop_at is not None and _watch.passed >= _watch.stop_at


def stop_if_due() -> None:
    if is_due():
        raise Stopped


@contextlib.contextmanager
def unsaved_work() -> Iterator[None]:
    """Within it, a stop waits for `is_due`. The block must leave its work saved."""
    watch = _watch or _Watch(False)
    watch.unsaved = True
    try:
        yield
    finally:
        with watch.lock:
            watch.unsaved = False
    if watch.stop_at is not None:
        raise Stopped


@contextlib.contextmanager
def watching(owns_process: bool = False) -> Iterator[None]:
    """A lone process that is not ours to end, such as a notebook's, gets KeyboardInterrupt or SystemExit instead."""
    global _watch
    if _watch or threading.current_thread() is not threading.main_thread():
        yield
        return
    _watch = watch = _Watch(owns_process)
    with _listening(watch) as alarm:
        try:
            yield
        except Stopped:
            raise _exception(watch.status) from None
        except Exception as error:
            if cluster.count == 1:
                raise
            say(f"Error: {error}" if isinstance(error, UserError | OSError) else traceback.format_exc(), always=True)
            lasting = isinstance(error, UserError) or getattr(error, "errno", None) in LASTING_ERRORS
            alarm.send(bytes([128 + (MISTAKE if lasting else CRASH)]))
            threading.Event().wait()  # for the thread to end all processes, which would otherwise wait for this one
        finally:
            _watch = None


@contextlib.contextmanager
def _listening(watch: _Watch) -> Iterator[socket.socket]:
    """Run the thread. It reads a signal's number from the socket, or 128 plus the status of a failure."""

    def handle(number: int, _: object) -> None:
        if not watch.may_exit and not watch.unsaved:
            raise _exception(_STATUSES[number])

    ear, alarm = socket.socketpair()
    alarm.setblocking(False)
    thread = threading.Thread(target=_listen, args=(watch, ear), daemon=True)
    thread.start()
    with contextlib.ExitStack() as undo:
        undo.enter_context(ear)
        undo.callback(thread.join)
        undo.enter_context(alarm)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(alarm.fileno()))
        for number in _STATUSES:
            undo.callback(signal.signal, number, signal.signal(number, handle) or signal.SIG_DFL)
        yield alarm


def _listen(watch: _Watch, ear: socket.socket) -> None:
    meeting = f"stop{next(_meetings)}"
    while True:
        status, called = 0, False
        if select.select([ear], [], [], POLL_SECONDS)[0]:
            if not (heard := ear.recv(1)):
                return
            status = heard[0] - 128 if heard[0] > 128 else _STATUSES.get(heard[0], 0)
            status = 0 if status == REQUEUE and watch.status else status  # schedulers repeat themselves
        elif cluster.count > 1:
            with contextlib.suppress(Exception):  # the runtime itself ends a process that has lost it
                called = bool(cluster.store().key_value_dir_get_bytes(f"imgcls/{meeting}/"))
        if status or called:
            _meet(watch, meeting, status)
            meeting += "+"


def _meet(watch: _Watch, meeting: str, status: int) -> None:
    with watch.lock:
        impatient = status == watch.status == INTERRUPTED
        report = [status, watch.passed, watch.unsaved and not impatient]
        try:
            reports = list(map(json.loads, cluster.gather_bytes(json.dumps(report).encode(), meeting, ANSWER_SECONDS)))
        except Exception:
            say(f"Another process is gone. {_GO_ON}", always=True)
            _exit(MISTAKE if status == MISTAKE else REQUEUE)
        statuses, passed, able = zip(*reports, strict=True)
        watch.status = next(each for each in (MISTAKE, CRASH, INTERRUPTED, REQUEUE) if each in statuses)
        if all(able):
            watch.stop_at = watch.stop_at or max(passed) + 1
        elif watch.may_exit:
            if watch.status in _STATUSES.values():
                say(f"Stopped. {_GO_ON}")
            _exit(watch.status)


def _exception(status: int) -> BaseException:
    return KeyboardInterrupt() if status == INTERRUPTED else SystemExit(status)


def _exit(status: int) -> NoReturn:
    if cluster.hosts_the_runtime():
        time.sleep(LINGER_SECONDS)  # without it, the others would abort with another status
    with contextlib.suppress(OSError):
        Console(stderr=True).show_cursor()  # a progress bar hides it
    os._exit(status)
