"""Call functions in other Python processes, which have a GIL and a JAX of their own.

A worker ends when its pipe closes, so none outlives a parent that was killed or that exited at once on a signal.
The pools of `multiprocessing` and joblib leave processes or warnings behind then.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from imgcls.runtime.errors import UserError

Call = Callable[..., Any]  # of a function that can be pickled, and its arguments


@contextlib.contextmanager
def worker(variables: Mapping[str, str] | None = None) -> Iterator[Call]:
    """Start one, with these environment variables. It takes one call at a time, and does not hear Ctrl-C."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), **(variables or {})}
    command, pipe = [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()"], subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)

    def call(function: Callable[..., Any], *arguments: Any) -> Any:
        assert process.stdin
        assert process.stdout
        try:
            _send((function, arguments), process.stdin)
            result, failure = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise ChildProcessError(f"A worker process ended with status {process.wait()}.") from error
        if failure:
            raise failure
        return result

    with contextlib.suppress(BrokenPipeError), process:
        try:
            yield call
        finally:
            process.kill()


def serve() -> None:
    """A worker's life. A scheduler signals every process of a job, and the parent alone decides when to stop."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints is no answer
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            _send(_answer(*pickle.load(sys.stdin.buffer)), answers)
    os._exit(0)


def _answer(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, Exception | None]:
    try:
        return function(*arguments), None
    except (UserError, OSError) as error:
        return None, error
    except Exception:
        return None, RuntimeError(traceback.format_exc())


def _send(value: Any, pipe: Any) -> None:
    pickle.dump(value, pipe, protocol=5)  # in which large buffers go straight to the pipe, without the GIL
    pipe.flush()
