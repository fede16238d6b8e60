"""The verb `train`: from a config and a source to a run folder."""

import itertools
import time
from typing import Any

import numpy as np

from imgcls.config import Config, ConfigLike, Overrides, resolve
from imgcls.data.checks import check, settle_bit_depth
from imgcls.data.dataset import Dataset
from imgcls.data.sources import Source, open_source, source_name
from imgcls.data.splitting import groups_across_splits, make_splits
from imgcls.errors import UserError, listing, suggestion
from imgcls.experiments.examples import provenance
from imgcls.experiments.run_folder import claim, resumable
from imgcls.files import PathLike, local_path, read_json, write_json
from imgcls.progress import say


def train(
    config: ConfigLike, workdir: PathLike, data: Source | None = None, overrides: Overrides = None
) -> dict[str, Any]:
    """Train in `workdir`, or resume there, and return the run's summary.

    `data` replaces the config's `data.source`. `overrides` maps dotted keys to values.
    """
    began, folder = time.monotonic(), local_path(workdir)
    settings, source = _with_source(resolve(config, overrides), data)
    resumable(folder, settings)
    given = _trainable(open_source(source, settings.data, settings.task), settings)
    given = check(given, settings.data.skip_unreadable)
    _check_splits(given)
    dataset = make_splits(given, settings.data)
    preprocessing = settings.data.preprocessing(settle_bit_depth(dataset, settings.data.bit_depth))
    if shared := groups_across_splits(dataset):
        say(f"The source puts images of the groups {listing(shared, 5)} in several splits, which flatters the scores.")

    from imgcls.evaluation import evaluate
    from imgcls.training.job import make_job
    from imgcls.training.loop import fit
    from imgcls.training.serving import served_classifier

    job = make_job(settings, dataset, preprocessing)
    with claim(folder, settings, given, dataset, job.spec.model_dump()):
        if (folder / "summary.json").exists():
            say(f"{folder} has finished already.")
            return read_json(folder / "summary.json")
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
        say(f"Data: {dataset.task}, {len(dataset.classes):,} classes; {sizes}.")
        preparing = time.monotonic() - began
        progress = fit(job, folder)
        testing, test = time.monotonic(), dataset.splits.get("test")
        scores = {"validation": progress.best_validation, "test": None}
        if test:
            scores["test"] = evaluate(served_classifier(folder, job.spec, settings), test)
        summary = {
            "steps": progress.step,
            "seconds": preparing + progress.seconds + time.monotonic() - testing,
            "parameters": job.parameters,
            "stopped_early": progress.step < job.steps,
            "weights": {
                "step": progress.served_step,
                "chosen_by": f"best validation {job.metric}" if progress.best_step else "latest",
                "averaged": bool(settings.train.average_decay),
            },
        }
        trained = dataset.splits["train"].fact("digest")
        for name, metrics in scores.items():
            summary[name] = metrics and metrics | provenance(name, dataset.splits[name], trained)
        write_json(folder / "summary.json", summary)
        return summary


def _with_source(config: Config, data: Source | None) -> tuple[Config, Source]:
    source = config.data.source if data is None else data
    if source is None:
        raise UserError("This config names no data. Give --data SOURCE.")
    named = config.data.model_copy(update={"source": source_name(source)})
    return config.model_copy(update={"data": named}), source


def _trainable(dataset: Dataset, config: Config) -> Dataset:
    """Check the classes, and put a binary task's positive class last."""
    keys, positive = [entry.key for entry in dataset.classes], config.data.positive_class
    if "train" not in dataset.splits:
        raise UserError(f"The data has no labelled train split, only {listing(dataset.splits)}.")
    if len(keys) < 2 and dataset.task != "multilabel":
        raise UserError(
            f"The data has one class, {keys[0]!r}. If that folder holds the classes, give it as the source."
        )
    if dataset.task == "binary" and len(keys) != 2:
        raise UserError(f"A binary task needs two classes, but the data has {len(keys):,}: {listing(keys)}.")
    if positive is None:
        return dataset
    if dataset.task != "binary":
        raise UserError(
            f"data.positive_class is for a binary task, not a {dataset.task} one. Set --config.task=binary."
        )
    if positive not in keys:
        raise UserError(f"data.positive_class: there is no class {positive!r}. {suggestion(positive, keys)}")
    return dataset.with_classes(sorted(dataset.classes, key=lambda entry: entry.key == positive))


def _check_splits(dataset: Dataset) -> None:
    for (name, split), (other_name, other) in itertools.combinations(dataset.splits.items(), 2):
        if shared := sorted(set(other.ids).intersection(split.ids)):
            raise UserError(f"The {name} and {other_name} splits overlap: both have {listing(shared, 3)}.")
    if not dataset.declared and dataset.task != "multilabel":
        absent = np.flatnonzero(dataset.splits["train"].class_counts() == 0)
        if len(absent):
            raise UserError(
                f"The train split has no image of the class {listing(dataset.classes[n].key for n in absent)}."
            )
