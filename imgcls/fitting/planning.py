"""From a config's values and a source to all that a run needs. Every mistake shows here, and nothing is written."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from imgcls.config import Config, Data, Preprocessing, architecture, flatten, settle
from imgcls.config.deferred import TABULAR
from imgcls.config.schema import AUTO
from imgcls.config.tasks import loss_and_metric
from imgcls.data.checks import settle_bit_depth
from imgcls.data.dataset import Dataset
from imgcls.data.lineage import Lineage, leaked
from imgcls.data.sources import Source, source_name
from imgcls.fitting.training_data import Past, training_data
from imgcls.inference.spec import Spec
from imgcls.models import is_baseline
from imgcls.runs.former import read_as_begun, values_as_begun
from imgcls.runs.lineage import inherited, keeps_head, lineage_of, recorded_lineage, traced
from imgcls.runs.opening import Model, model_name, trust
from imgcls.runs.origins import Origin, find_origin
from imgcls.runs.run_folder import Run, refuse_changes, run_in
from imgcls.runtime import code
from imgcls.runtime.checksums import DamagedError
from imgcls.runtime.errors import UserError, listing
from imgcls.runtime.progress import say
from imgcls.runtime.sharing import shared

if TYPE_CHECKING:
    from imgcls.evaluation.few_shot import Trials
    from imgcls.training.job import Job

FOR_NETWORKS = ("augment.", "head.", "train.", "optim.", "few_shot.", "data.balanced")


@dataclasses.dataclass(frozen=True)
class Plan:
    config: Config
    given: Dataset  # as the source has it
    dataset: Dataset  # with the splits that it lacks
    spec: Spec
    origin: Origin | None
    init: Model | None  # unless the run needs it no more
    lineage: Lineage  # its training images and those that it inherits. Only the latter count as in its features
    leaks: dict[str, np.ndarray]  # for each held-out split, which of its images flatter the score
    is_former: bool  # whether it began before 0.5.0
    job: "Job | None" = None  # None for a baseline
    few_shot: "Trials | None" = None
    seconds: float = 0.0

    @property
    def metric(self) -> str:
        return loss_and_metric(self.config, self.spec.task)[1]


def located(values: dict[str, Any], data: Source | None) -> tuple[dict[str, Any], Source]:
    """The values of one run, with its paths made absolute; and the source."""
    config = settle(values)
    source = config.data.source if data is None else data
    if source is None:
        raise UserError("This config names no data. Give --data SOURCE.")
    return values | flatten({"sweep": Config().sweep.model_dump()}) | {
        "data.source": source_name(source),
        "data.splits_from": config.data.splits_from and model_name(config.data.splits_from),
        "init": model_name(config.init) if config.init else None,
        "few_shot.source": config.few_shot.source and source_name(config.few_shot.source),
    }, source


def make_plan(
    values: dict[str, Any], source: Source, folder: Path, trust_code: bool, former_runs: Sequence[Run] | None = None
) -> Plan:
    """`former_runs` are those of a sweep from before 0.5.0, whose new runs are made as they were."""
    began, run = time.monotonic(), run_in(folder)
    origin, init = find_origin(values["init"], run, trust_code)
    pixels, shape = (origin.preprocessing, origin.architecture) if origin else (None, None)
    family, is_former = shape["family"] if shape else "*", former_runs is not None or bool(run and run.is_former)
    values = _resumed(values, run) if run else values
    config = settle(values, pixels, family)
    if (config.eval.min_precision or config.eval.min_recall) and not config.eval.calibrate:
        raise UserError("eval.min_precision and eval.min_recall set a threshold, which needs eval.calibrate.")
    if run:
        refuse_changes(run, config, unsettled=[key for key in TABULAR if isinstance(values[key], Mapping)])
    own_shape, options, past = architecture(config, shape), config.data, _past(config, run, init, trust_code)
    if former_runs is not None:
        options = options.model_copy(update={"near_copies": False})
        alike = next((each for each in former_runs if _splits_alike(each.config, config)), None)
        past = past._replace(run=run or alike, init=None)
    read = functools.partial(training_data, source, config, past._replace(is_former=is_former))
    given, dataset, learnt = read_as_begun(read, options, past.run)
    config = settle(values, pixels, family, len(dataset.splits["train"]))
    is_unchanged = init and config.train.steps == 0 and keeps_head(config, init.spec, dataset.classes)
    if pixels and values["data.crop_ratio"] == AUTO and (is_unchanged or is_former):
        config = settle(values | {"data.crop_ratio": pixels.crop_ratio}, pixels, family, len(dataset.splits["train"]))

    preprocessing = config.data.preprocessing(settle_bit_depth(dataset, config.data.bit_depth))
    loss, _ = loss_and_metric(config, dataset.task)
    spec = Spec(
        task=dataset.task, classes=dataset.classes, preprocessing=preprocessing, architecture=own_shape, loss=loss
    )
    if origin and not init and not set(spec.code) <= set(code.references(values.values())):
        trust(folder, spec, trust_code)
    lineage = Lineage.of_split(dataset.splits["train"]).joined(past.inherited(dataset))
    if run and not init:
        lineage = recorded_lineage(run) or lineage.joined(traced(run, spec, trust_code))
        with contextlib.suppress(DamagedError):
            learnt = run.copies()
    held_out = {name: split for name, split in dataset.splits.items() if name != "train"}
    leaks = {name: leaked(dataset, name, learnt) | lineage.has(split) for name, split in held_out.items()}
    plan = Plan(config, given, dataset, spec, origin, init, lineage, leaks, is_former)
    with code.blaming([*values.values(), *spec.code]):
        plan = _for_baseline(plan) if is_baseline(own_shape) else _for_network(plan)
        if config.eval.function:
            own_metric_names(plan)
    return dataclasses.replace(plan, seconds=time.monotonic() - began)


def own_metric_names(plan: Plan) -> list[str]:
    """From a try on training labels, which also shows a mistake in the evaluator before training rather than after."""
    from imgcls.evaluation.scoring import own_metrics

    targets = plan.dataset.splits["train"].sample(1000).labels.toarray()
    return list(own_metrics(plan.config.eval, np.float64(0.9) * targets + 0.1 / targets.shape[1], targets))


def _resumed(values: dict[str, Any], run: Run) -> dict[str, Any]:
    """With what the run has decided already."""
    for key, value in (kept := values_as_begun(values, run)).items():
        if key not in code.KEYS:
            say(f"{run.path} keeps the {key} that it began with, {value}.")
    crop = {"data.crop_ratio": run.config.data.crop_ratio} if values["data.crop_ratio"] == AUTO else {}
    return values | kept | crop


def _past(config: Config, run: Run | None, init: Model | None, trust_code: bool) -> Past:
    if not init:
        return Past(run)
    whole = shared("lineage", config.init, lambda: lineage_of(init, trust_code))
    if not whole.complete:
        say(f"{config.init} does not say all that it was trained on. If that is in this data, it flatters the scores.")
    return Past(run, init.run, whole, lambda dataset: inherited(config, init, dataset.classes, whole))


def _for_network(plan: Plan) -> Plan:
    from imgcls.training.job import make_job, refuse_too_large
    from imgcls.training.transfer import check_fit

    config, shape = plan.config, plan.origin.architecture if plan.origin else None
    job = make_job(config, plan.dataset, plan.spec.preprocessing, shape, is_former=plan.is_former)
    refuse_too_large(job)
    if plan.init:
        check_fit(job, plan.init.spec)
    is_scored = job.validation or config.data.folds or (job.steps == 0 and config.head.start == "probe")
    if (config.eval.min_precision or config.eval.min_recall) and not is_scored:
        raise UserError("eval.min_precision and eval.min_recall need a validation split. Set data.validation.")
    return dataclasses.replace(plan, spec=job.spec, job=job, few_shot=_few_shot_trials(plan))


def _for_baseline(plan: Plan) -> Plan:
    from imgcls import baselines

    changed = flatten(plan.config.model_dump(exclude_defaults=True))
    if unused := [key for key in changed if key.startswith(FOR_NETWORKS)]:
        say(f"{plan.config.model.name} takes no gradient steps, so it does not use {listing(unused)}.")
    baselines.check(plan.spec, plan.init.spec if plan.init else None)
    return plan


def _splits_alike(one: Config, other: Config) -> bool:
    first, second = (
        (each.task, each.data.model_dump(exclude=set(Preprocessing.model_fields))) for each in (one, other)
    )
    return first == second


def _few_shot_trials(plan: Plan) -> "Trials | None":
    """They ask about validation images, since a curve that is watched during training must not touch a test split."""
    config, dataset = plan.config, plan.dataset
    if config.few_shot.source is None:
        return None
    from imgcls.evaluation.few_shot import Trials

    learnt = dataset.splits["train"].identities()
    if config.few_shot.source != config.data.source:
        other = Config(data=Data(skip_unreadable=config.data.skip_unreadable))
        past = Past(lineage=plan.lineage, inherited=lambda _: plan.lineage)
        _, dataset, learnt = training_data(config.few_shot.source, other, past, other.data)
    return Trials(dataset, "validation" if "validation" in dataset.splits else None, config.few_shot, 0, learnt)
