"""What the training loop knows beyond the State. It is saved with it, so the two always agree."""

import dataclasses
import math
from typing import Any

import numpy as np

from imgcls.runtime.errors import DivergedError
from imgcls.training.job import Job


@dataclasses.dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    finished: bool = False
    unlogged_losses: list[float] = dataclasses.field(default_factory=list)
    unlogged_measurements: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # of the objective
    unreviewed: dict[str, float] | None = None  # this step's metrics, until it has been evaluated and logged
    best_step: int | None = None
    best_validation: dict[str, Any] | None = None
    evaluations_since_best: int = 0
    head: dict[str, Any] | None = None  # where a run with `init` took it from
    few_shot: dict[str, Any] | None = None  # the latest

    @property
    def served_step(self) -> int:
        return self.step if self.best_step is None else self.best_step

    @property
    def logged_step(self) -> int:
        return self.step - (self.unreviewed is not None)

    def record(self, loss: float, gradient_norm: float, learning_rate: float, **measurements: float) -> None:
        """Count a step. A measurement that is not finite is left out of its mean."""
        self.step += 1
        for name, value in {"loss": loss, "gradient norm": gradient_norm}.items():
            if not math.isfinite(value):
                raise DivergedError(
                    f"Training diverged: the {name} of step {self.step:,} is {value}. "
                    "Try a lower optim.learning_rate, a warm-up or optim.clip_norm, in a new workdir."
                )
        self.unreviewed = {"gradient_norm": gradient_norm, "learning_rate": learning_rate}
        self.unlogged_losses.append(loss)
        for name, value in measurements.items():
            if math.isfinite(value):
                self.unlogged_measurements.setdefault(name, []).append(value)

    def line_to_log(self, job: Job, scores: dict[str, float]) -> dict[str, float] | None:
        """Close the step, once it has been evaluated. If a line is due, it has the means since the line before."""
        metrics, self.unreviewed = self.unreviewed or {}, None
        self.finished |= self.step == job.steps
        if not (scores or self.finished or self.step % job.config.log.every_steps == 0):
            return None
        unlogged = {"loss": self.unlogged_losses, **self.unlogged_measurements}
        self.unlogged_losses, self.unlogged_measurements = [], {}
        means = {name: float(np.mean(values)) for name, values in unlogged.items()}
        return metrics | means | {"epoch": self.step * job.learner.batch_size / len(job.train)} | scores
