"""Fit a temperature and thresholds to held-out scores. Each is kept only if it helps on scores that it has not seen."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, log_softmax

from imgcls.config import Task
from imgcls.decisions import certainty, probabilities
from imgcls.spec import Calibration

LEAST_EXAMPLES = 100
LEAST_OF_EACH_KIND = 10  # positives and negatives, for a label's threshold
LEAST_GAIN = 0.05  # of a threshold over giving the label to every image
FOLDS = 5
MOST_CERTAINTIES = 1000
MOST_SCORES = 2**22

# Of a decision, from its true positives, its false positives, and the numbers of positives and of negatives.
Merit = Callable[[Any, Any, int, int], Any]


def _label_f1(hits: Any, alarms: Any, positives: int, _: int) -> Any:
    return 2 * hits / (hits + alarms + positives)


BINARY_MERITS: dict[str, Merit] = {
    "top1": lambda hits, alarms, *_: hits - alarms,
    "balanced_accuracy": lambda hits, alarms, positives, negatives: hits / positives - alarms / negatives,
    "f1": lambda hits, alarms, positives, negatives: (
        _label_f1(hits, alarms, positives, 0) + _label_f1(negatives - alarms, positives - hits, negatives, 0)
    ),
}


def sample_size(classes: int) -> int:
    """More examples than this add time, and nothing to a calibration."""
    return max(MOST_SCORES // classes, 1000)


def calibrate(
    task: Task, scores: np.ndarray, targets: np.ndarray, metric: str = "top1", votes: bool = False
) -> Calibration:
    """A binary task's threshold serves `metric`, and those of a multi-label task each label's F1, or `exact_match`.

    The log loss of `votes` is mostly that of classes that got none, so their temperature serves the Brier score.
    """
    loss = brier_score if votes else log_loss
    scores, temperature, thresholds = scores.astype(np.float64), 1.0, None
    if len(scores) >= LEAST_EXAMPLES:
        unseen = scores.copy()
        for held in _folds(len(scores)):
            unseen[held] /= fit_temperature(task, scores[~held], targets[~held], loss)
        if loss(task, unseen, targets) < loss(task, scores, targets):
            temperature = fit_temperature(task, scores, targets, loss)
        scores /= temperature
        if task != "multiclass":
            margins, truth = (scores, targets) if task == "multilabel" else (np.diff(scores), targets[:, 1:])
            merit = BINARY_MERITS.get(metric, BINARY_MERITS["top1"])
            if task == "multilabel" and metric != "exact_match":
                merit = _label_f1
            cuts = np.array([_threshold(*pair, merit) for pair in zip(margins.T, truth.T >= 0.5, strict=True)])
            thresholds = tuple(expit(cuts.clip(-30, 30)).tolist()) if cuts.any() else None
    seen = certainty(task, scores)[np.random.default_rng(0).permutation(len(scores))[:MOST_CERTAINTIES]]
    return Calibration(temperature=temperature, thresholds=thresholds, certainties=tuple(np.sort(seen).tolist()))


def fit_temperature(
    task: Task, scores: np.ndarray, targets: np.ndarray, loss: Callable[..., float] | None = None
) -> float:
    """Of least log loss (Guo et al., 2017). Targets keep Platt's doubt, or a set with no error would drive it to 0."""
    doubt, scores = 1 / (len(scores) + 2), scores.astype(np.float64)
    soft = (1 - doubt) * targets + doubt / (2 if task == "multilabel" else targets.shape[1])
    found = minimize_scalar(
        lambda power: (loss or log_loss)(task, scores / np.exp(power), soft), bounds=(-7, 9), options={"xatol": 1e-3}
    )
    return float(np.exp(found.x))


def log_loss(task: Task, scores: np.ndarray, targets: np.ndarray) -> float:
    if task == "multilabel":
        return float(((1 - targets) * scores - log_expit(scores)).sum(axis=1).mean())
    return float(-(targets * log_softmax(scores, axis=1)).sum(axis=1).mean())


def brier_score(task: Task, scores: np.ndarray, targets: np.ndarray) -> float:
    return float(((probabilities(task, scores) - targets) ** 2).sum(axis=1).mean())


def _folds(count: int) -> Iterator[np.ndarray]:
    lots = np.random.default_rng(0).permutation(count) % FOLDS
    return (lots == fold for fold in range(FOLDS))


def _threshold(margins: np.ndarray, truth: np.ndarray, merit: Merit) -> float:
    """As a logit, so 0 changes nothing."""
    positives, negatives = int(truth.sum()), int((~truth).sum())
    if min(positives, negatives) < LEAST_OF_EACH_KIND:
        return 0.0
    unseen = margins.copy()
    for held in _folds(len(margins)):
        unseen[held] -= _best_cut(margins[~held], truth[~held], merit)
    new, old = (
        merit((each >= 0)[truth].sum(), (each >= 0)[~truth].sum(), positives, negatives) for each in (unseen, margins)
    )
    always = merit(positives, negatives, positives, negatives)  # by F1, always saying yes beats never saying it
    return _best_cut(margins, truth, merit) if new > max(old, always + LEAST_GAIN) else 0.0


def _best_cut(margins: np.ndarray, truth: np.ndarray, merit: Merit) -> float:
    """Halfway between two distinct margins."""
    order = np.argsort(-margins)
    margins, hits, alarms = margins[order], np.cumsum(truth[order]), np.cumsum(~truth[order])
    if not len(gaps := np.flatnonzero(margins[:-1] - margins[1:] > 1e-3)) or not hits[-1] or not alarms[-1]:
        return 0.0
    best = gaps[merit(hits[gaps], alarms[gaps], hits[-1], alarms[-1]).argmax()]
    return float(margins[best : best + 2].mean())
