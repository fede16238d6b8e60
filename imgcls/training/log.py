"""A run's curves: `metrics.jsonl` and TensorBoard events."""

import json
from pathlib import Path

from tensorboardX import SummaryWriter

from imgcls import files


class Log:
    """Starts after `step`, and forgets what a killed run had logged beyond it."""

    def __init__(self, workdir: Path, step: int) -> None:
        path = workdir / "metrics.jsonl"
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        with files.replacing(path) as partial:
            partial.write_text(
                "".join(line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= step)
            )
        self._lines = path.open("a", buffering=1)
        self._events = SummaryWriter(str(workdir / "tensorboard"), purge_step=step + 1, flush_secs=10)

    def write(self, step: int, values: dict[str, float]) -> None:
        self._lines.write(json.dumps({"step": step, **values}) + "\n")
        for name, value in values.items():
            self._events.add_scalar(name, value, step)

    def close(self) -> None:
        self._lines.close()
        self._events.close()
