"""What the training loop knows beyond the State. It is saved with it, so the two always agree."""

import dataclasses
from typing import Any


@dataclasses.dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    finished: bool = False
    unlogged_losses: list[float] = dataclasses.field(default_factory=list)
    unreviewed: dict[str, float] | None = None  # this step's metrics, until it has been evaluated and logged
    best_step: int | None = None
    best_validation: dict[str, Any] | None = None
    evaluations_since_best: int = 0
    head: dict[str, Any] | None = None  # where a run with `init` took it from
    few_shot: dict[str, Any] | None = None  # the latest

    @property
    def served_step(self) -> int:
        return self.step if self.best_step is None else self.best_step
