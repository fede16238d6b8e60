"""The examples that a report draws on besides those it scores: training data, and a second source."""

import dataclasses
from pathlib import Path

import numpy as np

from imgcls.classifier import Classifier
from imgcls.config.architectures import resizable
from imgcls.data.checks import check_split
from imgcls.data.classes import matches
from imgcls.data.dataset import Dataset, Split
from imgcls.data.sources import Source, open_source, unlabelled
from imgcls.errors import UserError, listing
from imgcls.evaluation.features import features_of
from imgcls.evaluation.scoring import scores_of
from imgcls.experiments.examples import examples_to_score
from imgcls.experiments.lineage import never_learnt, origin_model
from imgcls.experiments.opening import OWN_SOURCE, Model, model_of
from imgcls.experiments.run_folder import open_run
from imgcls.experiments.sweeps import folder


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
        recorded = np.isin(found.identities(), model.run.digests("train"))
        if not recorded.any():
            raise UserError("The images that the run was trained on are no longer at hand.")
        return found.take(np.flatnonzero(recorded))
    if data is None or len(open_source(data, model.config.data, model.spec.task).splits) == 1:
        raise UserError("This model does not say what it was trained on, and the source has no train split of its own.")
    return examples_to_score(model, data, "train")[1].splits["train"]


def second_source(model: Model, source: Source, most: int) -> tuple[Split, list[str]]:
    """A sample of the source's last split, labelled by the model's classes; and the classes that the model lacks.

    Images that a run was trained on are left out.
    """
    whole = _last_split(model, source, most)
    (split,), found = whole.splits.values(), matches([entry.key for entry in whole.classes], model.spec.classes)
    has, multilabel = np.array([len(numbers) == 1 for numbers in found], bool), model.spec.task == "multilabel"
    if not (split.labels @ has).any():
        names = listing(entry.name for entry in model.spec.classes)
        raise UserError(f"The second source has none of the model's classes, {names}. Did you mean --unknown?")
    if whole.task == "multilabel" and not multilabel:
        raise UserError("The second source has several labels an image, and the model gives one.")
    labels = (split.labels * has).tocsr()
    labels.eliminate_zeros()
    unseen = ~np.isin(split.identities(), model.run.digests("train") if model.run else [])
    kept = dataclasses.replace(split, labels=labels).take(
        np.flatnonzero(unseen & (multilabel | (split.labels @ ~has == 0)))
    )
    if not len(kept):
        raise UserError("The model was trained on all images of the second source, so they show nothing new.")
    lacking = [entry.name for entry, is_there in zip(whole.classes, has, strict=True) if not is_there]
    return dataclasses.replace(whole, splits={"other": kept}).with_classes(model.spec.classes).splits["other"], lacking


def unknown_images(model: Model, source: Source, most: int) -> Split:
    return next(iter(_last_split(model, source, most).splits.values()))


def unseeing_features(model: Model, classifier: Classifier, train: Split, trust_code: bool) -> np.ndarray:
    """Features of `train` from the model, or from what it began as, if that never learnt these images' labels."""
    if model.is_published:
        raise UserError("This model knows these classes, so it may have been trained on these very images.")
    if never_learnt(model, train, trust_code):
        return features_of(classifier, train)
    origin = origin_model(model, trust_code)
    if not (origin and never_learnt(origin, train, trust_code)):
        raise UserError(
            "The model's features have learnt these labels, or may have, so they cannot judge them. "
            "Report on the run of a probe of published weights, or on a sweep with --folds."
        )
    pixels = origin.spec.preprocessing
    resized = {
        "preprocessing": classifier.spec.preprocessing,
        "architecture": resizable(origin.spec.architecture, pixels.image_size),
    }
    return features_of(dataclasses.replace(origin, spec=origin.spec.model_copy(update=resized)).classifier(), train)


def fold_scores(sweep: Path, train: Split) -> np.ndarray | None:
    """The scores of `train` from the runs of the sweep's winner that held each example out; None if it has no folds."""
    best = folder.winner(sweep, folder.read_record(sweep))
    if not best or best.finals == best.trials:
        return None
    scores = np.full((len(train), train.labels.shape[1]), np.nan, np.float32)
    for trial in best.folds_of(best.finals[0]):
        run = open_run(sweep / trial.folder)
        held = np.flatnonzero(np.isin(train.identities(), run.digests("validation")))
        if len(held):
            scores[held] = np.concatenate(list(scores_of(model_of(run).classifier(), train.take(held))))
    return scores


def _last_split(model: Model, source: Source, most: int) -> Dataset:
    options = model.adjusted(dict.fromkeys(OWN_SOURCE)).config.data
    dataset = unlabelled(source) or open_source(source, options)
    name, split = list(dataset.splits.items())[-1]
    if not len(checked := check_split(name, split.sample(most), options.skip_unreadable)):
        raise UserError(f"None of the images can be read. {checked.skipped[0]}")
    return dataclasses.replace(dataset, splits={name: checked})
