"""Load the weights that a run serves: its best on validation, else its latest; averaged if averaging is on."""

from contextlib import closing
from pathlib import Path
from typing import Any

from imgcls.classifier import variable_shapes
from imgcls.config import Config
from imgcls.errors import UserError
from imgcls.progress import say
from imgcls.spec import Spec
from imgcls.training.checkpoints import Checkpoints


def served_variables(workdir: Path, spec: Spec, config: Config) -> Any:
    with closing(Checkpoints(workdir / "checkpoints")) as checkpoints:
        progress = checkpoints.progress()
        if not progress:
            raise UserError(f"{workdir} has no checkpoint yet. Run its `imgcls train` command again to go on.")
        if not progress.finished:
            say(f"{workdir} has not finished training. Using its weights from step {progress.served_step:,}.")
        return checkpoints.variables(progress.served_step, variable_shapes(spec), bool(config.train.average_decay))
