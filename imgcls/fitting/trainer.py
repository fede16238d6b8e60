"""The pieces of `imgcls train`, for a loop of one's own."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from imgcls.evaluation.summaries import Metrics
from imgcls.fitting.planning import Plan
from imgcls.fitting.scores import score
from imgcls.inference.classifier import Classifier
from imgcls.inference.networks import from_network
from imgcls.models.layers import Network
from imgcls.objectives import Batch, Measurements
from imgcls.runtime import compiling, devices
from imgcls.runtime.errors import UserError, listing
from imgcls.training.batches import batches
from imgcls.training.job import Job
from imgcls.training.state import State
from imgcls.training.transfer import start_from, starting_state


@dataclasses.dataclass(frozen=True, repr=False)
class Trainer:
    """The network, batches, step and evaluation of a config. `imgcls.create_trainer` makes one, and has an example."""

    _plan: Plan
    _job: Job

    @property
    def module(self) -> Network:
        """The network, as `imgcls.create_model` gives it."""
        return self._job.learner.problem.network

    @property
    def steps(self) -> int:
        """The length of the run and of its learning-rate schedule."""
        return self._job.steps

    def initial_state(self) -> State:
        """The state before the first step.

        Returns:
          A `State` whose `variables` are drawn from the config's `seed`, or taken from its `init`.
        """
        init = self._plan.init
        return starting_state(self._job, start_from(self._job, init.spec, init.variables()) if init else None)

    def batches(self, start: int = 0) -> Iterator[Batch]:
        """The training batches, shuffled, augmented and normalised, and divided among the devices.

        Args:
          start: the step to begin at. A step always gets the same batch, so a loop can resume.

        Yields:
          For each step, float32 `images` `[batch, height, width, channels]`, and `targets` `[batch, classes]` if the
          data has labels. Targets are one-hot, or mixed by Mixup and CutMix.
        """
        job, seed = self._job, np.uint32(self._job.config.seed)
        stream = batches(job.train, job.config, job.spec.preprocessing, job.learner.batch_size, range(start, job.steps))
        for step, batch in enumerate(stream, start):
            yield self._augment(seed, np.int32(step), batch)

    def step(self, state: State, batch: Batch) -> tuple[State, Measurements]:
        """Make one update, with the config's objective and optimizer. It is compiled already, so do not `jit` it.

        Args:
          state: from `initial_state` or from the step before. It stays as it is.
          batch: one of `batches`, or your own in that form.

        Returns:
          The next state; and the `loss`, `gradient_norm`, `learning_rate` and the objective's own measurements.
        """
        return self._update(state, batch, self._constants)

    def evaluate(self, variables: Any, split: str = "validation") -> Metrics:
        """Score variables on every image of a held-out split.

        Args:
          variables: of the `module`, such as `state.served`.
          split: "validation", or "test" once all choices have been made.

        Returns:
          The metrics that `imgcls.eval` gives, such as `top1` and `loss`, without calibration.
        """
        self._job.spec.require_classes()
        if split not in self._plan.leaks:
            raise UserError(
                f"There is no held-out {split} split. This config has {listing(self._plan.dataset.splits)}."
            )
        return score(self._plan, self.classifier(variables), split)[0]

    def classifier(self, variables: Any) -> Classifier:
        """Put variables to use.

        Args:
          variables: of the `module`, such as `state.served`.

        Returns:
          An uncalibrated `Classifier`, which predicts and embeds files, PIL images and arrays.
        """
        return from_network(self._job.spec, variables, self._job.config.eval)

    @functools.cached_property
    def _augment(self) -> Any:
        return jax.jit(self._job.learner.augment)

    @functools.cached_property
    def _update(self) -> Any:
        learner = self._job.learner
        layouts = learner.state_layout(), devices.replicated()
        return compiling.jit(learner.update, learner.target.platform, out_shardings=layouts)

    @functools.cached_property
    def _constants(self) -> Any:
        return devices.place(self._job.constants, self._job.config.train.is_sharded)
