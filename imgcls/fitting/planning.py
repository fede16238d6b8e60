"""From a config's values and a source to all that a run needs. Every mistake shows here, and nothing is written."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from imgcls.config import Config, Data, Draft, Preprocessing, architecture, flatten
from imgcls.config.deferred import TABULAR
from imgcls.config.schema import AUTO
from imgcls.config.tasks import loss_and_metric
from imgcls.config.validation import changed
from imgcls.data.checks import settle_bit_depth
from imgcls.data.dataset import Dataset
from imgcls.data.lineage import NOTHING, Lineage, leaked
from imgcls.data.sources import Source, source_name
from imgcls.fitting.frozen_models import aligned, digests_of, open_frozen
from imgcls.fitting.training_data import Past, training_data
from imgcls.inference.spec import Spec
from imgcls.models import is_baseline
from imgcls.models.family import Architecture
from imgcls.runs.former import read_as_begun, values_as_begun
from imgcls.runs.lineage import inherited, keeps_head, lineage_of, recorded_lineage, traced
from imgcls.runs.opening import Model, model_name, trust
from imgcls.runs.origins import Origin, find_origin
from imgcls.runs.run_folder import Run, refuse_changes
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
    frozen_digests: dict[str, str]  # of the weights of its frozen models
    lineage: Lineage  # its training images and those that it inherits. Only the latter count as in its features
    leaks: dict[str, np.ndarray]  # for each held-out split, which of its images flatter the score
    is_former: bool  # whether it began before 0.5.0
    job: Job | None = None  # None for a baseline
    few_shot: Trials | None = None
    seconds: float = 0.0

    @property
    def metric(self) -> str:
        return loss_and_metric(self.config, self.spec.task)[1]


def located(draft: Draft, data: Source | None) -> tuple[Draft, Source]:
    """The config of one run, with its paths made absolute; and the source."""
    config = draft.config
    source = config.data.source if data is None else data
    if source is None:
        raise UserError("This config names no data. Give --data SOURCE.")
    paths = {
        "data.source": source_name(source),
        "data.splits_from": config.data.splits_from and model_name(config.data.splits_from),
        "init": model_name(config.init) if config.init else None,
        "train.frozen_models": {name: model_name(at) for name, at in (config.train.frozen_models or {}).items()}
        or None,
        "few_shot.source": config.few_shot.source and source_name(config.few_shot.source),
    }
    return draft.with_values(flatten({"sweep": Config().sweep.model_dump()}) | paths), source


def make_plan(
    draft: Draft, source: Source, run: Run | None, trust_code: bool, former_runs: Sequence[Run] | None = None
) -> Plan:
    """`run` is the one to resume. `former_runs` are of a sweep from before 0.5.0, whose new runs are made alike."""
    began, is_former = time.monotonic(), former_runs is not None or bool(run and run.is_former)
    origin, init = find_origin(draft.config.init, run, trust_code)
    draft = _resumed(draft, run) if run else draft
    config, shape = completed(draft, origin)
    if (config.eval.min_precision or config.eval.min_recall) and not config.eval.calibrate:
        raise UserError("eval.min_precision and eval.min_recall set a threshold, which needs eval.calibrate.")
    if run:
        refuse_changes(run, config, unsettled=[key for key in TABULAR if isinstance(draft.values[key], Mapping)])
    frozen = open_frozen(config, trust_code)
    digests = digests_of(frozen, run) if frozen else {}

    options, past = config.data, _past(config, run, init, frozen, trust_code)
    if former_runs is not None:
        options = options.model_copy(update={"near_copies": False})
        alike = next((each for each in former_runs if _splits_alike(each.config, config)), None)
        past = past._replace(run=run or alike, init=None)
    read = functools.partial(training_data, source, config, past._replace(is_former=is_former))
    given, dataset, learnt = read_as_begun(read, options, past.run)
    config, shape = completed(draft, origin, len(dataset.splits["train"]))
    is_unchanged = init and config.train.steps == 0 and keeps_head(config, init.spec, dataset.classes)
    if origin and draft.values["data.crop_ratio"] == AUTO and (is_unchanged or is_former):
        config = changed(config, {"data.crop_ratio": origin.preprocessing.crop_ratio})

    spec = Spec.of(config, dataset, shape, settle_bit_depth(dataset, config.data.bit_depth))
    if run and origin and not init and not set(spec.code) <= set(code.references(draft.values.values())):
        trust(run.path, spec, trust_code)
    lineage = Lineage.of_split(dataset.splits["train"]).joined(past.inherited(dataset))
    if run and not init:
        lineage = recorded_lineage(run) or lineage.joined(traced(run, spec, trust_code))
        with contextlib.suppress(DamagedError):
            learnt = run.copies()
    held_out = {name: split for name, split in dataset.splits.items() if name != "train"}
    leaks = {name: leaked(dataset, name, learnt) | lineage.has(split) for name, split in held_out.items()}
    plan = Plan(config, given, dataset, spec, origin, init, digests, lineage, leaks, is_former)
    with code.blaming([*draft.values.values(), *spec.code]):
        plan = _for_baseline(plan) if is_baseline(shape) else _for_network(plan, frozen)
        if config.eval.function and plan.spec.classes:
            own_metric_names(plan)
    return dataclasses.replace(plan, seconds=time.monotonic() - began)


def completed(draft: Draft, origin: Origin | None, examples: int = 0) -> tuple[Config, Architecture]:
    """The config with what it takes from its `init` and from the number of training examples; and its architecture."""
    pixels, shape = (origin.preprocessing, origin.architecture) if origin else (None, None)
    config = draft.completed(pixels, shape["family"] if shape else "*", examples)
    return config, architecture(config, shape)


def own_metric_names(plan: Plan) -> list[str]:
    """From a try on training labels, which also shows a mistake in the evaluator before training rather than after."""
    from imgcls.evaluation.scoring import own_metrics

    targets = plan.dataset.splits["train"].sample(1000).labels.toarray()
    return list(own_metrics(plan.config.eval, np.float64(0.9) * targets + 0.1 / targets.shape[1], targets))


def _resumed(draft: Draft, run: Run) -> Draft:
    """With what the run has decided already."""
    for key, value in (kept := values_as_begun(draft.values, run)).items():
        if key not in code.KEYS:
            say(f"{run.path} keeps the {key} that it began with, {value}.")
    crop = {"data.crop_ratio": run.config.data.crop_ratio} if draft.values["data.crop_ratio"] == AUTO else {}
    return draft.with_values(kept | crop)


def _past(config: Config, run: Run | None, init: Model | None, frozen: dict[str, Model], trust_code: bool) -> Past:
    """A frozen model passes on all that it has learnt, as a teacher would."""

    def lineage(name: str, model: Model) -> Lineage:
        whole = shared("lineage", name, lambda: lineage_of(model, trust_code))
        if not whole.complete:
            say(f"{name} does not say all that it was trained on. If that is in this data, it flatters the scores.")
        return whole

    taught = NOTHING
    for name, place in (config.train.frozen_models or {}).items():
        taught = taught.joined(lineage(place, frozen[name]))
    taught = taught.with_features_of(taught.digests)
    followed = next((model.run for model in [init, *frozen.values()] if model and model.run), None)
    if not init:
        return Past(run, followed, taught, lambda _: taught)
    own = lineage(str(config.init), init)
    if not frozen:
        return Past(run, followed, own, lambda dataset: inherited(config, init, dataset.classes, own))
    return Past(
        run, followed, own.joined(taught), lambda each: inherited(config, init, each.classes, own).joined(taught)
    )


def _for_network(plan: Plan, frozen: dict[str, Model]) -> Plan:
    from imgcls.training.job import make_job, refuse_too_large
    from imgcls.training.transfer import check_fit

    config, others = plan.config, {name: aligned(name, model, plan.dataset) for name, model in frozen.items()}
    job = make_job(config, plan.dataset, plan.spec, others, is_former=plan.is_former)
    refuse_too_large(job)
    if plan.init:
        check_fit(job, plan.init.spec)
    is_scored = job.validation or config.data.folds or (job.steps == 0 and config.head.start == "probe")
    if (config.eval.min_precision or config.eval.min_recall) and not is_scored:
        raise UserError("eval.min_precision and eval.min_recall need a validation split. Set data.validation.")
    return dataclasses.replace(plan, spec=job.spec, job=job, few_shot=_few_shot_trials(plan))


def _for_baseline(plan: Plan) -> Plan:
    from imgcls import baselines

    given = flatten(plan.config.model_dump(exclude_defaults=True))
    if unused := [key for key in given if key.startswith(FOR_NETWORKS)]:
        say(f"{plan.config.model.name} takes no gradient steps, so it does not use {listing(unused)}.")
    baselines.check(plan.spec, plan.init.spec if plan.init else None)
    return plan


def _splits_alike(one: Config, other: Config) -> bool:
    first, second = (
        (each.task, each.data.model_dump(exclude=set(Preprocessing.model_fields))) for each in (one, other)
    )
    return first == second


def _few_shot_trials(plan: Plan) -> Trials | None:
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
    if not dataset.classes:
        raise UserError("few_shot.source needs labels, and this folder has none.")
    return Trials(dataset, "validation" if "validation" in dataset.splits else None, config.few_shot, 0, learnt)
