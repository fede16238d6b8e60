"""Fit a temperature and thresholds to held-out scores. Each is kept only if it helps on scores that it has not seen."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, log_softmax

from imgcls.config import Task
from imgcls.config.schema import Eval
from imgcls.inference.decisions import certainty, probabilities, true_labels
from imgcls.inference.spec import Calibration, Spec, conformal_rank
from imgcls.runtime.errors import listing
from imgcls.runtime.progress import say

LEAST_EXAMPLES, LEAST_FOR_FOLDS = 50, 20  # for a temperature; for out-of-fold scores
LEAST_OF_EACH_KIND = 5  # positives and negatives, for a label's threshold
LEAST_GAIN = 0.05  # of a threshold over giving the label to every image
FOLDS = 5
MOST_KEPT = 2000  # values of held-out images, as a scale for those of others
SLACK = 1e-3  # of a logit, between a threshold and the score that it is to let through
MOST_SCORES = 2**22

Loss = Callable[[Task, np.ndarray, np.ndarray], float]
# Of a decision, from its true positives, its false positives, and the numbers of positives and of negatives.
Merit = Callable[[Any, Any, int, int], Any]
MERITS: dict[str, Merit] = {
    "f1": lambda hits, alarms, positives, _: 2 * hits / (hits + alarms + positives),
    "top1": lambda hits, alarms, *_: hits - alarms,
    "balanced_accuracy": lambda hits, alarms, positives, negatives: hits / positives - alarms / negatives,
    "exact_match": lambda hits, alarms, *_: hits - alarms,
}


def sample_size(classes: int) -> int:
    """More examples than this add time, and nothing to a calibration."""
    return max(MOST_SCORES // classes, 400)


def calibrate(
    task: Task, scores: np.ndarray, targets: np.ndarray, metric: str | None = None, votes: bool = False
) -> Calibration:
    """A threshold serves its label's F1, unless `metric` is another of MERITS.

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
        cuts = [_threshold(*pair, MERITS.get(metric or "", MERITS["f1"])) for pair in _by_label(task, scores, targets)]
        thresholds = _as_thresholds(cuts) if any(cuts) else None
    kept = np.random.default_rng(0).permutation(len(scores))[:MOST_KEPT]
    scores, targets = scores[kept], targets[kept]
    own = np.where(true_labels(task, targets), probabilities(task, scores), 1).min(axis=1)
    own *= 1 - 1e-4  # so that rounding cannot break a tie
    return Calibration(
        temperature=temperature,
        thresholds=thresholds,
        certainties=tuple(np.sort(certainty(task, scores)).tolist()),
        true_probabilities=tuple(np.sort(own).tolist()),
    )


def with_promise(spec: Spec, scores: np.ndarray, targets: np.ndarray, options: Eval) -> Calibration:
    """The spec's calibration, with thresholds that give each label the precision or the recall that is asked for."""
    pairs = _by_label(spec.task, scores.astype(np.float64) / spec.calibration.temperature, targets)
    kind, wanted = ("recall", options.min_recall) if options.min_recall else ("precision", options.min_precision or 0)
    find_cut = _for_recall if options.min_recall else _for_precision
    cuts, kept = zip(*(find_cut(*pair, wanted) for pair in pairs), strict=True)
    if short := [entry.name for entry, is_kept in zip(spec.classes[-spec.outputs :], kept, strict=True) if not is_kept]:
        say(
            f"The held-out images cannot promise a {kind} of {wanted:g} for {listing(short)}, so the threshold only "
            "comes as near as they allow. That takes more images of the class, or a better model."
        )
    return spec.calibration.model_copy(update={"thresholds": _as_thresholds(cuts)})


def _by_label(task: Task, scores: np.ndarray, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The logits of each label that has a threshold, and where it is present."""
    margins, truth = (scores, targets) if task == "multilabel" else (np.diff(scores), targets[:, 1:])
    return zip(margins.T, truth.T >= 0.5, strict=True)


def _as_thresholds(cuts: Sequence[float]) -> tuple[float, ...]:
    return tuple(expit(np.clip(cuts, -700, 30)).tolist())


def _for_recall(margins: np.ndarray, truth: np.ndarray, wanted: float) -> tuple[float, bool]:
    """With too few positives to promise it, the cut lies below them all, and no higher than the ordinary one."""
    positives = np.sort(margins[truth])
    if rank := conformal_rank(1 - wanted, len(positives)):
        return float(positives[rank - 1] - SLACK), True
    return float(positives.min(initial=SLACK) - SLACK), False


def _for_precision(margins: np.ndarray, truth: np.ndarray, wanted: float) -> tuple[float, bool]:
    """The lowest cut that would keep it with one more false alarm, which makes up for choosing the lowest."""
    order = np.argsort(-margins)
    ends = np.flatnonzero(np.diff(margins[order], append=-np.inf) < -2 * SLACK)
    precisions = np.cumsum(truth[order])[ends] / (ends + 2)
    best = np.flatnonzero(precisions >= min(wanted, precisions.max()))[-1]
    return float(margins[order][ends[best]] - SLACK) if truth.any() else 0.0, bool(precisions[best] >= wanted)


def log_loss(task: Task, scores: np.ndarray, targets: np.ndarray) -> float:
    if task == "multilabel":
        return float(((1 - targets) * scores - log_expit(scores)).sum(axis=1).mean())
    return float(-(targets * log_softmax(scores, axis=1)).sum(axis=1).mean())


def brier_score(task: Task, scores: np.ndarray, targets: np.ndarray) -> float:
    return float(((probabilities(task, scores) - targets) ** 2).sum(axis=1).mean())


def fit_temperature(task: Task, scores: np.ndarray, targets: np.ndarray, loss: Loss = log_loss) -> float:
    """Of least log loss (Guo et al., 2017). Targets keep Platt's doubt, or a set with no error would drive it to 0."""
    doubt, scores = 1 / (len(scores) + 2), scores.astype(np.float64)
    soft = (1 - doubt) * targets + doubt / (2 if task == "multilabel" else targets.shape[1])
    found = minimize_scalar(
        lambda power: loss(task, scores / np.exp(power), soft), bounds=(-7, 9), options={"xatol": 1e-3}
    )
    return float(np.exp(found.x))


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
