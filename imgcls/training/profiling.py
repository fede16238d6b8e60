"""A trace of some steps, for Perfetto or XProf."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax

from imgcls import cluster, files
from imgcls.progress import say


@contextlib.contextmanager
def traced(workdir: Path) -> Iterator[None]:
    """Of the first process. It is written aside, since the workdir may be in a bucket."""
    if cluster.index:
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, create_perfetto_trace=True):
            yield
        for path in (path for path in Path(folder).rglob("*") if path.is_file()):
            target = workdir / "profile" / path.relative_to(folder).as_posix()
            target.parent.mkdir(parents=True, exist_ok=True)
            files.write_bytes(target, path.read_bytes())
    say(f"Saved a trace in {workdir / 'profile'}.")
