"""How calibrated scores `[examples, classes]` are read."""

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from imgcls.config import Task
from imgcls.spec import Spec


def probabilities(task: Task, scores: np.ndarray) -> np.ndarray:
    scores = scores.astype(np.float64)
    return expit(scores) if task == "multilabel" else softmax(scores, axis=1)


def offsets(spec: Spec) -> np.ndarray:
    """The fitted thresholds as scores. Less these, the highest score wins, or in a multi-label task all from 0."""
    if spec.calibration.thresholds is None:
        return np.zeros(len(spec.classes))
    return np.pad(logit(spec.calibration.thresholds), (int(spec.task == "binary"), 0))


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
