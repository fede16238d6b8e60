"""A sweep's folder. `sweep.json` lists its runs, and all else, even the winner, follows from the files that are there.

It has runs in `trials/` and `refits/`, and by the name of a run its error in `failures/` and its score in `tests/`.
"""

import statistics
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from imgcls.evaluation.summaries import of_the_positive
from imgcls.runs.run_folder import SUMMARY, is_run, read_checked
from imgcls.runtime import checksums
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import read_json, write_json
from imgcls.runtime.progress import say

FORMAT = 2
HEADER = "sweep.json"
_REMEDY = "The sweep's command writes it anew, once it is deleted."


class Trial(BaseModel, frozen=True):
    overrides: dict[str, Any]
    folder: str  # within the sweep's


class Entry(BaseModel, frozen=True):
    """A variant, with its trials and the runs that would be tested: those same ones, or with folds its refits."""

    name: str
    overrides: dict[str, Any]
    trials: list[Trial]
    finals: list[Trial]

    def folds_of(self, refit: Trial) -> list[Trial]:
        return [trial for trial in self.trials if trial.overrides.get("seed") == refit.overrides.get("seed")]


class Record(BaseModel, frozen=True):
    metric: str
    comparable: bool  # whether all variants are scored on the same examples
    variants: list[Entry]
    plain_splits: bool = True  # whether it began before 0.5.0, so that its later trials must be split as its first were


def is_sweep(path: Path) -> bool:
    try:
        stored = read_json(path / HEADER) if (path / HEADER).is_file() else None
    except UserError as error:
        raise UserError(f"{error}. If {path} is a sweep: {_REMEDY}") from error
    return isinstance(stored, dict) and {"imgcls", "format"} <= stored.keys()


def has_lost_its_record(path: Path) -> bool:
    """Whether the folder holds the runs of a sweep, and nothing that is a user's."""
    runs = [each for kind in ("trials", "refits") for each in entries(path / kind)]
    is_ours = {each.name for each in entries(path)} <= {"trials", "refits", "failures", "tests"}
    return is_ours and bool(runs) and all(is_run(each) or (each.is_dir() and not entries(each)) for each in runs)


def entries(folder: Path) -> list[Path]:
    """Those that are not hidden, if it is a folder."""
    return [each for each in folder.iterdir() if not each.name.startswith(".")] if folder.is_dir() else []


def write_record(path: Path, record: Record) -> None:
    path.mkdir(parents=True, exist_ok=True)
    header = {"format": FORMAT, "imgcls": version("imgcls")}
    write_json(path / HEADER, checksums.sealed(header | record.model_dump(mode="json")))


def read_record(path: Path) -> Record:
    stored = read_json(path / HEADER)
    if stored["format"] > FORMAT:
        raise UserError(f"{path} was written by imgcls {stored['imgcls']}, in a newer format. Upgrade.")
    try:
        return Record.model_validate(checksums.unsealed(stored, path / HEADER, _REMEDY))
    except ValidationError as error:
        raise UserError(f"{path / HEADER} is damaged. {_REMEDY}") from error


def note_path(path: Path, kind: str, trial: Trial) -> Path:
    return path / kind / f"{trial.folder.rpartition('/')[2]}.json"


def note_of(path: Path, kind: str, trial: Trial) -> dict[str, Any] | None:
    """None also if it is damaged, since the sweep's command then makes it again."""
    return _whole_note(note) if (note := note_path(path, kind, trial)).exists() else None


def _whole_note(path: Path) -> dict[str, Any] | None:
    try:
        return checksums.unsealed(read_json(path), path, "")
    except UserError:
        say(f"{path} is damaged or has been changed, so it does not count. The sweep's command makes it anew.")
        return None


def write_note(path: Path, kind: str, trial: Trial, note: dict[str, Any]) -> None:
    (path / kind).mkdir(exist_ok=True)
    write_json(note_path(path, kind, trial), checksums.sealed(note))


def validation_of(path: Path, trial: Trial) -> dict[str, Any] | None:
    run = path / trial.folder
    return read_checked(run, SUMMARY)["validation"] if (run / SUMMARY).exists() else None


def has_ended(path: Path, record: Record) -> bool:
    """Whether every trial has finished or failed."""
    trials = (trial for variant in record.variants for trial in variant.trials)
    return all((path / each.folder / SUMMARY).exists() or note_path(path, "failures", each).exists() for each in trials)


def tested_as_winners(path: Path) -> set[str]:
    """The names of the variants that were tested for being the best so far, also of those that are gone."""
    notes = [_whole_note(each) for each in entries(path / "tests") if each.suffix == ".json"]
    return {note["variant"] for note in notes if note and note["as_winner"]}


def direction(metric: str) -> int:
    """1 if more is better, else -1."""
    return -1 if metric == "ece" or metric.endswith(("loss", "error")) else 1


def winner(path: Path, record: Record) -> Entry | None:
    """Of the variants whose trials all finished, the best by its mean on validation, less any leaks.

    A tie goes to the lower loss.
    """
    merits, variants = {}, record.variants if record.comparable else ()
    stored = [[validation_of(path, trial) or {} for trial in variant.trials] for variant in variants]
    if any("positive_class" in each for scores in stored for each in scores):  # some may be from before 0.5.0
        stored = [list(map(of_the_positive, scores)) for scores in stored]
    honest = [[each.get("without_copies") or each for each in scores] for scores in stored]
    has_any = any(all(each.get(record.metric) is not None for each in scores) for scores in honest)
    for number, scores in enumerate(honest if has_any else stored):
        if all(each.get(record.metric) is not None for each in scores):
            means = (
                direction(name) * statistics.fmean(each[name] for each in scores) for name in (record.metric, "loss")
            )
            merits[number] = [round(mean, 12) for mean in means]
    return record.variants[max(merits, key=merits.__getitem__)] if merits else None


def served_run(path: Path) -> Path:
    """What a sweep stands for as a MODEL."""
    record = read_record(path)
    best = winner(path, record) if has_ended(path, record) else None
    if best and (failure := note_of(path, "failures", best.finals[0])):
        raise UserError(f"The refit of the winner of {path} failed: {failure['error']}")
    if not best or not (path / best.finals[0].folder / SUMMARY).exists():
        raise UserError(f"The sweep {path} has no winner yet. Run its command again, or name a run in its trials/.")
    return path / best.finals[0].folder
