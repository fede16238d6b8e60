"""When a checkpoint is due: at multiples of a step, or some minutes after the last. All processes agree."""

import math
import time

from imgcls.config.schema import Checkpoint
from imgcls.runtime import cluster


class SaveSchedule:
    """The first process's clock counts. Asking it makes the others wait, so it is read only a few times a save."""

    def __init__(self, options: Checkpoint, step: int) -> None:
        self._options = options
        self.restart(step)

    def restart(self, step: int) -> None:
        """Count from a save of this step."""
        self._saved_step, self._saved_at, self._next_look = step, time.monotonic(), step + 1

    def pauses(self, step: int) -> list[int]:
        """The steps after this one at which `is_due` must next be asked."""
        period, timed = self._options.every_steps, [self._next_look] if self._options.every_minutes else []
        return [step - step % period + period, *timed] if period else timed

    def is_due(self, step: int) -> bool:
        period, minutes = self._options.every_steps, self._options.every_minutes
        if period and step % period == 0:
            return True
        if not minutes or step < self._next_look:
            return False
        share, done = cluster.gather(time.monotonic() - self._saved_at)[0] / (60 * minutes), step - self._saved_step
        # At the pace so far; but no more steps than that pace rests on, since the first may be unlike the rest.
        self._next_look = step + (done if share < 0.5 else max(math.ceil(done * (1 / share - 1)), 1))
        return share >= 1
