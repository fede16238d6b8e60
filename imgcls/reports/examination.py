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
from imgcls.comparison.rows import curves
from imgcls.data.dataset import Split
from imgcls.data.sources import Source
from imgcls.evaluation.features import features_of
from imgcls.inference.classifier import Classifier
from imgcls.reports import evidence
from imgcls.reports.label_audit import Audit
from imgcls.runs.examples import examples_to_score
from imgcls.runs.lineage import Leaks, leaks_of, lineage_of
from imgcls.runs.opening import Model
from imgcls.runs.using import classifier_for
from imgcls.runtime.errors import UserError
from imgcls.runtime.sharing import sharing

# Sizes of samples for images of 224×224. Smaller images get up to ten times as many.
COSTLY_SAMPLE, SOURCE_SAMPLE, TRAINING_SAMPLE = 128, 1000, 5000
COSTLY_PASSES = 32  # through the model, for each image of the costly sample
MOST_SCORES = 50_000_000  # of a split that is scored whole: ImageNet's validation just fits
SAMPLED_SCORES, MOST_OTHER_SCORES, MOST_FEATURES = 2**24, 2**23, 2**27  # numbers
MAPS, CURVE_POINTS = 8, 300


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


def examine(model: Model, request: Request) -> tuple[dict[str, Any], Classifier, dict[str, Split]]:
    """The results for JSON; the classifier; and the splits `scored` and, if found, `validation` and `train`."""
    model.spec.require_classes()
    name, dataset = examples_to_score(model, request.data, request.split)
    whole, skipped, lineage = dataset.splits[name], dict[str, str](), lineage_of(model, request.trust_code)
    times, classes = min(max(224**2 // math.prod(model.spec.preprocessing.image_size), 1), 10), len(model.spec.classes)
    most = min(SOURCE_SAMPLE * times, MOST_OTHER_SCORES // classes)
    second = None if request.other is None else evidence.second_source(model, request.other, most, lineage)
    unknown = None if request.unknown is None else evidence.last_split(model, request.unknown, most)[1]
    train = validation = None
    with _noting(skipped, "training_data"):
        if name == "train":
            raise UserError("The split that is scored is the training split.")
        train = evidence.training_split(model, request.data, lineage)

    classifier = classifier_for(model, dataset)
    room = MOST_SCORES if len(whole) * classes <= MOST_SCORES else SAMPLED_SCORES
    room = MOST_OTHER_SCORES if model.spec.task == "multilabel" else room  # whose checks need many copies
    own = checks.scored(classifier, whole.sample(room // classes))
    if model.run and "validation" in model.run.splits and name != "train":
        with _noting(skipped, "validation_labels"):
            found = evidence.recorded_split(model, request.data, "validation").sample(most)
            validation = found.take(np.flatnonzero(~np.isin(found.identities(), own.split.identities())))
    affordable = min((len(whole) + len(train or ())) // COSTLY_PASSES, COSTLY_SAMPLE * times, most // 4)
    results = {
        **_about(model, name, own, len(whole)),
        **_of_scores(own),
        **_of_images(classifier, own.split.sample(request.samples or max(affordable, COSTLY_SAMPLE))),
        **dict.fromkeys(["shift", "near_duplicates", "novelty"]),
        "labels": dict.fromkeys(["scored", "validation", "train"]),
        "sources": {"train": None, "other": None},
        "skipped": skipped,
    }
    featured, reference, sample = (own.features, own.split.take(own.featured)), None, None
    with sharing():
        if train:
            count = min(TRAINING_SAMPLE * times, MOST_FEATURES // own.features.shape[1], MOST_OTHER_SCORES // classes)
            sample = train.sample(request.training_samples or count)
            # A network's features come from the cache on disk for any part of a sample, and a baseline's only for all.
            few = sample if classifier.encode else sample.sample(most)
            reference = features_of(classifier, few)
            results["sources"]["train"] = checks.sources_apart(featured, (reference, few))
            results["near_duplicates"] = checks.near_duplicates(own.split, train, own.spec.preprocessing.bit_depth)
        audit = Audit(model, classifier, lineage, request.sweep, request.trust_code)
        judged = {"scored": skipped["training_data"]} if name == "train" else audit.judged(own, validation, sample)
    for part, result in judged.items():
        if isinstance(result, str):
            skipped[f"{part}_labels"] = result
        else:
            results["labels"][part] = result | ({"available": len(train)} if train and part == "train" else {})
    leaks = leaks_of(model, dataclasses.replace(dataset, splits={name: own.split}), lineage)
    results |= _of_leaks(own, leaks, results["near_duplicates"])
    sought = "near-copies" if train or len(lineage.signatures) else "copies" if len(lineage.digests) else None
    results["leaks_sought"] = sought if lineage.complete else None
    if second:
        theirs = checks.scored(classifier, second[0])
        results["shift"] = checks.shift(own, theirs) | {"unmatched_classes": second[1]}
        results["sources"]["other"] = checks.sources_apart(featured, (theirs.features, second[0].take(theirs.featured)))
    if unknown:
        results["novelty"] = checks.novelty(own, checks.scored(classifier, unknown), reference)
    splits = {"scored": own.split, "validation": validation, "train": train}
    return results, classifier, {part: split for part, split in splits.items() if split}


def _about(model: Model, name: str, own: Scored, available: int) -> dict[str, Any]:
    run = model.run
    chosen_on = run.digests("validation") if run and "validation" in run.splits else np.zeros(0, np.uint64)
    return {
        "task": own.spec.task,
        "kind": "run" if run else "published" if model.is_published else "export",
        "finished": model.has_finished,
        "split": name,
        "validated_on": int(np.isin(own.split.identities(), chosen_on).sum()),
        "count": len(own.split),
        "available": available,
        "learning_curves": _curves(curves(run) if run else []),
    }


def _of_leaks(own: Scored, leaks: Leaks, pairs: dict[str, Any] | None) -> dict[str, Any]:
    """`leak` has their `count`, and as `rest` the quality of the other images, if there are any."""
    found = set(pairs.pop("ids") if pairs else ())
    copies, leak = leaks.copies | np.array([each in found for each in own.split.ids], bool), None
    if copies.any():
        rest = None if copies.all() else checks.quality(own.take(np.flatnonzero(~copies)))
        leak = {"count": int(copies.sum()), "rest": rest and {key: rest[key] for key in ("count", "intervals")}}
    return {"trained_on": leaks.trained_on, "leak": leak}


def _of_scores(own: Scored) -> dict[str, Any]:
    return {
        "mark": estimate(own.marks) | {"trivial": trivial_mark(own.spec, own.split)},
        "quality": checks.quality(own),
        "confusions": checks.confusions(own),
        "precision_recall": checks.precision_recall(own),
        "groups": checks.by_group(own),
        "reliability": checks.reliability(own),
        "coverage": checks.coverage(own),
        "label_sets": checks.label_sets(own),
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


def _curves(lines: list[dict[str, float]]) -> dict[str, dict[str, list[float]]]:
    found = {}
    for name in ("loss", "validation_loss", "validation_top1", "validation_map"):
        if len(points := [line for line in lines if name in line]) > 1:
            points = points[:: -(len(points) // CURVE_POINTS + 1)][::-1]
            found[name] = {"step": [line["step"] for line in points], "value": [line[name] for line in points]}
    return found
