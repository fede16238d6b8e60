"""Run every check on a MODEL. A check that cannot run says why, under `skipped`."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from imgcls import checks
from imgcls.checks.scored import Scored, estimate, trivial_mark
from imgcls.classifier import Classifier
from imgcls.data.dataset import Split
from imgcls.data.sources import Source
from imgcls.errors import UserError
from imgcls.evaluation.features import features_of
from imgcls.experiments import evidence
from imgcls.experiments.contenders import curves
from imgcls.experiments.examples import examples_to_score, provenance
from imgcls.experiments.opening import Model
from imgcls.experiments.using import classifier_for
from imgcls.spec import Spec

# Sizes of samples for images of 224×224. Smaller images get up to ten times as many.
COSTLY_SAMPLE, SOURCE_SAMPLE, TRAINING_SAMPLE = 128, 1000, 5000
MOST_SCORES, MOST_FEATURES = 2**26, 2**27
MAPS, CURVE_POINTS = 8, 300


@dataclasses.dataclass
class Examination:
    results: dict[str, Any]  # which JSON can hold
    classifier: Classifier
    splits: dict[str, Split]  # `scored`, and `train` if it was found


def examine(
    model: Model,
    data: Source | None,
    split: str | None,
    other: Source | None,
    unknown: Source | None,
    samples: int | None,
    sweep: Path | None,
    trust_code: bool,
) -> Examination:
    model.spec.require_classes()
    name, dataset = examples_to_score(model, data, split)
    (whole,), times = dataset.splits.values(), min(max(224**2 // math.prod(model.spec.preprocessing.image_size), 1), 10)
    second = evidence.second_source(model, other, SOURCE_SAMPLE * times) if other is not None else None
    strangers = evidence.unknown_images(model, unknown, SOURCE_SAMPLE * times) if unknown is not None else None
    strangers = strangers or (second.foreign if second else None)
    classifier, skipped = classifier_for(model, dataset), dict[str, str]()
    own = checks.scored(classifier, whole.sample(MOST_SCORES // len(model.spec.classes)))
    train = None
    with _noting(skipped, "training_data"):
        if name == "train":
            raise UserError("The split that is scored is the training split.")
        train = evidence.training_split(model, data)
    trained = np.array(model.run.recorded("train")["digests"], np.uint64) if model.run else None
    costly = own.split.sample(samples or COSTLY_SAMPLE * times)
    lines = curves(model.run) if model.run else []
    results = {
        "task": own.spec.task,
        **provenance(name, own.split, trained),
        "count": len(own.split),
        "available": len(whole),
        "mark": estimate(own.marks) | {"trivial": trivial_mark(own.spec, own.targets)},
        "quality": checks.quality(own, train.class_counts() / len(train) if train else None),
        "learning_curves": _curves(lines),
        "confusions": checks.confusions(own),
        "precision_recall": checks.precision_recall(own),
        "groups": checks.by_group(own),
        "reliability": checks.reliability(own),
        "coverage": checks.coverage(own),
        "robustness": checks.robustness(classifier, costly),
        "regions": checks.regions(classifier, costly),
        "occlusion_maps": checks.occlusion_maps(classifier, costly.sample(MAPS)),
        "shape_bias": checks.shape_bias(own),
        "labels": {"scored": None, "train": None},
        **dict.fromkeys(["shift", "near_duplicates", "novelty"]),
        "sources": {"train": None, "other": None},
        "skipped": skipped,
    }
    featured, reference = (own.features, own.split.take(own.featured)), None
    with _noting(skipped, "scored_labels"):
        results["labels"]["scored"] = _held_out_labels(own, trained)
    if train:
        most = min(TRAINING_SAMPLE * times, MOST_FEATURES // own.features.shape[1], MOST_SCORES // len(own.names))
        sample, few = train.sample(most), train.sample(min(SOURCE_SAMPLE * times, most))
        with _noting(skipped, "train_labels"):
            results["labels"]["train"] = _training_labels(model, classifier, sample, sweep, trust_code)
        reference = features_of(classifier, few)
        results["sources"]["train"] = checks.sources_apart(featured, (reference, few))
        results["near_duplicates"] = checks.near_duplicates(own.split, train, classifier.spec.preprocessing.bit_depth)
    if second:
        theirs = checks.scored(classifier, second.shared)
        results["shift"] = checks.shift(own, theirs)
        results["sources"]["other"] = checks.sources_apart(
            featured, (theirs.features, theirs.split.take(theirs.featured))
        )
    if strangers:
        results["novelty"] = checks.novelty(own, checks.scored(classifier, strangers), reference)
    return Examination(results, classifier, {"scored": own.split} | ({"train": train} if train else {}))


@contextlib.contextmanager
def _noting(skipped: dict[str, str], name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        skipped[name] = str(error)


def _held_out_labels(own: Scored, trained: np.ndarray | None) -> dict[str, Any]:
    """A few votes say too little about how sure one can be, so a kNN's features judge in its place."""
    unseen = ~np.isin(own.split.identities(), [] if trained is None else trained)
    if own.spec.architecture["family"] != "knn":
        return _suspects(own.spec, own.split.take(np.flatnonzero(unseen)), own.scores[unseen], "the model's scores")
    kept = unseen[own.featured]
    split = own.split.take(own.featured[kept])
    scores = checks.out_of_fold_scores(own.spec, split, own.features[kept])
    return _suspects(own.spec, split, scores, "a linear model of its features, out of fold")


def _training_labels(
    model: Model, classifier: Classifier, train: Split, sweep: Path | None, trust_code: bool
) -> dict[str, Any]:
    if sweep and (scores := evidence.fold_scores(sweep, train)) is not None:
        return _suspects(classifier.spec, train, scores, "the sweep's runs, out of fold")
    scores = checks.out_of_fold_scores(
        classifier.spec, train, evidence.unseeing_features(model, classifier, train, trust_code)
    )
    return _suspects(
        classifier.spec, train, scores, "a linear model, out of fold, of features that never saw these labels"
    )


def _suspects(spec: Spec, split: Split, scores: np.ndarray | None, judge: str) -> dict[str, Any]:
    if scores is None or not (found := checks.suspect_labels(spec, split, scores)):
        raise UserError("There are too few images that the model has not been trained on.")
    return {"judge": judge} | found


def _curves(lines: list[dict[str, float]]) -> dict[str, dict[str, list[float]]]:
    found = {}
    for name in ("loss", "validation_loss", "validation_top1", "validation_map"):
        if len(points := [line for line in lines if name in line]) > 1:
            points = points[:: -(len(points) // CURVE_POINTS + 1)][::-1]
            found[name] = {"step": [line["step"] for line in points], "value": [line[name] for line in points]}
    return found
