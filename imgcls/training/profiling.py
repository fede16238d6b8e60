"""A trace of some steps, for Perfetto or XProf."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax

from imgcls.runtime import cluster, files
from imgcls.runtime.progress import say

STEPS_BEFORE = 3  # which are slower than the rest


class Tracer(contextlib.ExitStack):
    """It traces `count` of the `steps` in the first process, if it is told when they reach each of its `pauses`."""

    def __init__(self, workdir: Path, steps: range, count: int | None) -> None:
        super().__init__()
        first = min(steps.start + STEPS_BEFORE, steps[-1])
        self._workdir, self.pauses = workdir, [first, first + count] if count else []

    def reach(self, step: int) -> None:
        if step in self.pauses[:1] and cluster.index == 0:
            self.enter_context(_traced(self._workdir))
        if step in self.pauses[1:]:
            self.close()


@contextlib.contextmanager
def _traced(workdir: Path) -> Iterator[None]:
    """It is written aside, since the workdir may be in a bucket."""
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, create_perfetto_trace=True):
            yield
        for path in (path for path in Path(folder).rglob("*") if path.is_file()):
            target = workdir / "profile" / path.relative_to(folder).as_posix()
            target.parent.mkdir(parents=True, exist_ok=True)
            files.write_bytes(target, path.read_bytes())
    say(f"Saved a trace in {workdir / 'profile'}.")
