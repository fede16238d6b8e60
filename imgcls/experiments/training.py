"""The verb `train`: from a config and a source to a run folder."""

import functools
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imgcls import cluster, stopping
from imgcls.config import Config, ConfigLike, Data, Overrides, architecture, settle, values_of
from imgcls.config.deferred import TABULAR
from imgcls.data.checks import check, settle_bit_depth
from imgcls.data.dataset import Dataset
from imgcls.data.sources import Source, open_source, source_name
from imgcls.data.splitting import groups_across_splits, make_splits
from imgcls.errors import UserError, listing
from imgcls.experiments.examples import provenance
from imgcls.experiments.opening import model_name, open_model
from imgcls.experiments.origins import find_origin
from imgcls.experiments.run_folder import claim, refuse_changes, run_in
from imgcls.experiments.trainable import ordered_classes, refuse_unsound_splits
from imgcls.files import PathLike, any_path, read_json, write_json
from imgcls.progress import say

if TYPE_CHECKING:
    from imgcls.evaluation.few_shot import Trials
    from imgcls.training.job import Job
    from imgcls.training.progress import Progress


def train(
    config: ConfigLike, workdir: PathLike, data: Source | None = None, overrides: Overrides = None
) -> dict[str, Any]:
    """Train in `workdir`, or resume there, and return the run's summary.

    `data` replaces the config's `data.source`. `overrides` maps dotted keys to values.
    """
    with stopping.watching():
        values, source = _located(values_of(config, overrides), data)
        cluster.join()
        if (count := settle(values).train.cpu_devices) > 1 and cluster.count == 1:
            from imgcls import devices

            devices.divide_cpu(count)
        return _train(values, source, any_path(workdir))


def _train(values: dict[str, Any], source: Source, folder: Path) -> dict[str, Any]:
    began, run = time.monotonic(), run_in(folder)
    origin, init = find_origin(values["init"], run)
    pixels, shape = (origin.preprocessing, origin.architecture) if origin else (None, None)
    family = shape["family"] if shape else "*"
    settings = settle(values, pixels, family)
    if run:
        refuse_changes(run, settings, unsettled=[key for key in TABULAR if isinstance(values[key], Mapping)])
    architecture(settings, shape)
    given, dataset = _training_data(source, settings)
    settings = settle(values, pixels, family, len(dataset.splits["train"]))
    preprocessing = settings.data.preprocessing(settle_bit_depth(dataset, settings.data.bit_depth))

    from imgcls.training.job import make_job
    from imgcls.training.loop import fit, resume
    from imgcls.training.transfer import check_fit, start_from

    job, few_shot, start = make_job(settings, dataset, preprocessing, shape), _few_shot_trials(settings, dataset), None
    if init:
        check_fit(job, init.spec)
        start = functools.partial(start_from, job, init.spec, init.variables())
    with claim(folder, settings, given, dataset, job.spec.model_dump(), origin and origin.model_dump()):
        saved, finished = resume(job, folder), folder / "summary.json"
        if cluster.gather(_is_summarised(finished, saved and saved[0]))[0]:
            say(f"{folder} has finished already.")
            return read_json(finished)
        if cluster.index == 0:
            finished.unlink(missing_ok=True)
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
        say(f"Data: {dataset.task}, {len(dataset.classes):,} classes; {sizes}.")
        preparing = time.monotonic() - began
        summary = _summary(job, dataset, folder, fit(job, folder, saved, start, few_shot))
        summary["seconds"] += preparing
        summary["started_from"] = origin and origin.model_dump(include={"model", "revision", "sha256"})
        if cluster.index == 0:
            write_json(finished, summary)
        return cluster.gather(summary)[0]


def _is_summarised(summary: Path, progress: "Progress | None") -> bool:
    """Also if the user has deleted the checkpoints since; but not if damage has changed what the run serves."""
    if not summary.exists() or progress is None:
        return summary.exists()
    return progress.finished and read_json(summary)["weights"]["step"] == progress.served_step


def _located(values: dict[str, Any], data: Source | None) -> tuple[dict[str, Any], Source]:
    """The config's values with its paths made absolute, and the source."""
    config = settle(values)
    source = config.data.source if data is None else data
    if source is None:
        raise UserError("This config names no data. Give --data SOURCE.")
    return values | {
        "data.source": source_name(source),
        "init": model_name(config.init) if config.init else None,
        "few_shot.source": config.few_shot.source and source_name(config.few_shot.source),
    }, source


def _training_data(source: Source, config: Config) -> tuple[Dataset, Dataset]:
    """As the source gives it, and with the splits that it lacks."""
    given = ordered_classes(open_source(source, config.data, config.task), config)
    given = check(given, config.data.skip_unreadable)
    refuse_unsound_splits(given)
    dataset = make_splits(given, config.data)
    if shared := groups_across_splits(dataset):
        say(f"The source puts images of the groups {listing(shared, 5)} in several splits, which flatters the scores.")
    return given, dataset


def _few_shot_trials(config: Config, own: Dataset) -> "Trials | None":
    """They ask about validation images, since a curve that is watched during training must not touch a test split."""
    if config.few_shot.source is None:
        return None
    from imgcls.evaluation.few_shot import Trials

    other = Config(data=Data(skip_unreadable=config.data.skip_unreadable))
    dataset = own if config.few_shot.source == config.data.source else _training_data(config.few_shot.source, other)[1]
    return Trials(dataset, "validation" if "validation" in dataset.splits else None, config.few_shot, seed=0)


def _summary(job: "Job", dataset: Dataset, folder: Path, progress: "Progress") -> dict[str, Any]:
    from imgcls.evaluation import evaluate

    began, test = time.monotonic(), dataset.splits.get("test")
    scores = {"validation": progress.best_validation, "test": test and evaluate(open_model(folder).classifier(), test)}
    summary = {
        "steps": progress.step,
        "seconds": progress.seconds + time.monotonic() - began,
        "parameters": job.parameters,
        "stopped_early": progress.step < job.steps,
        "weights": {
            "step": progress.served_step,
            "chosen_by": "latest" if progress.best_step is None else f"best validation {job.metric}",
            "averaged": bool(job.config.train.average_decay),
        },
        "head": progress.head,
        "few_shot": progress.few_shot,
    }
    trained = dataset.splits["train"].identities()
    for name, metrics in scores.items():
        summary[name] = metrics | provenance(name, dataset.splits[name], trained) if metrics else None
    return summary
