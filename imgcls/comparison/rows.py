"""Finished runs, gathered into the rows of a comparison: runs that differ only in their seed or fold."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

from imgcls.config import flatten
from imgcls.evaluation.summaries import leaked_count, of_the_positive
from imgcls.runs import sweep_folder
from imgcls.runs.run_folder import OUTCOMES, SUMMARY, Run, is_run, open_run
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import PathLike, any_path

NO_DIFFERENCE = ("seed", "data.fold", "log.*", "checkpoint.*")
INITIAL_WEIGHTS = "weights of init"


@dataclasses.dataclass(frozen=True)
class Score:
    """Of one run on one split."""

    run: Run
    split: str
    metrics: dict[str, Any]
    outcomes: str | None  # runs before format 4 have none
    subset: np.ndarray | None = None  # the digests of its images, if they are not the whole split

    @functools.cached_property
    def _recorded(self) -> tuple[np.ndarray, str | None]:
        if self.subset is not None:
            return self.subset, None
        record = self.run.recorded(self.split)
        return np.array(record["digests"], np.uint64), record.get("labelling")

    @property
    def examples(self) -> tuple[bytes, str | None]:
        """Its images, whatever their order; and a digest of their labels, if the run has one."""
        return np.sort(self._recorded[0]).tobytes(), self._recorded[1]

    @property
    def right(self) -> np.ndarray | None:
        """Whether each example was labelled rightly, in an order that is the same for all runs."""
        order = np.argsort(self._recorded[0], kind="stable")
        return None if self.outcomes is None else np.array(list(self.outcomes), int)[order]


@dataclasses.dataclass
class Row:
    """One line of the table. It has no runs if none of them finished."""

    name: str
    overrides: dict[str, Any] = dataclasses.field(default_factory=dict)  # in its sweep
    runs: list[Run] = dataclasses.field(default_factory=list)
    summaries: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    scores: dict[str, list[Score]] = dataclasses.field(default_factory=lambda: {"validation": [], "test": []})
    problems: list[str] = dataclasses.field(default_factory=list)  # one for each run that did not finish
    sweep: Path | None = None
    metric: str | None = None  # that its sweep chooses by

    def add(self, run: Run) -> None:
        summary, outcomes = run.read(SUMMARY), run.read(OUTCOMES) if run.read_bytes(OUTCOMES) else {}
        self.runs.append(run)
        self.summaries.append(summary)
        for split, scores in self.scores.items():
            if summary[split]:
                scores.append(Score(run, split, of_the_positive(summary[split]), outcomes.get(split)))

    @property
    def all_scores(self) -> list[Score]:
        return self.scores["validation"] + self.scores["test"]

    @property
    def positive_class(self) -> str | None:
        return next((score.metrics.get("positive_class") for score in self.all_scores), None)

    def values(self, split: str, metric: str) -> list[Any]:
        """The metric of each run. It is empty if any run lacks it."""
        values = [score.metrics.get(metric) for score in self.scores[split]]
        return [] if None in values else values

    def leaked(self, split: str) -> float:
        """The share of the scored images that flatter the scores."""
        metrics = [score.metrics for score in self.scores[split]]
        return sum(map(leaked_count, metrics)) / sum(each["count"] for each in metrics)


def settings(run: Run) -> dict[str, Any]:
    values = flatten(run.config.model_dump(mode="json"))
    values[INITIAL_WEIGHTS] = run.started_from and run.started_from["sha256"][:8]
    for key in [key for key, value in values.items() if key.endswith("arguments") and value]:
        values |= {f"{key}.{name}": each for name, each in values.pop(key).items()}
    return {key: value for key, value in values.items() if not any(fnmatch(key, each) for each in NO_DIFFERENCE)}


def curves(run: Run) -> list[dict[str, float]]:
    lines = (run.path / "metrics.jsonl").read_bytes().splitlines() if (run.path / "metrics.jsonl").exists() else []
    found = []
    for line in lines:
        with contextlib.suppress(ValueError):  # a kill may leave half a line
            found.append(json.loads(line))
    return found


def gather(folders: Sequence[PathLike]) -> list[Row]:
    """From sweeps, runs, and folders of either."""
    found: list[Row] = []
    paths = list(dict.fromkeys(path for given in folders for path in _within(any_path(given))))
    names = [path.name for path in paths]
    for path in paths:
        name = path.name if names.count(path.name) == 1 else f"{path.parent.name}/{path.name}"
        if sweep_folder.is_sweep(path):
            found += _of_sweep(path, f"{name}: " if len(paths) > 1 else "")
        elif not (path / SUMMARY).exists():
            found.append(Row(name, problems=["it has not finished"]))
        else:
            run = open_run(path)
            if not (same := next((each for each in found if _repeats(run, each)), None)):
                found.append(same := Row(name))
            same.add(run)
    if not any(each.runs for each in found):
        raise UserError("There is no finished run to compare.")
    return found


def _within(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if is_run(path) or sweep_folder.is_sweep(path):
        return [path]
    children = sorted(path.iterdir()) if path.is_dir() else []
    if not (inside := [each for each in children if is_run(each) or sweep_folder.is_sweep(each)]):
        raise UserError(f"{path} is neither a run nor a sweep, and has none in it.")
    return inside


def _repeats(run: Run, row: Row) -> bool:
    if row.sweep or not row.runs or settings(run) != settings(row.runs[0]):
        return False
    same_fold = [each for each in row.runs if each.config.data.fold == run.config.data.fold]
    return all(each.fingerprint == run.fingerprint and each.config.seed != run.config.seed for each in same_fold)


def _of_sweep(path: Path, prefix: str) -> Iterator[Row]:
    record = sweep_folder.read_record(path)
    for variant in record.variants:
        row = Row(prefix + variant.name, variant.overrides, sweep=path, metric=record.metric)
        for trial in variant.trials:
            if (path / trial.folder / SUMMARY).exists():
                row.add(open_run(path / trial.folder))
            else:
                failure = sweep_folder.note_of(path, "failures", trial) or {}
                row.problems.append(failure.get("error", "it has not finished"))
        notes = [sweep_folder.note_of(path, "tests", final) for final in variant.finals]
        for final, note in zip(variant.finals, notes, strict=True):
            if note and all(notes) and is_run(path / final.folder):
                run = open_run(path / final.folder)
                row.scores["test"].append(Score(run, "test", of_the_positive(note["metrics"]), note["outcomes"]))
        yield row
