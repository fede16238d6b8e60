"""How calibrated scores `[examples, classes]` are read."""

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from imgcls.config import Task
from imgcls.inference.spec import Spec

NEIGHBOURS = 5


def probabilities(task: Task, scores: np.ndarray) -> np.ndarray:
    scores = scores.astype(np.float64)
    return expit(scores) if task == "multilabel" else softmax(scores, axis=1)


def offsets(spec: Spec) -> np.ndarray:
    """The fitted thresholds as scores. Less these, the highest score wins, or in a multi-label task all from 0."""
    if spec.calibration.thresholds is None:
        return np.zeros(len(spec.classes))
    return np.pad(logit(spec.calibration.thresholds).clip(-1e30, 1e30), (int(spec.task == "binary"), 0))


def is_right(spec: Spec, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each example. In a multi-label task all of its labels must be."""
    leaning = scores - offsets(spec)
    if spec.task == "multilabel":
        return ((leaning >= 0) == (targets >= 0.5)).all(axis=1)
    return leaning.argmax(axis=1) == targets.argmax(axis=1)


def certainty(task: Task, scores: np.ndarray) -> np.ndarray:
    """The log odds of the likeliest label, which unlike its probability do not round to 1."""
    scores = np.sort(scores.astype(np.float64), axis=1)
    return scores[:, -1] if task == "multilabel" else scores[:, -1] - logsumexp(scores[:, :-1], axis=1)


def feature_distances(features: np.ndarray, reference: np.ndarray, excluded: np.ndarray | None = None) -> np.ndarray:
    """The mean cosine distance to the nearest few of a `reference` of unit length, but for the `excluded` pairs."""
    features = features.astype(np.float32)
    cosines = features @ reference.T.astype(np.float32) / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-12)
    count = min(NEIGHBOURS, len(reference))
    nearest = np.partition(cosines if excluded is None else np.where(excluded, -1, cosines), -count, axis=1)[:, -count:]
    return 1 - nearest.mean(axis=1, dtype=np.float64)


def true_labels(task: Task, targets: np.ndarray) -> np.ndarray:
    """`[examples, classes]` of bool. A soft label counts as its likeliest class."""
    return targets >= 0.5 if task == "multilabel" else targets.argmax(axis=1)[:, None] == np.arange(targets.shape[1])


def label_set(task: Task, scores: np.ndarray, least: float) -> np.ndarray:
    """Whether each label has the `least` probability. A task that gives one label always has its likeliest."""
    chances = probabilities(task, scores)
    return chances >= (least if task == "multilabel" else np.minimum(chances.max(axis=1, keepdims=True), least))


def answers(spec: Spec, scores: np.ndarray, top: int | None = None, least: float | None = None) -> list[np.ndarray]:
    """For each example the numbers of its labels, best first: the `top`, or those of the `least` probability or more.

    Without either, a multi-label task gives the labels from their thresholds, and the others give all.
    """
    leaning = scores - offsets(spec)
    ranked = np.argsort(-leaning if spec.task == "binary" else -scores, axis=1, kind="stable")
    if least is None and (top or spec.task != "multilabel"):
        return list(ranked[:, :top])
    chosen = leaning >= 0 if least is None else label_set(spec.task, scores, least)
    return [best[kept[best]] for best, kept in zip(ranked, chosen, strict=True)]
