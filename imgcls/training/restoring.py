"""Read a run's checkpoints: the whole state to resume it, or the weights that it serves."""

from pathlib import Path
from typing import Any

from imgcls.config import Config
from imgcls.inference.spec import Spec
from imgcls.inference.variables import variable_shapes
from imgcls.runtime import devices
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say
from imgcls.training.checkpoints import read_arrays, read_latest
from imgcls.training.job import Job
from imgcls.training.progress import Progress
from imgcls.training.state import State


def resume(job: Job, workdir: Path) -> tuple[Progress, State] | None:
    """From the latest checkpoint that is whole and whose best is whole; failing that, without the best."""
    folder, shapes = workdir / "checkpoints", job.learner.state_shapes

    def read(progress: Progress) -> State:
        return State(**read_arrays(folder, progress.step, shapes.stored))

    def read_with_best(progress: Progress) -> State:
        if progress.served_step != progress.step:
            read_served(workdir, progress, job.spec, job.config)
        return read(progress)

    try:
        found = read_latest(folder, read_with_best)
    except UserError:
        found = read_latest(folder, read)
        assert found
        say(f"The best checkpoint, of step {found[0].served_step:,}, cannot be read. The best is chosen anew.")
        found[0].best_step, found[0].best_validation, found[0].evaluations_since_best = None, None, 0
    return found and (found[0], devices.place(found[1], job.config.train.is_sharded))


def served_variables(workdir: Path, spec: Spec, config: Config) -> Any:
    """The best on validation, or else the latest. They are the average, if averaging is on."""
    if not (
        found := read_latest(workdir / "checkpoints", lambda progress: read_served(workdir, progress, spec, config))
    ):
        raise UserError(
            f"{workdir} has no checkpoint yet, or has lost them. Run its `imgcls train` command again to go on."
        )
    progress, variables = found
    if not progress.finished:
        say(f"{workdir} has not finished training. Using its weights from step {progress.served_step:,}.")
    return variables


def read_served(workdir: Path, progress: Progress, spec: Spec, config: Config) -> Any:
    field = "average" if config.train.average_decay else "variables"
    return read_arrays(workdir / "checkpoints", progress.served_step, {field: variable_shapes(spec)})[field]
