"""Save a run when a checkpoint is due, and when a signal stops it."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from imgcls.config.schema import Checkpoint
from imgcls.runtime import cluster, stopping
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say
from imgcls.training.checkpoints import Checkpoints
from imgcls.training.log import Log
from imgcls.training.progress import Progress
from imgcls.training.save_schedule import SaveSchedule
from imgcls.training.state import State


class Saver:
    """As a context, it waits at the end for the save that is under way."""

    def __init__(self, options: Checkpoint, workdir: Path, progress: Progress, log: Log, is_resumed: bool) -> None:
        self._progress, self._log, self._began = progress, log, time.monotonic() - progress.seconds
        self._checkpoints = Checkpoints(workdir / "checkpoints", progress if is_resumed else None)
        self._schedule = SaveSchedule(options, progress.step)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self._checkpoints.wait()
        elif issubclass(kind, Exception) and cluster.count == 1:  # of several, a save needs the one that failed
            with contextlib.suppress(UserError):
                self._checkpoints.wait()

    def pauses(self) -> list[int]:
        return self._schedule.pauses(self._progress.step)

    def is_due(self) -> bool:
        return self._schedule.is_due(self._progress.step)

    def save(self, state: State) -> None:
        self._progress.seconds = time.monotonic() - self._began
        self._log.flush()
        self._checkpoints.save(state, self._progress)
        self._schedule.restart(self._progress.step)

    def stop_if_due(self) -> None:
        """After a signal, or after a save that has failed in the background."""
        stopping.stop_if_due()
        self._checkpoints.check()

    @contextlib.contextmanager
    def saving_on_a_stop(self, latest: Callable[[], State]) -> Iterator[None]:
        """Within it, a signal waits for `stop_if_due` or for an evaluation's next batch, and then saves the state."""
        with stopping.unsaved_work():
            try:
                yield
            except stopping.Stopped:
                self.save(latest())
                self._checkpoints.wait()
                say(f"Stopped, and saved step {self._progress.step:,}. The same command again goes on.")
                raise
            self._checkpoints.wait()
