"""Load the weights that a run serves: its best on validation, else its latest; averaged if averaging is on."""

from pathlib import Path
from typing import Any

from imgcls.config import Config
from imgcls.inference.classifier import variable_shapes
from imgcls.inference.spec import Spec
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say
from imgcls.training.checkpoints import read_arrays, read_latest
from imgcls.training.progress import Progress


def served_variables(workdir: Path, spec: Spec, config: Config) -> Any:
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
