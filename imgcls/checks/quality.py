"""How good is it? Metrics with their intervals, confusions, and precision against recall."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np
from scipy.special import log_expit, logit, logsumexp

from imgcls.checks.scored import NORMAL_95, Result, Scored, row_slices, share
from imgcls.evaluation.metrics import per_example, summarised
from imgcls.evaluation.scoring import judge
from imgcls.inference.decisions import offsets
from imgcls.inference.spec import Calibration

SHOWN = ("top1", "top5", "balanced_accuracy", "roc_auc", "pr_auc", "map", "exact_match", "f1", "loss")
COUNTED = ("top1", "top5", "exact_match")
RESAMPLES, RESAMPLED_NUMBERS = 200, 2**28
MOST_CONFUSIONS, MOST_CURVES, EXAMPLES = 8, 8, 6


def quality(data: Scored) -> Result:
    """The metrics of `imgcls.eval`, with 95% confidence intervals and a trivial baseline.

    `top1`, `top5` and `exact_match` get Wilson intervals. The others get `value ± 1.96 * standard_error`, from a
    bootstrap over the examples.

    Args:
      data: the result of `scored`.

    Returns:
      The metrics, and `intervals`, which has `value`, `low`, `high` and `trivial` for each of the main ones. `trivial`
      is the score of a model that ignores the image and always predicts the split's class frequencies.

    Example:
      >>> data = checks.scored(imgcls.load("runs/digits"), imgcls.examples("runs/digits"))
      >>> accuracy = checks.quality(data)["intervals"]["top1"]
      >>> accuracy["low"] > accuracy["trivial"]
      True
    """
    spec, parts = data.spec, row_slices(data.scores)
    metrics = judge(spec, data.split, (data.scores[rows] for rows in parts))
    shares = (data.split.class_counts() / len(data.split)).clip(1e-9, 1 - 1e-9)
    constant = np.broadcast_to(logit(shares) if spec.task == "multilabel" else np.log(shares), data.scores.shape)
    trivial = judge(spec.with_calibration(Calibration()), data.split, (constant[rows] for rows in parts))
    # A mean F1 counts 0 for each class that is predicted and that the data lacks.
    idle = ["top5"] * (len(spec.classes) <= 5) + ["f1"] * (0 in metrics["per_class"]["count"])
    names = [name for name in SHOWN if metrics.get(name) is not None and name not in idle]
    errors, intervals = _standard_errors(data, [name for name in names if name not in COUNTED]), {}
    for name in names:
        value, margin = metrics[name], NORMAL_95 * errors.get(name, 0)
        bounds = {"low": max(value - margin, 0), "high": min(value + margin, math.inf if name == "loss" else 1)}
        if name != "loss" and margin < 1e-9:  # a count, or a score that no resample of so few examples changes
            bounds = share(min(value, 1), metrics["count"])
        intervals[name] = {"value": value, "low": bounds["low"], "high": bounds["high"], "trivial": trivial[name]}
    return metrics | {"intervals": intervals}


def confusions(data: Scored) -> list[Result]:
    """The eight commonest kinds of mistake.

    Args:
      data: the result of `scored`.

    Returns:
      A dict for each, commonest first, with the `true` and the `predicted` class, its `count`, and the `ids` of its six
      most confident examples. In a multi-label task, `predicted` is None for a missed label, `true` for an extra one.

    Example:
      >>> data = checks.scored(imgcls.load("runs/digits"), imgcls.examples("runs/digits"))
      >>> list(checks.confusions(data)[0])
      ['true', 'predicted', 'count', 'ids']
    """
    names = data.names
    if data.spec.task == "multilabel":
        leaning = data.scores - offsets(data.spec)
        rows, labels = np.nonzero((leaning >= 0) != (data.targets >= 0.5))
        missed, sureness = leaning[rows, labels] < 0, abs(leaning[rows, labels])
        true, predicted = np.where(missed, labels, -1), np.where(missed, -1, labels)
    else:
        rows = np.flatnonzero(data.marks == 0)
        true, predicted = data.truth[rows], data.predicted[rows]
        sureness = data.scores[rows, predicted] - data.scores[rows, true]
    counts, found = Counter(zip(true.tolist(), predicted.tolist(), strict=True)), []
    for (first, second), count in counts.most_common(MOST_CONFUSIONS):
        own = np.flatnonzero((true == first) & (predicted == second))
        ids = data.split.ids[rows[own[np.argsort(-sureness[own], kind="stable")[:EXAMPLES]]]]
        pair = {"true": names[first] if first >= 0 else None, "predicted": names[second] if second >= 0 else None}
        found.append(pair | {"count": count, "ids": ids.tolist()})
    return found


def precision_recall(data: Scored) -> list[Result]:
    """One-against-rest precision-recall curves for the eight hardest classes, or for a binary task's positive class.

    The precision is interpolated: at each recall, it is the best that is reached at that recall or above.

    Args:
      data: the result of `scored`.

    Returns:
      A dict for each `class`, lowest `average_precision` first. `recall` and `precision` are lists of 100 values.

    Example:
      >>> data = checks.scored(imgcls.load("runs/digits"), imgcls.examples("runs/digits"))
      >>> hardest = checks.precision_recall(data)[0]
      >>> hardest["recall"][:3]
      [0.01, 0.02, 0.03]
    """
    from sklearn.metrics import precision_recall_curve

    multilabel = data.spec.task == "multilabel"
    rivals = slice(1 if data.spec.task == "binary" else None)
    totals = 0 if multilabel else data.by_rows(lambda scores, _: logsumexp(scores[:, rivals].astype(float), axis=1))

    def column(number: int) -> tuple[np.ndarray, np.ndarray]:
        """Where the class is present, and what rises with its probability."""
        return data.targets[:, number] >= 0.5 if multilabel else data.truth == number, data.scores[:, number] - totals

    def area(number: int) -> float:
        truth, chances = column(number)
        return float(_average_precisions(chances[:, None], truth[:, None])(np.ones(len(truth)))[0])

    present = np.flatnonzero((data.targets >= 0.5).any(axis=0)) if multilabel else np.unique(data.truth)
    areas, curves = {number: area(number) for number in present.tolist() if number or data.spec.task != "binary"}, []
    for number in sorted(areas, key=areas.__getitem__)[:MOST_CURVES]:
        precision, recall, _ = precision_recall_curve(*column(number))
        recalls = np.linspace(0.01, 1, 100)
        best = np.maximum.accumulate(precision)[np.searchsorted(-recall, -recalls + 1e-12, "right") - 1]
        curve = {"recall": recalls.round(2).tolist(), "precision": best.round(4).tolist()}
        curves.append({"class": data.names[number], "average_precision": float(areas[number])} | curve)
    return curves


def _standard_errors(data: Scored, names: list[str]) -> dict[str, float]:
    """By the bootstrap over examples."""
    count, random = len(data.scores), np.random.default_rng(0)
    if data.spec.task == "multilabel":
        measure, draws = _multilabel_measure(data), int(np.clip(RESAMPLED_NUMBERS // data.scores.size, 30, RESAMPLES))
    else:
        measure, draws = _single_label_measure(data), RESAMPLES
    drawn = [measure(random.integers(count, size=count)) for _ in range(draws)]
    return {name: float(np.std([each[name] for each in drawn if each[name] is not None] or [0])) for name in names}


def _single_label_measure(data: Scored) -> Callable[[np.ndarray], Result]:
    parts = [per_example(scores, targets, offsets(data.spec)) for scores, targets in data.parts()]
    columns = list(map(np.concatenate, zip(*parts, strict=True)))
    return lambda rows: summarised([each[rows] for each in columns], len(data.names), data.spec.task == "binary")


def _multilabel_measure(data: Scored) -> Callable[[np.ndarray], Result]:
    truth, chosen = data.targets >= 0.5, data.scores >= offsets(data.spec)
    areas = _average_precisions(data.scores, truth)
    losses = ((1 - data.targets) * data.scores - log_expit(data.scores)).sum(axis=1)

    def measure(rows: np.ndarray) -> Result:
        weights = np.bincount(rows, minlength=len(truth)).astype(np.float32)
        positives, given, hits = (weights @ each for each in (truth, chosen, truth & chosen))
        occurs = positives + given > 0
        return {
            "loss": losses[rows].mean(),
            "map": areas(weights)[positives > 0].mean() if positives.any() else None,
            "f1": (2 * hits[occurs] / (positives + given)[occurs]).mean() if occurs.any() else None,
        }

    return measure


def _average_precisions(scores: np.ndarray, truth: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From the examples' weights to each class's average precision. It sorts once for all of them."""
    classes = []
    for column, present in zip(scores.T, truth.T, strict=True):
        positives = np.flatnonzero(present)[np.argsort(-column[present], kind="stable")]
        levels = -column[positives]
        # For each example the first positive that is not above it, and for each positive the last of its ties.
        places, ends = np.searchsorted(levels, -column).astype(np.int32), np.searchsorted(levels, levels, "right") - 1
        classes.append((positives, places, ends))

    def areas(weights: np.ndarray) -> np.ndarray:
        found = np.zeros(len(classes))
        for number, (positives, places, ends) in enumerate(classes):
            above, own = np.bincount(places, weights, len(positives)).cumsum()[: len(positives)], weights[positives]
            found[number] = own @ (own.cumsum()[ends] / np.maximum(above, 1e-9)) / max(own.sum(), 1e-9)
        return found

    return areas
