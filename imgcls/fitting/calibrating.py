"""Calibrate a run whose weights are final, on images that they have not learnt. The test split is never among them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from imgcls.data.dataset import Split
from imgcls.data.splitting import assign_folds, units
from imgcls.evaluation import calibration
from imgcls.evaluation.features import features_of
from imgcls.fitting.planning import Plan
from imgcls.inference.classifier import Classifier
from imgcls.inference.decisions import feature_distances
from imgcls.inference.spec import Calibration
from imgcls.runtime import cluster
from imgcls.runtime.progress import say

ENOUGH, ENOUGH_OF_A_LABEL = 500, 50  # validation images, with which out-of-fold scores would add little
MOST_REFITTED, MOST_FOR_A_BASELINE = 20_000, 2**23  # images; numbers in their features
LEAST_REFERENCE, USUAL_REFERENCE, REFERENCE_NUMBERS = 256, 1000, 2**22  # images, images, and all of their features


class HeldOut(NamedTuple):
    """Uncalibrated scores and their targets, both `[examples, classes]`."""

    scores: np.ndarray
    targets: np.ndarray


class Seen(NamedTuple):
    """Images with their features."""

    split: Split
    features: np.ndarray


def out_of_fold(plan: Plan, classifier: Classifier, summary: dict[str, Any]) -> list[HeldOut]:
    """Scores of the training images from heads that were fitted without them, if those are needed and cheap."""
    train, validation, spec = plan.dataset.splits["train"], plan.dataset.splits.get("validation"), plan.spec
    is_probe = summary["weights"]["step"] == 0 and (summary["head"] or {}).get("from") == "probe"
    rarest = validation.class_counts().min() if validation and spec.task != "multiclass" else ENOUGH_OF_A_LABEL
    if (plan.job and not is_probe) or (len(validation or ()) >= ENOUGH and rarest >= ENOUGH_OF_A_LABEL):
        return []
    most = min(MOST_REFITTED, calibration.sample_size(len(spec.classes)))
    if not calibration.LEAST_FOR_FOLDS <= len(train) <= most or units(train, 0).max() < calibration.FOLDS:
        return []
    if (is_new := ~plan.lineage.of_features().has(train)).sum() < calibration.LEAST_FOR_FOLDS:
        return []
    if not (refit := _refit(plan, classifier, summary)):
        return []
    features, folds, found = features_of(classifier, train), assign_folds(train, calibration.FOLDS, 0), []
    for fold in range(calibration.FOLDS):
        rest = train.take(np.flatnonzero(folds != fold))
        is_known = train.labels @ (rest.class_counts() == 0) == 0  # a class of one image cannot be scored fairly
        if len(held := np.flatnonzero((folds == fold) & is_new & is_known)):
            found.append(HeldOut(refit(features[folds != fold], rest)(features[held]), train.labels[held].toarray()))
    return found


def _refit(plan: Plan, classifier: Classifier, summary: dict[str, Any]) -> Callable[..., Any] | None:
    """From features and their examples to a function that gives scores."""
    if plan.job:
        from imgcls.training.probe import probe_scorer

        return functools.partial(probe_scorer, plan.job, summary["head"]["penalty"])
    from imgcls.baselines import head_scorer

    train = plan.dataset.splits["train"]
    is_small = len(train) * features_of(classifier, train.sample(1), cached=False).size <= MOST_FOR_A_BASELINE
    return functools.partial(head_scorer, plan.spec, plan.config.seed) if is_small else None


def fit_calibration(plan: Plan, held_out: list[HeldOut]) -> Calibration:
    """It says what was fitted, or why nothing was."""
    spec, options = plan.spec, plan.config.eval
    if not held_out or not sum(len(each.scores) for each in held_out):
        why = "all validation images are leaks" if held_out else "there is no validation split. Set data.validation"
        say(f"No temperature or threshold was fitted, since {why}.")
        return Calibration()
    metric = plan.metric if plan.is_former else options.metric
    scores, targets = map(np.concatenate, zip(*held_out, strict=True))
    fitted = calibration.calibrate(spec.task, scores, targets, metric, spec.family.votes)
    if options.min_precision or options.min_recall:
        fitted = calibration.with_promise(spec.with_calibration(fitted), scores, targets, options)
    parts = [f"a temperature of {fitted.temperature:.3g}"] * (fitted.temperature != 1)
    if fitted.thresholds and spec.positive_class:
        parts.append(f"a threshold of {fitted.thresholds[0]:.3g} for {spec.positive_class!r}")
    elif fitted.thresholds:
        parts.append(f"thresholds for {sum(each != 0.5 for each in fitted.thresholds):,} of {spec.outputs:,} labels")
    if parts:
        rest = " No threshold was fitted." * (spec.task != "multiclass" and not fitted.thresholds)
        say(f"Fitted {' and '.join(parts)}, on {len(scores):,} held-out images.{rest}")
    else:
        why = "are too few" if len(scores) < calibration.LEAST_EXAMPLES else "show no gain from one"
        say(f"No temperature or threshold was fitted: the {len(scores):,} held-out images {why}.")
    return Calibration(**cluster.gather(fitted.model_dump())[0])


def reference_size(plan: Plan) -> int:
    """How many images stand for what the model knows, unless their features are very wide."""
    return max(USUAL_REFERENCE, 4 * len(plan.spec.classes))


def fit_reference(plan: Plan, classifier: Classifier, validation: Seen | None, stepped: bool) -> tuple[Any, np.ndarray]:
    """The features that an unknown image is far from, and the sorted distances from those of images that are known.

    Training images fill the reference up. They show no distance if the features have learnt them.
    """
    if plan.spec.family.features_are_pixels:  # its features are the images, which must not be given away
        return None, np.zeros(0)
    train, seen = plan.dataset.splits["train"], [validation] if validation else []
    count = len(validation.split) if validation else 0
    wanted = LEAST_REFERENCE if stepped else reference_size(plan)
    if count < wanted and (count or not stepped):
        extra = train.sample(wanted - count)
        seen.append(Seen(extra, features_of(classifier, extra, cached=not stepped)))
    if not seen:
        return None, np.zeros(0)
    is_new = np.concatenate([~plan.lineage.of_features().has(each.split) for each in seen])
    is_new[count:] &= not stepped
    groups = np.concatenate([2 * units(each.split, 0) + number for number, each in enumerate(seen)])
    features, order = (
        np.concatenate([each.features for each in seen]),
        np.random.default_rng(0).permutation(len(groups)),
    )
    kept, asked = order[: REFERENCE_NUMBERS // features.shape[1]], order[is_new[order]][: calibration.MOST_KEPT]
    if not len(asked) or len(np.unique(groups[kept])) < calibration.LEAST_FOR_FOLDS:
        return None, np.zeros(0)
    lengths = np.linalg.norm(features[kept].astype(np.float32), axis=1, keepdims=True)
    reference = (features[kept] / lengths.clip(min=1e-12)).astype(np.float16)
    return reference, np.sort(feature_distances(features[asked], reference, groups[asked, None] == groups[kept]))
