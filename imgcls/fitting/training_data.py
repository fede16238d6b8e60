"""A run's data: read, checked and split, so that it holds out no image that its `init` was trained on."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from imgcls.config import Config, Data, Preprocessing
from imgcls.config.schema import SUPERVISED
from imgcls.data.checks import check
from imgcls.data.copies import with_copies
from imgcls.data.dataset import Dataset
from imgcls.data.lineage import NOTHING, Lineage
from imgcls.data.sources import Source, open_source, source_name, unlabelled
from imgcls.data.splitting import thin_splits
from imgcls.fitting.earlier_splits import new_splits, recorded_splits, run_to_follow
from imgcls.fitting.trainable import ordered_classes, refuse_unsound_splits
from imgcls.runs.run_folder import Run, refuse_other_data
from imgcls.runtime.progress import say
from imgcls.runtime.sharing import is_sharing, shared

_SPLITTING = {"validation", "test", "split_seed", "folds", "fold", "splits_from"}


class Past(NamedTuple):
    """What came before a run, and bears on its splits."""

    run: Run | None = None  # that has recorded them: the run itself, if it has begun
    init: Run | None = None  # whose splits are taken over
    lineage: Lineage = NOTHING  # of `init` and of the frozen models
    inherited: Callable[[Dataset], Lineage] = lambda _: NOTHING  # the part of that which the run takes
    is_former: bool = False  # whether it began before 0.5.0


class TrainingData(NamedTuple):
    given: Dataset  # as the source has it
    dataset: Dataset  # with the splits that it lacks
    learnt: np.ndarray  # the digests of its images that the run starts out having learnt


def training_data(source: Source, config: Config, past: Past, options: Data) -> TrainingData:
    """A run that has begun keeps the splits that it recorded."""

    def read() -> Dataset:
        if config.train.objective != SUPERVISED and not options.label_pattern and (plain := unlabelled(source)):
            return check(plain, options.skip_unreadable)
        given = ordered_classes(open_source(source, options, config.task), config, rarer_last=not past.is_former)
        given = check(given, options.skip_unreadable)
        refuse_unsound_splits(given)
        return with_copies(given) if options.near_copies else given

    def split() -> TrainingData:
        learnt = inherited.recognised(given, options.near_copies)
        dataset = (past.run and recorded_splits(given, past.run)) if given.classes else given
        if not dataset:  # a kill may have come before the record
            seen = learnt if inherited is past.lineage else past.lineage.recognised(given, options.near_copies)
            unscored = (NOTHING.digests,) * 2 if past.is_former else (learnt, seen)
            models = " or ".join(["init"] * bool(config.init) + list(config.train.frozen_models or ()))
            dataset = new_splits(given, options, run_to_follow(options, past.init), *unscored, models or "init")
        if past.run:
            refuse_other_data(past.run, dataset)
        for message in thin_splits(given, dataset, options):
            say(message)
        return TrainingData(given, dataset, learnt)

    reading = options.model_dump_json(exclude=_SPLITTING | Preprocessing.model_fields.keys())
    key = source_name(source), config.task, config.train.objective == SUPERVISED, reading, past.is_former
    given = shared("source", key, read)
    inherited = past.inherited(given)
    images = [hashlib.sha256(each.digests.tobytes()).digest() for each in (past.lineage, inherited) if is_sharing()]
    before = past.run and past.run.fingerprint, past.init and past.init.path, *images
    return shared("splits", (key, options.model_dump_json(include=_SPLITTING), before), split, most=16)
