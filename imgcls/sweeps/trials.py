"""Run the trials of a sweep in turn. One that fails is recorded, and the others go on."""

import traceback
from typing import TYPE_CHECKING

from imgcls.fitting.running import run_plan
from imgcls.runs import sweep_folder
from imgcls.runs.locks import TakenError
from imgcls.runs.opening import needs_no_fitting
from imgcls.runs.run_folder import CALIBRATION, SUMMARY, has_finished, open_run
from imgcls.runs.sweep_folder import Trial
from imgcls.runtime import code
from imgcls.runtime.errors import DivergedError, UserError
from imgcls.runtime.progress import say
from imgcls.sweeps.design import Design

if TYPE_CHECKING:
    from imgcls.fitting.scores import FromFolds


def run_all(design: Design, trials: list[tuple[Trial, str]]) -> None:
    """`trials` come with their titles. Those that were begun go last, since they may kill this process again."""
    for trial, title in sorted(trials, key=lambda each: (design.path / each[0].folder).exists()):
        attempt(design, trial, title)


def attempt(
    design: Design, trial: Trial, title: str, from_folds: FromFolds | None = None, is_final: bool = False
) -> bool:
    """Whether the run is finished after it. One that has failed is tried again, unless it diverged.

    The run that `is_final` will be served, so it must have its weights too, and a refit its calibration.
    """
    path = design.path / trial.folder
    if is_final and has_finished(path):
        run = open_run(path)
        if not needs_no_fitting(run) or (from_folds and run.config.eval.calibrate and not run.read_bytes(CALIBRATION)):
            (path / SUMMARY).unlink()
    if _has_ended(design, trial):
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


def _has_ended(design: Design, trial: Trial) -> bool:
    failure = sweep_folder.note_of(design.path, "failures", trial)
    return has_finished(design.path / trial.folder) or bool(failure and failure["diverged"])
