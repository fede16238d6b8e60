"""`create_trainer`: the batches, the step and the evaluation of a config, for a loop of one's own."""

from typing import TYPE_CHECKING

from imgcls.config import ConfigLike, Overrides, draft_of
from imgcls.data.sources import Source
from imgcls.fitting.planning import located, make_plan
from imgcls.runtime import cluster
from imgcls.runtime.errors import UserError

if TYPE_CHECKING:
    from imgcls.fitting.trainer import Trainer


def create_trainer(
    config: ConfigLike, data: Source | None = None, overrides: Overrides = None, trust_code: bool = False
) -> Trainer:
    """Read, check and split the data as `imgcls.train` does, and leave the loop to you. No run folder is made.

    Args:
      config: a shipped config's name, a config file, a `ConfigDict` or a dict.
      data: a SOURCE, in place of the config's `data.source`.
      overrides: values by dotted key, such as `{"train.epochs": 3}`.
      trust_code: whether to run the code that `init` or a frozen model carries.

    Returns:
      A `Trainer`, with `module`, `steps`, `initial_state`, `batches`, `step`, `evaluate` and `classifier`.

    Example:
      >>> trainer = imgcls.create_trainer("digits_cnn")
      >>> state = trainer.initial_state()
      >>> for batch in trainer.batches():
      ...     state, measurements = trainer.step(state, batch)
      >>> trainer.evaluate(state.served, "test")["top1"] > 0.97
      True
    """
    draft, source = located(draft_of(config, overrides), data)
    cluster.join()
    plan = make_plan(draft, source, None, trust_code)
    if not plan.job:
        raise UserError(f"{plan.config.model.name} is a baseline, and takes no gradient steps. Use imgcls.train.")

    from imgcls.fitting.trainer import Trainer

    return Trainer(plan, plan.job)
