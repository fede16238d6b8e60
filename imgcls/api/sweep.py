"""The verb `sweep`: run the trials, choose on validation, and only then test."""

import contextlib
import functools
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from imgcls.config import ConfigLike, Overrides, flatten
from imgcls.data.sources import Source
from imgcls.evaluation.summaries import pooled
from imgcls.runs import locks, sweep_folder
from imgcls.runs.opening import model_of
from imgcls.runs.run_folder import open_run, refuse_unusable
from imgcls.runs.sweep_folder import Entry, Trial
from imgcls.runtime import cluster, compilation_cache, stopping
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import PathLike, any_path
from imgcls.runtime.progress import say
from imgcls.runtime.sharing import sharing
from imgcls.sweeps.design import Design, Grid, make_design
from imgcls.sweeps.trials import attempt, run_part

if TYPE_CHECKING:
    from imgcls.fitting.calibrating import HeldOut

CALIBRATION_EXAMPLES = 5000  # from the folds, for a refit


def sweep(
    config: ConfigLike,
    workdir: PathLike,
    data: Source | None = None,
    grid: Grid = None,
    seeds: int | None = None,
    folds: int | None = None,
    overrides: Overrides = None,
    test_all: bool = False,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Train the variants of a config, choose the best on validation, and test it. The same call again resumes.

    Args:
      config: a shipped config's name, a config file, a `ConfigDict` or a dict. Its `sweep.*` keys add variants.
      workdir: the sweep's folder, which then serves the winner as a MODEL.
      data: a SOURCE, in place of the config's `data.source`.
      grid: lists of values by dotted key. Every combination is a variant.
      seeds: how many seeds each variant runs with.
      folds: how many folds to cross-validate on, in place of one validation split.
      overrides: values by dotted key, for all variants.
      test_all: whether to test every variant, once the winner has been chosen.
      trust_code: whether to run the code that `init` carries.

    Returns:
      The `metric`, the `trials` with their validation scores, and the `best` variant with its test score.

    Example:
      >>> result = imgcls.sweep("digits_linear", "runs/rates", grid={"optim.learning_rate": [0.1, 1.0]}, seeds=3)
      >>> result["best"]["overrides"], result["best"]["test"]["top1"]
    """
    path, (part, parts) = any_path(workdir), _part()
    repeats = {key: value for key, value in {"sweep.seeds": seeds, "sweep.folds": folds}.items() if value is not None}
    refuse_unusable(path, is_ours=sweep_folder.is_sweep(path) or sweep_folder.has_lost_its_record(path))
    with stopping.watching(), compilation_cache.allowed(), sharing():
        design = make_design(config, path, data, grid, flatten(overrides or {}) | repeats, trust_code)
        with locks.hold(path) if parts == 1 else contextlib.nullcontext():
            sweep_folder.write_record(path, design.record)
            if not run_part(design, part, parts):
                say("Trials of other processes are left. The last to end, or this command again, chooses the winner.")
                return _result(design, None)
            while True:
                with contextlib.suppress(locks.TakenError), locks.hold(path / "tests"):
                    return _result(design, _conclude(design, test_all))
                time.sleep(1)  # another part is testing


def _part() -> tuple[int, int]:
    if cluster.runtime_options() is not None:
        raise UserError("Each trial of a sweep runs in one process. Give the launcher --parts, to run several at once.")
    part, parts = os.environ.get("IMGCLS_PART", "0"), os.environ.get("IMGCLS_PARTS", "1")
    if not (part.isdecimal() and parts.isdecimal() and int(part) < int(parts)):
        raise UserError("IMGCLS_PART counts from 0 to below IMGCLS_PARTS.")
    return int(part), int(parts)


def _conclude(design: Design, test_all: bool) -> Entry | None:
    path, record = design.path, design.record
    whole = [each for each in record.variants if all(sweep_folder.validation_of(path, trial) for trial in each.trials)]
    if not whole:
        failures = (sweep_folder.note_of(path, "failures", trial) for each in record.variants for trial in each.trials)
        raise UserError(
            f"No variant finished all of its trials. The first failure: {next(filter(None, failures))['error']}"
        )
    best = sweep_folder.winner(path, record)
    for variant in whole if test_all else [best] if best else []:
        for final in variant.finals:
            from_folds = None if final in variant.trials else functools.partial(_out_of_fold, design, variant, final)
            is_there = attempt(
                design, final, "Refit on all folds" if from_folds else "Refit", from_folds, is_final=True
            )
            if is_there and not sweep_folder.note_of(path, "tests", final):
                _test(design, variant, final, as_winner=variant is best)
    return best


def _test(design: Design, variant: Entry, final: Trial, as_winner: bool) -> None:
    from imgcls.fitting.scores import score

    plan, path = design.plan(final), design.path / final.folder
    if "test" in plan.dataset.splits:
        say(f"Testing {final.folder}")
        metrics, outcomes = score(plan, model_of(open_run(path)).classifier(), "test")
        note = {"variant": variant.name, "as_winner": as_winner, "metrics": metrics, "outcomes": outcomes}
        sweep_folder.write_note(design.path, "tests", final, note)


def _out_of_fold(design: Design, variant: Entry, final: Trial) -> list[HeldOut]:
    from imgcls.evaluation.calibration import sample_size
    from imgcls.evaluation.scoring import scores_of
    from imgcls.fitting.calibrating import HeldOut

    trials, found = variant.folds_of(final), []
    for trial in trials:
        dataset = design.plan(trial).dataset
        count = min(CALIBRATION_EXAMPLES, sample_size(len(dataset.classes)))
        sample = dataset.splits["validation"].sample(-(-count // len(trials)))
        classifier = model_of(open_run(design.path / trial.folder)).classifier()
        found.append(HeldOut(np.concatenate(list(scores_of(classifier, sample))), sample.labels.toarray()))
    return found


def _result(design: Design, best: Entry | None) -> dict[str, Any]:
    path, record = design.path, design.record
    trials = [
        {
            "variant": variant.name,
            "overrides": trial.model_dump(mode="json")["overrides"],
            "path": str(path / trial.folder),
            "validation": sweep_folder.validation_of(path, trial),
            "error": (sweep_folder.note_of(path, "failures", trial) or {}).get("error"),
        }
        for variant in record.variants
        for trial in variant.trials
    ]
    return {"metric": record.metric, "trials": trials, "best": best and _about_winner(path, best)}


def _about_winner(path: Path, best: Entry) -> dict[str, Any]:
    tests = [note["metrics"] for final in best.finals if (note := sweep_folder.note_of(path, "tests", final))]
    errors = [note["error"] for final in best.finals if (note := sweep_folder.note_of(path, "failures", final))]
    return {
        "variant": best.name,
        "overrides": best.model_dump(mode="json")["overrides"],
        "path": str(path / best.finals[0].folder),
        "validation": pooled([sweep_folder.validation_of(path, trial) or {} for trial in best.trials]),
        "test": pooled(tests) if tests and not errors else None,
        "error": errors[0] if errors else None,
    }
