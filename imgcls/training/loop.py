"""The training loop: step, evaluate, log, save."""

from collections.abc import Callable
from pathlib import Path

from imgcls.evaluation.few_shot import Trials
from imgcls.runtime import devices
from imgcls.training.evaluator import Evaluator
from imgcls.training.job import Job
from imgcls.training.log import open_log
from imgcls.training.progress import Progress
from imgcls.training.saving import Saver
from imgcls.training.state import State
from imgcls.training.stepping import stepping
from imgcls.training.transfer import Start, starting_state


def fit(
    job: Job,
    workdir: Path,
    saved: tuple[Progress, State] | None,
    start: Callable[[], Start] | None,
    few_shot: Trials | None,
) -> Progress:
    """Go on from what is `saved`. Without that, `start` gives the first variables of a run with `init`."""
    devices.connect()
    progress, evaluator = saved[0] if saved else Progress(), Evaluator(job, few_shot)
    with (
        open_log(workdir, progress.logged_step if saved else -1) as log,
        Saver(job.config.checkpoint, workdir, progress, log, is_resumed=bool(saved)) as saver,
    ):
        inherited = start() if start and not saved else None
        state = saved[1] if saved else starting_state(job, inherited)
        if inherited:
            if scores := evaluator.evaluate_start(state, progress, inherited):
                log.write(0, scores)
            progress.finished = job.steps == 0
        if inherited or progress.finished:
            saver.save(state)  # from here on the run needs nothing of `init`
        if progress.finished:
            return progress

        evaluator.warm_up(state)
        with stepping(job, workdir, progress) as stepper, saver.saving_on_a_stop(lambda: state):
            while not progress.finished:
                state = stepper.run(state, pauses=[*evaluator.pauses(progress.step), *saver.pauses()])
                saver.stop_if_due()
                scores = evaluator.evaluate(state, progress)
                if line := progress.line_to_log(job, scores):
                    log.write(progress.step, line)
                if progress.finished or saver.is_due() or progress.step == progress.best_step:
                    saver.save(state)
    return progress
