"""All use of Orbax. A folder keeps the two latest checkpoints and the best on validation."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from imgcls import devices
from imgcls.errors import UserError
from imgcls.training.step import State

KEEP_LATEST = 2


@dataclasses.dataclass
class Progress:
    """What the loop knows beyond the State. It is saved with it, so the two always agree."""

    step: int = 0
    seconds: float = 0.0
    finished: bool = False
    unlogged_losses: list[float] = dataclasses.field(default_factory=list)
    best_step: int | None = None
    best_validation: dict[str, Any] | None = None
    evaluations_since_best: int = 0
    head: dict[str, Any] | None = None  # where a run with `init` took it from
    few_shot: dict[str, Any] | None = None  # the latest

    @property
    def served_step(self) -> int:
        return self.step if self.best_step is None else self.best_step


class _Retention:
    best_step: int | None = None

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> Sequence[bool]:
        kept = {self.best_step, *sorted(checkpoint.step for checkpoint in checkpoints)[-KEEP_LATEST:]}
        return [checkpoint.step in kept for checkpoint in checkpoints]


class Checkpoints:
    """Saves are asynchronous and atomic. `close` waits for the last."""

    def __init__(self, folder: Path, writable: bool = False) -> None:
        self._folder, self._retention = folder, _Retention()
        options = ocp.CheckpointManagerOptions(
            preservation_policy=self._retention if writable else None,
            create=writable,
            cleanup_tmp_directories=writable,
            save_root_metadata=False,
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    def save(self, state: State, progress: Progress) -> None:
        self._manager.wait_until_finished()
        self._retention.best_step = progress.best_step
        items = ocp.args.Composite(
            state=ocp.args.PyTreeSave(state._asdict()), progress=ocp.args.JsonSave(dataclasses.asdict(progress))
        )
        self._manager.save(progress.step, args=items, force=True)

    def progress(self) -> Progress | None:
        """As of the latest checkpoint, if there is one."""
        step = self._manager.latest_step()
        return None if step is None else Progress(**self._restore(step, "progress", ocp.args.JsonRestore()))

    def state(self, step: int, shapes: State) -> State:
        """On today's devices, whichever it was saved from."""
        return State(**devices.replicate(self._arrays(step, shapes._asdict())))

    def variables(self, step: int, shapes: Any, averaged: bool) -> Any:
        """The weights alone, without reading the optimizer's state."""
        name = "average" if averaged else "variables"
        return self._arrays(step, {name: shapes})[name]

    def close(self) -> None:
        self._manager.close()

    def _arrays(self, step: int, shapes: Any) -> Any:
        on_host = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), shapes)
        return self._restore(step, "state", ocp.args.PyTreeRestore(shapes, on_host, partial_restore=True))

    def _restore(self, step: int, item: str, arguments: Any) -> Any:
        try:
            return self._manager.restore(step, args=ocp.args.Composite(**{item: arguments}))[item]
        except Exception as error:  # TensorStore's errors arrive as a bare Exception
            raise UserError(f"The checkpoint {self._folder / str(step)} cannot be read: {error}") from error
