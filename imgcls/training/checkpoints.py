"""All use of Orbax. A folder keeps the two latest checkpoints, and the best on validation as of each."""

import dataclasses
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from imgcls.runtime import cloud, cluster
from imgcls.runtime.errors import LASTING_ERRORS, DivergedError, UserError
from imgcls.runtime.files import read_json, write_json
from imgcls.runtime.progress import say
from imgcls.training.progress import Progress
from imgcls.training.state import State

_RECORD = "progress/metadata"  # where Orbax keeps the JSON item of that name
_SYSTEM = re.compile("|".join(map(os.strerror, LASTING_ERRORS)))
_OURS = re.compile(r"(0|[1-9]\d*)(\.orbax-checkpoint-tmp.*)?")

# Orbax logs a failure with several tracebacks, and then raises it. The raised one is reported.
logging.getLogger("absl").addFilter(lambda record: "orbax" not in record.pathname or record.levelno < logging.ERROR)


def saved_steps(folder: Path) -> list[int]:
    """Of the saves that were completed, latest first."""
    whole = [path for path in _entries(folder) if path.name.isdecimal() and ocp.utils.is_checkpoint_finalized(path)]
    return sorted((int(path.name) for path in whole), reverse=True)


def read_latest[Result](folder: Path, read: Callable[[Progress], Result]) -> tuple[Progress, Result] | None:
    """What `read` gives for the latest checkpoint that every process finds undamaged. None if there is none at all."""
    steps, faults = cluster.gather(saved_steps(folder))[0], list[str]()
    for step in steps:
        try:
            record = _record(folder, step)
            progress = Progress(**{name: value for name, value in record.items() if name != "checksums"})
            found, fault = (progress, read(progress)), None
        except Exception as error:  # TensorStore's errors arrive as a bare Exception
            fault = f"The checkpoint {folder / str(step)} cannot be read: {_gist(error)}"
        if not (fault := next(filter(None, cluster.gather(fault)), None)):
            for each in faults:
                say(f"{each} Falling back to step {step:,}.")
            return found
        faults.append(fault)
    if faults:
        raise UserError(f"{faults[0]} Nor is there a good one before it. To start again, choose a new workdir.")
    return None


def read_arrays(folder: Path, step: int, shapes: dict[str, Any]) -> dict[str, Any]:
    """Some fields of a saved State, in the host's memory, whichever devices they were saved from."""
    on_host = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), shapes)
    alone = ocp.options.MultiprocessingOptions(primary_host=cluster.index, active_processes={cluster.index})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    arguments = ocp.args.PyTreeRestore(shapes, on_host, partial_restore=True)
    arrays = handler.restore(epath.Path(folder / str(step) / "state"), args=arguments)
    stored = _record(folder, step).get("checksums", {})  # format 1 has none
    if any(stored[name] != _checksum(tree) for name, tree in arrays.items() if name in stored):
        raise UserError("its numbers differ from those that were saved")
    return arrays


class Checkpoints:
    """Saves are asynchronous and atomic. Every process writes its part."""

    def __init__(self, folder: Path, resumed: Progress | None) -> None:
        self._folder, self._latest = folder, resumed and (resumed.step, resumed.best_step)
        self._kept: set[int | None] = set()
        options = ocp.options.AsyncOptions(post_finalization_callback=self._remove_old)
        self._saver = ocp.AsyncCheckpointer(ocp.CompositeCheckpointHandler(), async_options=options)
        if cluster.index == 0:
            self._remove_partial()
            self._set_aside([step for step in saved_steps(folder) if resumed and step > resumed.step])
        cluster.gather()

    def save(self, state: State, progress: Progress) -> None:
        self.wait()
        record, path = dataclasses.asdict(progress), self._folder / str(progress.step)
        if self._latest and self._latest[0] == progress.step:  # the arrays are there, from before a resume
            if cluster.index == 0:
                write_json(path / _RECORD, _record(self._folder, progress.step) | record)
        else:
            finite, checksums = jax.device_get(_examine(state.stored))
            if not finite:
                raise DivergedError(f"Training diverged: the weights of step {progress.step:,} are not finite.")
            record["checksums"] = jax.tree.map(int, checksums)
            self._kept = {progress.step, progress.best_step, *(self._latest or ())}
            items = {"state": ocp.args.PyTreeSave(state.stored), "progress": ocp.args.JsonSave(record)}
            with self._saving():
                self._saver.save(path, args=ocp.args.Composite(**items))
        self._latest = progress.step, progress.best_step

    def check(self) -> None:
        """Raise the error of a save that has failed in the background."""
        with self._saving():
            self._saver.check_for_errors()

    def wait(self) -> None:
        with self._saving():
            self._saver.wait_until_finished()

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if cluster.count > 1 and not _SYSTEM.search(f"{error} {error.__cause__}"):
                raise  # a lost peer or an outage: a launcher should try again
            with suppress(OSError):
                self._remove_partial()  # which may be what fills the disk
            raise UserError(
                f"Cannot save a checkpoint in {self._folder}: {_gist(error)} "
                "The ones before it are whole, and the same command again goes on from there."
            ) from error

    def _remove_partial(self) -> None:
        whole = set(map(str, saved_steps(self._folder)))
        for path in _entries(self._folder):
            if path.name not in whole:
                path.rmtree()

    def _set_aside(self, damaged: list[int]) -> None:
        """They are not removed, since a failure to read may pass."""
        for step in damaged:
            old, new = (epath.Path(self._folder / name) for name in (str(step), f"damaged-{step}"))
            new.rmtree(missing_ok=True)
            if cloud.is_remote(old):
                cloud.filesystem().mv(str(old), str(new), recursive=True)
            else:
                old.rename(new)

    def _remove_old(self) -> None:
        for path in _entries(self._folder):
            if path.name.isdecimal() and int(path.name) not in self._kept:
                path.rmtree()


def _entries(folder: Path) -> list[epath.Path]:
    return [path for path in epath.Path(folder).iterdir() if _OURS.fullmatch(path.name)] if folder.exists() else []


def _record(folder: Path, step: int) -> dict[str, Any]:
    return read_json(folder / str(step) / _RECORD)


def _checksum(tree: Any) -> Any:
    """The sum of all 32-bit words. It is the same however the arrays are divided, and on the host."""
    words = (leaf if leaf.dtype.itemsize == 4 else leaf.astype(np.float32) for leaf in jax.tree.leaves(tree))
    sums = [leaf.view(np.uint32).sum(dtype=np.uint32) for leaf in words]
    return (jnp if sums and isinstance(sums[0], jax.Array) else np).array(sums, np.uint32).sum(dtype=np.uint32)


@jax.jit
def _examine(fields: dict[str, Any]) -> tuple[jax.Array, dict[str, jax.Array]]:
    checked = [fields["variables"][name] for name in ("params", "batch_stats")]  # a user's mask may hold infinities
    finite = jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(checked)]).all()
    return finite, {name: _checksum(tree) for name, tree in fields.items()}


def _gist(error: BaseException) -> str:
    """The system's own words, or else the first line less TensorStore's attachments."""
    text = " ".join(str(each) for each in (error, error.__cause__) if each)
    system = _SYSTEM.search(text)
    return (system[0] if system else re.split(r" \[[a-z_ ]+=|\n", text)[0][:600].rstrip(".") or repr(error)) + "."
