"""What follows the fitting of a run: its calibration, and its final scores."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from imgcls.data.dataset import Split
from imgcls.evaluation.calibration import sample_size
from imgcls.evaluation.features import features_of
from imgcls.evaluation.scoring import assess, scores_of
from imgcls.evaluation.summaries import Metrics
from imgcls.fitting import calibrating
from imgcls.fitting.calibrating import HeldOut, Seen
from imgcls.fitting.planning import Plan
from imgcls.inference.classifier import Classifier
from imgcls.inference.spec import REFERENCE
from imgcls.runs.lineage import learns_features
from imgcls.runs.opening import model_of
from imgcls.runs.run_folder import CALIBRATION, OUTCOMES, open_run
from imgcls.runtime import progress
from imgcls.runtime.files import json_bytes

FromFolds = Callable[[], list[HeldOut]]  # of a sweep's trials, for their refit


def final_scores(
    plan: Plan, folder: Path, summary: dict[str, Any], tested: bool, from_folds: FromFolds | None
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The summary's `validation`, `test` and `calibration`; and the files to keep beside it."""
    splits, found, contents = plan.dataset.splits if plan.spec.classes else {}, {}, {}
    classifier, held_out, seen, raw = model_of(open_run(folder)).classifier(), list[HeldOut](), None, None
    if validation := splits.get("validation"):
        rows = np.sort(np.random.default_rng(0).permutation(len(validation))[: sample_size(len(plan.spec.classes))])
        raw, seen = _outputs(plan, classifier, validation.take(rows), summary["weights"]["step"] > 0)
        honest = ~plan.leaks["validation"][rows]
        held_out.append(HeldOut(raw[honest], validation.labels[rows[honest]].toarray()))
    if splits and plan.config.eval.calibrate and plan.config.data.fold is None:
        held_out += from_folds() if from_folds else calibrating.out_of_fold(plan, classifier, summary)
        stepped = summary["weights"]["step"] > 0 and learns_features(plan.spec)
        reference, distances = calibrating.fit_reference(plan, classifier, seen, stepped)
        fitted = calibrating.fit_calibration(plan, held_out).model_copy(update={"distances": tuple(distances.tolist())})
        classifier = dataclasses.replace(classifier, spec=classifier.spec.with_calibration(fitted))
        contents[CALIBRATION] = json_bytes(fitted.model_dump())
        contents |= {} if reference is None else {REFERENCE: save({"features": reference})}
    calibration = classifier.spec.calibration
    if validation and raw is not None:
        known = [raw / calibration.temperature] if len(raw) == len(validation) else None
        found["validation"] = score(plan, classifier, "validation", known)
    if tested and "test" in splits:
        found["test"] = score(plan, classifier, "test")
    contents[OUTCOMES] = json_bytes({name: outcomes for name, (_, outcomes) in found.items()})
    metrics = {name: found[name][0] if name in found else None for name in ("validation", "test")}
    return {"calibration": calibration.model_dump(include={"temperature", "thresholds"}), **metrics}, contents


def score(
    plan: Plan, classifier: Classifier, name: str, scores: Iterable[np.ndarray] | None = None
) -> tuple[Metrics, str]:
    """A split's metrics, and for each example 1 if it was labelled rightly, else 0."""
    split = plan.dataset.splits[name]
    scores = scores or scores_of(classifier, split)
    metrics, right = assess(classifier.spec, split, scores, plan.config.eval, plan.leaks[name])
    about = {"split": name, "trained_on": plan.lineage.count(split)}
    return metrics | about, "".join(map("01".__getitem__, right.tolist()))


def _outputs(plan: Plan, classifier: Classifier, split: Split, stepped: bool) -> tuple[np.ndarray, Seen]:
    """The uncalibrated scores of all of the split, and the features of some."""
    is_kept = np.random.default_rng(0).permutation(len(split)) < calibrating.reference_size(plan)
    if not stepped:  # then the features are known already
        features = features_of(classifier, split)
        return classifier.head(features), Seen(split.take(np.flatnonzero(is_kept)), features[is_kept])
    scores, kept, start = [], [], 0
    with progress.track("Evaluating", len(split)) as advance:
        for batch, features in classifier.outputs(classifier.read(split)):
            scores.append(batch)
            kept.append(features[is_kept[start : start + len(batch)]])
            start += len(batch)
            advance(len(batch))
    return np.concatenate(scores), Seen(split.take(np.flatnonzero(is_kept)), np.concatenate(kept))
