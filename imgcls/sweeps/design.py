"""From a config and its variations to trials, each with its values and folder, all checked before any starts."""

import dataclasses
import functools
import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from imgcls.config import ConfigLike, Data, Draft, Overrides, draft_of, flatten
from imgcls.config.deferred import TABULAR
from imgcls.config.schema import AUTO, Sweep
from imgcls.config.tasks import METRICS
from imgcls.data.sources import Source
from imgcls.fitting.planning import Plan, located, make_plan, own_metric_names
from imgcls.fitting.running import start_devices
from imgcls.runs.former import values_as_begun
from imgcls.runs.origins import refuse_changed
from imgcls.runs.run_folder import Run, is_harmless, is_run, labelling, open_run, run_in
from imgcls.runs.sweep_folder import Entry, Record, Trial, entries, is_sweep, read_record
from imgcls.runtime import code
from imgcls.runtime.errors import UserError, listing, suggestion
from imgcls.runtime.progress import say
from imgcls.sweeps.variations import Variant, grid_of, variants

Grid = Mapping[str, Any] | Iterable[str] | None


@dataclasses.dataclass(frozen=True)
class Design:
    path: Path
    record: Record
    drafts: dict[str, tuple[Draft, Source]]  # of each run, by its folder
    trust_code: bool

    def plan(self, trial: Trial) -> Plan:
        return make_plan(
            *self.drafts[trial.folder], run_in(self.path / trial.folder), self.trust_code, self._former_runs
        )

    @functools.cached_property
    def _former_runs(self) -> list[Run] | None:
        if not self.record.plain_splits:
            return None
        return [open_run(self.path / folder) for folder in self.drafts if is_run(self.path / folder)]

    @functools.cached_property
    def trials(self) -> list[Trial]:
        """Those that share data come together, and a kNN's largest k first, since it finds the others' neighbours."""

        def place(trial: Trial) -> tuple[int, ...]:
            config = self.drafts[trial.folder][0].config
            return config.data.fold or 0, config.seed, -(config.model.k or 0)

        return sorted((trial for variant in self.record.variants for trial in variant.trials), key=place)


def make_design(
    config: ConfigLike, path: Path, data: Source | None, grid: Grid, overrides: Overrides, trust_code: bool
) -> Design:
    earlier = read_record(path) if is_sweep(path) else None
    former = earlier if earlier and earlier.plain_splits else None  # it began before 0.5.0
    fixed, base = flatten(overrides or {}), draft_of(config, overrides).config
    options, axes = _unfixed(base.sweep, grid_of(grid), {*fixed, *(["data.source"] if data is not None else [])})
    seeds = axes.pop("seed", None) or (options.seeds and range(base.seed, base.seed + options.seeds))
    folds = options.folds or base.data.folds
    listed = variants(options, axes, base.seed, len(seeds or [0]) * (folds or 1))
    repeats = [{"seed": seed} for seed in dict.fromkeys(seeds)] if seeds else [{}]
    if folds:
        fixed |= {"data.folds": folds}
    elif not base.data.validation and "data.validation" not in fixed:
        fixed |= {"data.validation": Data().validation}
        say(f"A sweep chooses on validation, so {Data().validation:.0%} of train is held out if the source has none.")
    if options.workers:
        say("sweep.workers has no effect. To run trials side by side, use launch/local.py with --parts.")
    start_devices(base)

    drafts: dict[str, tuple[Draft, Source]] = {}
    existing = {each.name[-12:]: each.name for kind in ("trials", "refits") for each in entries(path / kind)}
    begun = [each for variant in former.variants for each in variant.trials] if former else []
    former_runs = [(each.overrides, open_run(path / each.folder)) for each in begun if is_run(path / each.folder)]

    def trial(variant: Variant, repeat: Mapping[str, int | None], kind: str) -> Trial:
        changes = {**variant.overrides, **repeat}
        try:
            draft, source = located(draft_of(config, fixed | changes), None if "data.source" in changes else data)
        except UserError as error:
            raise UserError(f"{variant.name}: {error}") from error
        if former:
            draft = draft.with_values(_as_begun(draft, variant, changes, fixed, former, former_runs))
        digest = _identity(draft, variant)
        words = [variant.name, *(f"{key}={value}" for key, value in repeat.items() if value is not None)]
        folder = f"{kind}/" + existing.setdefault(digest, f"{_slug(words)}-{digest}")
        drafts[folder] = draft, source
        return Trial(overrides=changes, folder=folder)

    distinct: dict[str, Entry] = {}
    for variant in listed:
        parts = [{"data.fold": fold} for fold in range(folds)] if folds else [{}]
        trials = [trial(variant, seed | fold, "trials") for seed, fold in itertools.product(repeats, parts)]
        finals = [trial(variant, seed | {"data.fold": None}, "refits") for seed in repeats] if folds else trials
        entry = Entry(name=variant.name, overrides=variant.overrides, trials=trials, finals=finals)
        if (first := distinct.setdefault(trials[0].folder, entry)) is not entry:
            say(f"{variant.name!r} is the same config as {first.name!r}, and is left out.")
    record = Record(metric="", comparable=True, variants=list(distinct.values()), plain_splits=bool(former))
    design = Design(path, record, drafts, trust_code)
    return dataclasses.replace(design, record=_checked(design, options))


def _as_begun(
    draft: Draft,
    variant: Variant,
    changes: dict[str, Any],
    fixed: dict[str, Any],
    record: Record,
    runs: list[tuple[dict[str, Any], Run]],
) -> dict[str, Any]:
    """The former defaults of a trial in a sweep from before 0.5.0: those that give it the folder that it had.

    A new trial takes those of a run like it. `runs` come with their overrides.
    """

    def of(varied: dict[str, Any], run: Run, crop: Any) -> dict[str, Any]:
        kept = values_as_begun(draft.values | {"data.crop_ratio": crop}, run).items()
        return {key: value for key, value in kept if key in code.KEYS or key not in varied | fixed | changes}

    listed, crop = json.loads(json.dumps(changes)), draft.values["data.crop_ratio"]
    folders = [
        each.folder for entry in record.variants for each in entry.trials + entry.finals if each.overrides == listed
    ]
    options = [{}, *(of(*each, None if crop == AUTO else crop) for each in runs), {"data.crop_ratio": 1.0}]
    for kept in {str(each): each for each in options}.values():
        if any(folder.endswith(_identity(draft.with_values(kept), variant)) for folder in folders):
            return kept
    return next((of(varied, run, crop) for varied, run in runs if bool(run.config.init) == bool(draft.config.init)), {})


def _unfixed(options: Sweep, grid: dict[str, list[Any]], fixed: set[str]) -> tuple[Sweep, dict[str, list[Any]]]:
    """The options and the whole grid. What the command fixes, the config file no longer varies."""
    fixed |= {"seed"} if "sweep.seeds" in fixed else set()
    if twice := sorted(grid.keys() & fixed):
        raise UserError(f"{listing(twice)} is both set and in the grid. Give one of the two.")
    random = {key: rule for key, rule in flatten(options.random or {}).items() if key not in fixed}
    axes = {key: values for key, values in grid_of(options.grid).items() if key not in fixed}
    return options.model_copy(update={"random": random}), axes | grid


def _checked(design: Design, options: Sweep) -> Record:
    """Trials of one variant and fold differ only in their seed, so one of them is checked, and one refit."""
    metric, examples, weights = options.metric, set(), dict[str, str]()
    for variant in design.record.variants:
        by_fold = {each.overrides.get("data.fold"): each for each in reversed([*variant.trials, *variant.finals])}
        held_out = []
        for trial in by_fold.values():
            try:
                plan = design.plan(trial)
                if plan.origin:
                    refuse_changed(plan.origin, design.path, design.trust_code)
                if plan.origin and weights.setdefault(plan.origin.model, plan.origin.sha256) != plan.origin.sha256:
                    raise UserError(f"{plan.origin.model} has changed since this sweep began. Choose another workdir.")
                if trial in variant.trials:
                    _check_validation(plan)
                    metric = _known_metric(metric or plan.metric, plan)
                    held_out.append(labelling(plan.dataset, "validation"))
            except UserError as error:
                raise UserError(f"{variant.name}: {error}") from error
        examples.add(tuple(held_out))
    varied = {key for variant in design.record.variants for key in variant.overrides}
    has_models = any(key.startswith(("init", "train.frozen_models")) for key in varied)
    if len(examples) > 1 and has_models and not any(key.startswith(("data.", "task")) for key in varied):
        raise UserError(
            "The variants would be scored on different images, as each takes over the splits of its init or teacher. "
            "Give all the same, with --config.data.splits_from=RUN"
        )
    return design.record.model_copy(update={"metric": metric, "comparable": len(examples) == 1})


def _check_validation(plan: Plan) -> None:
    if not plan.spec.classes:
        raise UserError("Its objective trains no head, so a sweep has no score to choose by. Use `imgcls train`.")
    if "validation" not in plan.dataset.splits:
        remedy = "or start from an init that has not learnt these images" if plan.origin else "or give --folds"
        raise UserError(f"There is no validation split to choose on. Set data.validation, {remedy}.")


def _known_metric(metric: str, plan: Plan) -> str:
    single = ["top2", "top3", "top4", "top5", "ece"] if plan.spec.task != "multilabel" else []
    own = own_metric_names(plan) if plan.config.eval.function else []
    if metric not in (known := [*METRICS[plan.spec.task], "precision", "recall", *single, *own]):
        raise UserError(f"sweep.metric: a {plan.spec.task} task has no {metric!r}. {suggestion(metric, known)}")
    return metric


def _identity(draft: Draft, variant: Variant) -> str:
    """A hash of the resolved config. Defaults are left out, so later releases may add keys."""
    values, config = draft
    waiting = {
        key: str(value)
        for key, value in values.items()
        if value == AUTO or (key in TABULAR and isinstance(value, Mapping))
    }
    resolved = flatten(config.model_dump(exclude_defaults=True)) | {"data.crop_ratio": config.data.crop_ratio} | waiting
    if resolved["data.crop_ratio"] == 1:  # the default when the first sweeps were named
        del resolved["data.crop_ratio"]
    kept = {key: value for key, value in resolved.items() if not is_harmless(key)}
    kept |= {key: values[key] for key in variant.overrides if is_harmless(key)}
    return hashlib.sha256(json.dumps(kept, sort_keys=True).encode()).hexdigest()[:12]


def _slug(words: list[str]) -> str:
    """Safe in any file system and shell, with keys by their last name."""
    text = re.sub(r"\b[a-z_.]+\.(?=\w+=)", "", " ".join(words))
    return re.sub(r"[^\w.=-]+", "_", text, flags=re.ASCII).lstrip(".-")[:80]
