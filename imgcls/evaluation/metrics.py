"""Metrics from batches of scores and targets, both `[examples, classes]`. What is undefined is None."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.special import log_expit, log_softmax

from imgcls.evaluation.summaries import Metrics, positive_figures

Batches = Iterable[tuple[np.ndarray, np.ndarray]]

CALIBRATION_BINS = 15
DENSE_CONFUSION_LIMIT = 1000


def single_label_metrics(batches: Batches, names: list[str], binary: bool = False, offsets: Any = 0.0) -> Metrics:
    """It keeps a few numbers for each example, never all of its scores. See `decisions.offsets`."""
    parts = [per_example(scores, targets, offsets) for scores, targets in batches]
    columns = list(map(np.concatenate, zip(*parts, strict=True)))
    confusion = _confusion(columns[0], columns[1], len(names))
    positive = {"positive_class": names[1]} if binary else {}
    return summarised(columns, len(names), binary) | positive | {"class_names": names, "confusion": confusion}


def summarised(columns: list[np.ndarray], classes: int, binary: bool) -> Metrics:
    """Of what `per_example` gives."""
    truth, predicted, rank, loss, confidence, margin = columns
    support, chosen, hits = (np.bincount(values, minlength=classes) for values in (truth, predicted, truth[rank == 0]))
    averages, per_class = _precision_and_recall(support, chosen, hits)
    metrics = {
        "count": len(truth),
        "loss": float(loss.mean()),
        **{f"top{k}": float((rank < k).mean()) for k in range(1, 6)},
        "balanced_accuracy": float((hits[support > 0] / support[support > 0]).mean()),
        **averages,
        "ece": calibration_error(confidence, rank == 0),
    }
    if binary:
        from sklearn.metrics import roc_auc_score

        metrics |= positive_figures(per_class)
        metrics["roc_auc"] = float(roc_auc_score(truth, margin)) if support.all() else None
        metrics["pr_auc"] = _average_precision(truth == 1, margin)
    per_class["accuracy"] = per_class["recall"]
    return metrics | {"per_class": per_class}


def multilabel_metrics(batches: Batches, names: list[str], offsets: Any = 0.0) -> Metrics:
    scores, targets = map(np.concatenate, zip(*batches, strict=True))
    truth, predicted = targets >= 0.5, scores >= offsets
    averages, per_class = _precision_and_recall(
        truth.sum(axis=0), predicted.sum(axis=0), (truth & predicted).sum(axis=0)
    )
    per_class["average_precision"] = [_average_precision(*pair) for pair in zip(truth.T, scores.T, strict=True)]
    defined = [value for value in per_class["average_precision"] if value is not None]
    return {
        "count": len(truth),
        "loss": float(-(targets * log_expit(scores) + (1 - targets) * log_expit(-scores)).sum(axis=1).mean()),
        "map": float(np.mean(defined)) if defined else None,
        "exact_match": float((truth == predicted).all(axis=1).mean()),
        **averages,
        "class_names": names,
        "per_class": per_class,
    }


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The gap between confidence and accuracy, over bins of equal width, weighted by their size (Guo et al., 2017)."""
    return float(abs(np.bincount(calibration_bins(confidence), confidence - correct)).sum() / len(confidence))


def calibration_bins(confidence: np.ndarray) -> np.ndarray:
    return np.ceil(confidence * CALIBRATION_BINS).astype(int).clip(1, CALIBRATION_BINS)


def per_example(scores: np.ndarray, targets: np.ndarray, offsets: Any) -> tuple[np.ndarray, ...]:
    truth, log_probabilities, leaning = targets.argmax(axis=1), log_softmax(scores, axis=1), scores - offsets
    own, predicted = np.take_along_axis(leaning, truth[:, None], axis=1), leaning.argmax(axis=1)
    # A tie goes to the earlier class, as it does in argmax.
    ahead = (leaning > own) | ((leaning == own) & (np.arange(scores.shape[1]) < truth[:, None]))
    loss = -(targets * log_probabilities).sum(axis=1)
    confidence = np.exp(log_probabilities[np.arange(len(scores)), predicted])
    return truth, predicted, ahead.sum(axis=1), loss, confidence, scores[:, -1] - scores[:, 0]


def _precision_and_recall(support: np.ndarray, chosen: np.ndarray, hits: np.ndarray) -> tuple[Metrics, Metrics]:
    """Means over the classes that occur or are predicted, where 0/0 counts as 0; and the values by class."""
    averages, per_class = {}, {"count": support.tolist()}
    occurs = support + chosen > 0
    for name, totals in {"precision": chosen, "recall": support, "f1": (support + chosen) / 2}.items():
        values = np.divide(hits, totals, out=np.zeros(len(hits)), where=totals > 0)
        averages[name] = float(values[occurs].mean()) if occurs.any() else None
        per_class[name] = [value if total else None for value, total in zip(values.tolist(), totals, strict=True)]
    return averages, per_class


def _average_precision(truth: np.ndarray, scores: np.ndarray) -> float | None:
    from sklearn.metrics import average_precision_score

    return float(average_precision_score(truth, scores)) if truth.any() else None


def _confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> list[list[int]] | dict[str, list[int]]:
    matrix = coo_array((np.ones(len(truth), int), (truth, predicted)), shape=(classes, classes))
    if classes <= DENSE_CONFUSION_LIMIT:
        return matrix.toarray().tolist()
    matrix.sum_duplicates()
    return {"true": matrix.row.tolist(), "predicted": matrix.col.tolist(), "count": matrix.data.tolist()}
