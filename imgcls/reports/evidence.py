"""The examples that a report draws on besides those it scores: training data, and a second source."""

import dataclasses

import numpy as np

from imgcls.data.checks import check_split
from imgcls.data.classes import matches
from imgcls.data.dataset import Dataset, Split
from imgcls.data.lineage import Lineage
from imgcls.data.sources import Source, open_source, unlabelled
from imgcls.runs.examples import examples_to_score
from imgcls.runs.opening import OWN_SOURCE, Model, model_of
from imgcls.runtime.errors import UserError, listing


def recorded_split(model: Model, data: Source | None, name: str) -> Split:
    """The split that a run recorded, in its own source or else in `data`."""
    assert model.run
    own = model_of(model.run).adjusted({"data.skip_unreadable": model.config.data.skip_unreadable})
    try:
        return examples_to_score(own, None, name)[1].splits[name]
    except UserError:
        if data is None:
            raise
    found = examples_to_score(model, data, name)[1].splits[name]
    if not (recorded := np.isin(found.identities(), model.run.digests(name))).any():
        raise UserError(f"The images of the run's {name} split are no longer at hand.")
    return found.take(np.flatnonzero(recorded))


def training_split(model: Model, data: Source | None, lineage: Lineage) -> Split:
    """What a run recorded; for an export, what `data` has of its images; for any other, the train split of `data`."""
    if model.run:
        return recorded_split(model, data, "train")
    if data is not None and len(lineage.digests):
        found = examples_to_score(model, data, "train")[1].splits["train"]
        if not (is_learnt := lineage.has(found)).any():
            raise UserError("The images that the model was trained on are not in this source.")
        return found.take(np.flatnonzero(is_learnt))
    if data is None or len(open_source(data, model.config.data, model.spec.task).splits) == 1:
        raise UserError("This model does not say what it was trained on, and the source has no train split of its own.")
    return examples_to_score(model, data, "train")[1].splits["train"]


def second_source(model: Model, source: Source, most: int, lineage: Lineage) -> tuple[Split, list[str]]:
    """A sample of the source's last split, labelled by the model's classes; and the classes that the model lacks.

    Images that the model was trained on, and their near-copies, are left out.
    """
    whole, split = last_split(model, source, most)
    found = matches([entry.key for entry in whole.classes], model.spec.classes)
    has, multilabel = np.array([len(numbers) == 1 for numbers in found], bool), model.spec.task == "multilabel"
    if not (split.labels @ has).any():
        names = listing(entry.name for entry in model.spec.classes)
        raise UserError(f"The second source has none of the model's classes, {names}. Did you mean --unknown?")
    if whole.task == "multilabel" and not multilabel:
        raise UserError("The second source has several labels an image, and the model gives one.")
    labels = (split.labels * has).tocsr()
    labels.eliminate_zeros()
    unseen = ~np.isin(split.identities(), lineage.recognised(whole, model.config.data.near_copies))
    is_labelled = multilabel | (split.labels @ ~has == 0)
    kept = dataclasses.replace(split, labels=labels).take(np.flatnonzero(unseen & is_labelled))
    if not len(kept):
        raise UserError("The model was trained on all images of the second source, so they show nothing new.")
    lacking = [entry.name for entry, is_there in zip(whole.classes, has, strict=True) if not is_there]
    return dataclasses.replace(whole, splits={"other": kept}).with_classes(model.spec.classes).splits["other"], lacking


def last_split(model: Model, source: Source, most: int) -> tuple[Dataset, Split]:
    """A checked sample of the source's last split, and a dataset that has nothing else."""
    options = model.adjusted(dict.fromkeys(OWN_SOURCE)).config.data
    dataset = unlabelled(source) or open_source(source, options)
    name, split = list(dataset.splits.items())[-1]
    if not len(checked := check_split(name, split.sample(most), options.skip_unreadable)):
        raise UserError(f"None of the images can be read. {checked.skipped[0]}")
    return dataclasses.replace(dataset, splits={name: checked}), checked
