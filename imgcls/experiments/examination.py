"""Run every check on a MODEL. A check that cannot run says why, under `skipped`."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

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
from imgcls.sharing import sharing
from imgcls.spec import Spec

# Sizes of samples for images of 224×224. Smaller images get up to ten times as many.
COSTLY_SAMPLE, SOURCE_SAMPLE, TRAINING_SAMPLE = 128, 1000, 5000
COSTLY_PASSES = 32  # through the model, for each image of the costly sample
MOST_SCORES, MOST_FEATURES = 2**26, 2**27
MAPS, CURVE_POINTS = 8, 300


@dataclasses.dataclass
class Examination:
    results: dict[str, Any]  # which JSON can hold
    classifier: Classifier
    splits: dict[str, Split]  # `scored`, and `train` if it was found


class Request(NamedTuple):
    """See `imgcls.report`. `sweep` is the folder of one whose winner the model is."""

    data: Source | None
    split: str | None
    other: Source | None
    unknown: Source | None
    samples: int | None
    training_samples: int | None
    sweep: Path | None
    trust_code: bool


def examine(model: Model, request: Request) -> Examination:
    model.spec.require_classes()
    name, dataset = examples_to_score(model, request.data, request.split)
    whole, skipped = dataset.splits[name], dict[str, str]()
    times = min(max(224**2 // math.prod(model.spec.preprocessing.image_size), 1), 10)
    second = None if request.other is None else evidence.second_source(model, request.other, SOURCE_SAMPLE * times)
    unknown = (
        None if request.unknown is None else evidence.unknown_images(model, request.unknown, SOURCE_SAMPLE * times)
    )
    train = None
    with _noting(skipped, "training_data"):
        if name == "train":
            raise UserError("The split that is scored is the training split.")
        train = evidence.training_split(model, request.data)

    classifier = classifier_for(model, dataset)
    own = checks.scored(classifier, whole.sample(MOST_SCORES // len(model.spec.classes)))
    affordable = np.clip((len(whole) + len(train or ())) // COSTLY_PASSES, COSTLY_SAMPLE, COSTLY_SAMPLE * times)
    results = {
        **_about(model, name, own, len(whole)),
        **_of_scores(own),
        **_of_images(classifier, own.split.sample(request.samples or affordable)),
        **dict.fromkeys(["shift", "near_duplicates", "novelty"]),
        "labels": {"scored": None, "train": None},
        "sources": {"train": None, "other": None},
        "skipped": skipped,
    }
    with _noting(skipped, "scored_labels"):
        results["labels"]["scored"] = _held_out_labels(model, name, own)
    featured, reference = (own.features, own.split.take(own.featured)), None
    if train:
        most = min(TRAINING_SAMPLE * times, MOST_FEATURES // own.features.shape[1], MOST_SCORES // len(own.names))
        sample = train.sample(request.training_samples or most)
        # A network's features come from the cache on disk for any part of a sample, and a baseline's only for all.
        few = sample if classifier.encode else sample.sample(SOURCE_SAMPLE * times)
        with sharing():
            with _noting(skipped, "train_labels"):
                found = _training_labels(model, classifier, sample, request)
                results["labels"]["train"] = found | {"available": len(train)}
            reference = features_of(classifier, few)
        results["sources"]["train"] = checks.sources_apart(featured, (reference, few))
        results["near_duplicates"] = checks.near_duplicates(own.split, train, classifier.spec.preprocessing.bit_depth)
    if second:
        theirs = checks.scored(classifier, second[0])
        results["shift"] = checks.shift(own, theirs) | {"unmatched_classes": second[1]}
        results["sources"]["other"] = checks.sources_apart(featured, (theirs.features, second[0].take(theirs.featured)))
    if unknown:
        results["novelty"] = checks.novelty(own, checks.scored(classifier, unknown), reference)
    return Examination(results, classifier, {"scored": own.split} | ({"train": train} if train else {}))


def _about(model: Model, name: str, own: Scored, available: int) -> dict[str, Any]:
    run = model.run
    chosen_on = run.digests("validation") if run and "validation" in run.splits else np.zeros(0, np.uint64)
    return {
        "task": own.spec.task,
        "kind": "run" if run else "published" if model.is_published else "export",
        **provenance(name, own.split, run.digests("train") if run else None),
        "validated_on": int(np.isin(own.split.identities(), chosen_on).sum()),
        "count": len(own.split),
        "available": available,
        "learning_curves": _curves(curves(run) if run else []),
    }


def _of_scores(own: Scored) -> dict[str, Any]:
    return {
        "mark": estimate(own.marks) | {"trivial": trivial_mark(own.spec, own.targets)},
        "quality": checks.quality(own),
        "confusions": checks.confusions(own),
        "precision_recall": checks.precision_recall(own),
        "groups": checks.by_group(own),
        "reliability": checks.reliability(own),
        "coverage": checks.coverage(own),
        "shape_bias": checks.shape_bias(own),
    }


def _of_images(classifier: Classifier, sample: Split) -> dict[str, Any]:
    return {
        "robustness": checks.robustness(classifier, sample),
        "regions": checks.regions(classifier, sample),
        "occlusion_maps": checks.occlusion_maps(classifier, sample.sample(MAPS)),
    }


@contextlib.contextmanager
def _noting(skipped: dict[str, str], name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        skipped[name] = str(error)


def _held_out_labels(model: Model, name: str, own: Scored) -> dict[str, Any]:
    """A few votes say too little about how sure one can be, so a kNN's features judge in its place."""
    unseen = np.full(len(own.split), name != "train")
    if model.run:
        unseen = ~np.isin(own.split.identities(), model.run.digests("train"))
    if own.spec.architecture["family"] != "knn":
        return _suspects(own.spec, own.split.take(np.flatnonzero(unseen)), own.scores[unseen], "the model's scores")
    kept = unseen[own.featured]
    split = own.split.take(own.featured[kept])
    scores = checks.out_of_fold_scores(own.spec, split, own.features[kept])
    return _suspects(own.spec, split, scores, "a linear model of its features, out of fold")


def _training_labels(model: Model, classifier: Classifier, train: Split, request: Request) -> dict[str, Any]:
    """A sweep refuses an `init` that has learnt its folds."""
    spec = classifier.spec
    if request.sweep and (scores := evidence.fold_scores(request.sweep, train)) is not None:
        return _suspects(spec, train, scores, "the sweep's runs, out of fold")
    features = evidence.unseeing_features(model, classifier, train, request.trust_code)
    judge = "a linear model, out of fold, of features that never saw these labels"
    return _suspects(spec, train, checks.out_of_fold_scores(spec, train, features), judge)


def _suspects(spec: Spec, split: Split, scores: np.ndarray | None, judge: str) -> dict[str, Any]:
    if scores is None or not (found := checks.suspect_labels(spec, split, scores)):
        raise UserError("It needs 30 images, of several classes, that the model has not been trained on.")
    return {"judge": judge} | found


def _curves(lines: list[dict[str, float]]) -> dict[str, dict[str, list[float]]]:
    found = {}
    for name in ("loss", "validation_loss", "validation_top1", "validation_map"):
        if len(points := [line for line in lines if name in line]) > 1:
            points = points[:: -(len(points) // CURVE_POINTS + 1)][::-1]
            found[name] = {"step": [line["step"] for line in points], "value": [line[name] for line in points]}
    return found
