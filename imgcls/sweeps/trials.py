"""Run the trials of a sweep in turn. One that fails is recorded, and the others go on."""

import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from imgcls.fitting.running import run_plan
from imgcls.runs import sweep_folder
from imgcls.runs.locks import TakenError
from imgcls.runs.opening import needs_no_fitting
from imgcls.runs.run_folder import CALIBRATION, SUMMARY, has_finished, open_run
from imgcls.runs.sweep_folder import Trial
from imgcls.runtime import code
from imgcls.runtime.errors import DivergedError, UserError
from imgcls.runtime.files import stamp
from imgcls.runtime.progress import say
from imgcls.sweeps.design import Design

if TYPE_CHECKING:
    from imgcls.fitting.scores import FromFolds


def run_part(design: Design, part: int, parts: int) -> bool:
    """Run this part's share of the trials. Returns whether all have now ended, those of the other parts too."""
    numbered = list(enumerate(design.trials, 1))
    others = [trial for position, trial in enumerate(design.trials) if position % parts != part]
    stale = _retried_failures(design.path, others)
    # Those that were begun go last, since they may kill this process again.
    for number, trial in sorted(numbered[part::parts], key=lambda each: (design.path / each[1].folder).exists()):
        attempt(design, trial, f"Trial {number:,} of {len(numbered):,}")
    has_ended = sweep_folder.has_ended(design.path, design.record)
    return has_ended and not (stale and stale & _retried_failures(design.path, others))


def _retried_failures(path: Path, trials: list[Trial]) -> set[str]:
    """Stamps of the notes of failures that their part will try again."""
    notes = [
        trial for trial in trials if (note := sweep_folder.note_of(path, "failures", trial)) and not note["diverged"]
    ]
    return {stamp(sweep_folder.note_path(path, "failures", trial)) for trial in notes}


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
    failure = sweep_folder.note_of(design.path, "failures", trial)
    if has_finished(path) or (failure and failure["diverged"]):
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
