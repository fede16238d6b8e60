"""A run's curves: `metrics.jsonl` and TensorBoard events. The first process alone writes them."""

import contextlib
import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from imgcls.runtime import cloud, cluster, files

LINES = "metrics.jsonl"
SECONDS_BETWEEN_UPLOADS = 30


class Log:
    """In the local `folder`, and copied to the workdir if that is elsewhere: objects cannot be appended to."""

    def __init__(self, workdir: Path, folder: Path | None, step: int) -> None:
        self._workdir, self._folder, self._flushed = workdir, folder, time.monotonic()
        if folder is None:
            return
        lines = (workdir / LINES).read_bytes().splitlines(keepends=True) if (workdir / LINES).exists() else []
        files.write_bytes(folder / LINES, b"".join(line for line in lines if _is_up_to(line, step)))
        (folder / "tensorboard").mkdir(exist_ok=True)
        self._events = EventsWriter(str(folder / "tensorboard/events"), f".{os.getpid()}")
        self._events.write_event(Event(step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def write(self, step: int, values: dict[str, float]) -> None:
        if self._folder is None:
            return
        with files.naming(self._folder / LINES), (self._folder / LINES).open("a") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        for name, value in values.items():
            self._events.write_event(Event(wall_time=time.time(), step=step, summary=scalar(name, value)))
        self._events.flush()
        if time.monotonic() - self._flushed > SECONDS_BETWEEN_UPLOADS:
            self.flush()

    def flush(self) -> None:
        """Before a checkpoint, so that the lines up to it last as long as it does."""
        self._flushed = time.monotonic()
        if self._folder == self._workdir:
            with (self._workdir / LINES).open("a") as file:
                os.fsync(file.fileno())
        elif self._folder:
            for path in (self._folder / LINES, *(self._folder / "tensorboard").iterdir()):
                files.write_bytes(self._workdir / path.relative_to(self._folder).as_posix(), path.read_bytes())

    def close(self) -> None:
        if self._folder:
            self._events.close()


@contextlib.contextmanager
def open_log(workdir: Path, step: int) -> Iterator[Log]:
    """It starts after `step`, and forgets what a killed run had logged beyond that."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())) if cloud.is_remote(workdir) else workdir
        yield stack.enter_context(contextlib.closing(Log(workdir, None if cluster.index else folder, step)))


def _is_up_to(line: bytes, step: int) -> bool:
    try:
        return line.endswith(b"\n") and json.loads(line)["step"] <= step
    except ValueError:  # a machine that lost power may leave anything after its last flush
        return False
