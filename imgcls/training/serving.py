"""Load the weights that a run serves: its best on validation, else its latest; averaged if averaging is on."""

from contextlib import closing
from pathlib import Path

import jax

from imgcls import models
from imgcls.classifier import Classifier, from_network
from imgcls.config import Config
from imgcls.errors import UserError
from imgcls.progress import say
from imgcls.spec import Spec
from imgcls.training.checkpoints import Checkpoints
from imgcls.training.step import initial_variables


def served_classifier(workdir: Path, spec: Spec, config: Config) -> Classifier:
    network = models.build(spec.architecture, spec.outputs)
    shapes = jax.eval_shape(lambda: initial_variables(network, spec.preprocessing, 0))
    with closing(Checkpoints(workdir / "checkpoints")) as checkpoints:
        progress = checkpoints.progress()
        if not progress.step:
            raise UserError(f"{workdir} has no checkpoint yet. Run its `imgcls train` command again to go on.")
        if not progress.finished:
            say(f"{workdir} has not finished training. Using its weights from step {progress.served_step:,}.")
        variables = checkpoints.variables(progress.served_step, shapes, averaged=bool(config.train.average_decay))
    return from_network(spec, variables, config.eval.batch_size)
