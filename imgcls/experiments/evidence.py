"""The examples that a report draws on besides those it scores: training data, and a second source."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imgcls.classifier import Classifier, weights_digest
from imgcls.config.architectures import PIXELS, encoder_of, is_baseline
from imgcls.data.checks import check_split
from imgcls.data.classes import matches
from imgcls.data.dataset import Dataset, Split
from imgcls.data.sources import Source, open_source, unlabelled
from imgcls.errors import UserError
from imgcls.evaluation.features import features_of
from imgcls.evaluation.scoring import scores_of
from imgcls.experiments.examples import examples_to_score
from imgcls.experiments.opening import OWN_SOURCE, Model, model_of, open_model
from imgcls.experiments.run_folder import SUMMARY, open_run
from imgcls.experiments.sweeps import folder
from imgcls.files import read_json


class Second(NamedTuple):
    shared: Split  # of the model's classes, and labelled by them
    foreign: Split | None  # of other classes


def training_split(model: Model, data: Source | None) -> Split:
    """What a run recorded, wherever that can be found; for any other model, the train split of `data`."""
    if model.run:
        own = model_of(model.run).adjusted({"data.skip_unreadable": model.config.data.skip_unreadable})
        try:
            return examples_to_score(own, None, "train")[1].splits["train"]
        except UserError:
            if data is None:
                raise
        found = examples_to_score(model, data, "train")[1].splits["train"]
        recorded = np.isin(found.identities(), np.array(model.run.recorded("train")["digests"], np.uint64))
        if not recorded.any():
            raise UserError("The images that the run was trained on are no longer at hand.")
        return found.take(np.flatnonzero(recorded))
    if data is None or len(open_source(data, model.config.data, model.spec.task).splits) == 1:
        raise UserError("This model does not say what it was trained on, and the source has no train split of its own.")
    return examples_to_score(model, data, "train")[1].splits["train"]


def second_source(model: Model, source: Source, most: int) -> Second:
    """A sample of the source's last split, divided by whether the model has its classes."""
    whole = _last_split(model, source, most)
    (split,), found = whole.splits.values(), matches([entry.key for entry in whole.classes], model.spec.classes)
    has = np.array([len(numbers) == 1 for numbers in found], bool)
    foreign = split.labels @ ~has > 0
    shared = ~foreign if model.spec.task != "multilabel" else (split.labels @ has > 0) | ~foreign
    labels = (split.labels * has).tocsr()
    labels.eliminate_zeros()
    kept = dataclasses.replace(split, labels=labels).take(np.flatnonzero(shared))
    if not len(kept) or not whole.classes:
        raise UserError(
            "The second source has none of the model's classes. To use it as unknown images, give --unknown."
        )
    if model.spec.task != "multilabel" and whole.task == "multilabel":
        raise UserError("The second source has several labels an image, and the model gives one.")
    renumbered = dataclasses.replace(whole, splits={"other": kept}).with_classes(model.spec.classes).splits["other"]
    return Second(renumbered, split.take(np.flatnonzero(~shared)) if not shared.all() else None)


def unknown_images(model: Model, source: Source, most: int) -> Split:
    return next(iter(_last_split(model, source, most).splits.values()))


def unseeing_features(model: Model, classifier: Classifier, train: Split, trust_code: bool) -> np.ndarray:
    """Features of `train` from the model, or from what it began as, if that never learnt these images' labels."""
    if _never_saw(model, train, trust_code):
        return features_of(classifier, train)
    if (origin := _origin(model, trust_code)) and _never_saw(origin, train, trust_code):
        spec = origin.spec.model_copy(update={"preprocessing": classifier.spec.preprocessing})
        shape = model.run.started_from["architecture"] if model.run and model.run.started_from else spec.architecture
        return features_of(
            dataclasses.replace(origin, spec=spec.model_copy(update={"architecture": shape})).classifier(), train
        )
    raise UserError(
        "The model's features have learnt these labels, so they cannot judge them. Report on a probe of the same data, "
        "or on a sweep with --folds."
    )


def fold_scores(sweep: Path, train: Split) -> np.ndarray | None:
    """The scores of `train` from the runs of the sweep's winner that held each example out; None if it has no folds."""
    best = folder.winner(sweep, folder.read_record(sweep))
    if not best or best.finals == best.trials:
        return None
    scores = np.full((len(train), train.labels.shape[1]), np.nan, np.float32)
    for trial in (each for each in best.trials if each.overrides.get("seed") == best.finals[0].overrides.get("seed")):
        run = open_run(sweep / trial.folder)
        held = np.flatnonzero(np.isin(train.identities(), np.array(run.recorded("validation")["digests"], np.uint64)))
        if len(held):
            scores[held] = np.concatenate(list(scores_of(model_of(run).classifier(), train.take(held))))
    return scores


def _never_saw(model: Model, train: Split, trust_code: bool) -> bool:
    shape, run = encoder_of(model.spec.architecture), model.run
    if shape == PIXELS or is_baseline(shape) or shape["family"] == "linear" or model.is_published:
        return True
    if not run:
        return False
    learnt = not (run.path / SUMMARY).exists() or read_json(run.path / SUMMARY)["weights"]["step"] > 0
    if learnt and np.isin(train.identities(), np.array(run.recorded("train")["digests"], np.uint64)).any():
        return False
    if not run.started_from or run.started_from["revision"]:
        return True
    origin = _origin(model, trust_code)
    return bool(origin and _never_saw(origin, train, trust_code))


def _origin(model: Model, trust_code: bool) -> Model | None:
    """The MODEL that a run began as, if it is still there and the same."""
    if not (model.run and (about := model.run.started_from)):
        return None
    try:
        origin = open_model(about["model"], trust_code)
        return origin if weights_digest(origin.variables()) == about["sha256"] else None
    except UserError:
        return None


def _last_split(model: Model, source: Source, most: int) -> Dataset:
    options = model.adjusted(dict.fromkeys(OWN_SOURCE)).config.data
    dataset = unlabelled(source) or open_source(source, options)
    name, split = list(dataset.splits.items())[-1]
    if not len(checked := check_split(name, split.sample(most), options.skip_unreadable)):
        raise UserError(f"None of the images can be read. {checked.skipped[0]}")
    return dataclasses.replace(dataset, splits={name: checked})
