"""Run trials in turn, and those that are too small to fill a CPU also side by side, in helper processes."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from typing import TYPE_CHECKING

from imgcls.config import settle
from imgcls.data.preprocessing import megabytes
from imgcls.fitting.running import run_plan, start_devices
from imgcls.runs import sweep_folder
from imgcls.runs.locks import TakenError
from imgcls.runs.opening import needs_no_fitting
from imgcls.runs.run_folder import CALIBRATION, SUMMARY, has_finished, open_run
from imgcls.runs.sweep_folder import Trial
from imgcls.runtime import code, stopping
from imgcls.runtime.errors import DivergedError, UserError
from imgcls.runtime.parallel import cores
from imgcls.runtime.progress import say
from imgcls.runtime.sharing import sharing
from imgcls.runtime.workers import start_python
from imgcls.sweeps.design import Design

if TYPE_CHECKING:
    from imgcls.fitting.scores import FromFolds

SMALL_STEP, SMALL_DATA = 2e8, 256  # FLOPs of a batch's forward pass; megabytes
STEPS_A_WORKER = 2000  # that repay its start
MOST_WORKERS = 8
HELPER = "from imgcls.sweeps.trials import serve; serve()"

Titled = list[tuple[Trial, str]]


def run_all(design: Design, trials: Titled, workers: int | None) -> None:
    pending = [each for each in trials if not _is_settled(design, each[0])]
    pending.sort(key=lambda each: (design.path / each[0].folder).exists())  # one that was begun may kill us again
    count = max(min(_workers(design, pending, workers), len(pending)), 1)
    with contextlib.ExitStack() as stack:
        helpers = [stack.enter_context(_helper()) for _ in range(1, count)]
        for number, helper in enumerate(helpers, 1):
            work = pickle.dumps((design, pending[number::count], code.trusted))
            threading.Thread(target=_hand_over, args=(helper, work), daemon=True).start()
        for each in pending[::count]:
            attempt(design, *each)
        for helper in helpers:
            helper.wait()
    left = [each for each in pending if not sweep_folder.has_trial_ended(design.path, each[0])] if helpers else []
    for each in sorted(left, key=lambda each: (design.path / each[0].folder).exists()):  # by a helper that was killed
        attempt(design, *each)


def attempt(
    design: Design, trial: Trial, title: str, from_folds: "FromFolds | None" = None, is_final: bool = False
) -> bool:
    """Whether the run is finished after it. One that has failed is tried again, unless it diverged.

    The run that `is_final` will be served, so it must have its weights too, and a refit its calibration.
    """
    path = design.path / trial.folder
    if is_final and has_finished(path):
        run = open_run(path)
        if not needs_no_fitting(run) or (from_folds and run.config.eval.calibrate and not run.read_bytes(CALIBRATION)):
            (path / SUMMARY).unlink()
    if _is_settled(design, trial):
        return (path / SUMMARY).exists()
    for kind in ("failures", "tests"):  # those of a run that is no longer there
        sweep_folder.note_path(design.path, kind, trial).unlink(missing_ok=True)
    say(f"{title}: {trial.folder}")
    try:
        run_plan(design.plan(trial), path, tested=False, from_folds=from_folds)
    except TakenError as error:
        say(f"{title} is left to another process. {error}")
        return False
    except Exception as error:
        cause = error if isinstance(error, UserError) else code.blamed(error) or error
        expected = isinstance(cause, UserError | OSError)
        message = str(cause) if expected else f"{type(error).__name__}: {error}"
        say(f"{title} failed. {message if expected else traceback.format_exc()}")
        sweep_folder.write_note(
            design.path, "failures", trial, {"error": message, "diverged": isinstance(error, DivergedError)}
        )
        return False
    return True


def serve() -> None:
    """A helper's life. It stops, and saves, when its parent's end of the pipe closes."""
    design, trials, trusted = pickle.load(sys.stdin.buffer)
    code.trusted.update(trusted)
    start_devices(settle(design.values[trials[0][0].folder][0]))

    def follow_parent() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=follow_parent, daemon=True).start()
    with stopping.watching(owns_process=True), sharing():
        for each in trials:
            attempt(design, *each)
    os._exit(0)


def _is_settled(design: Design, trial: Trial) -> bool:
    failure = sweep_folder.note_of(design.path, "failures", trial)
    return has_finished(design.path / trial.folder) or bool(failure and failure["diverged"])


def _workers(design: Design, pending: Titled, wanted: int | None) -> int:
    import jax

    from imgcls.runtime import devices

    if not pending or jax.default_backend() != "cpu":
        return 1
    if wanted or devices.mesh().size > 1:
        return wanted or 1
    job = design.plan(pending[0][0]).job
    if not job or job.learner.forward_flops * job.learner.batch_size > SMALL_STEP:
        return 1
    is_small = megabytes(job.train, job.spec.preprocessing) < SMALL_DATA
    return min(cores(), MOST_WORKERS, len(pending) * job.steps // STEPS_A_WORKER) if is_small else 1


def _helper() -> "subprocess.Popen[bytes]":
    """It hears of Ctrl-C only from its parent, and keeps off the terminal's progress bar."""
    return start_python(HELPER, {"TTY_COMPATIBLE": "0"})


def _hand_over(helper: "subprocess.Popen[bytes]", work: bytes) -> None:
    assert helper.stdin
    with contextlib.suppress(OSError, ValueError):  # it is gone already
        helper.stdin.write(work)
        helper.stdin.flush()
