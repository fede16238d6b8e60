"""Are the labels right? The scores must come from a model that never saw the labels that they judge."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit, logsumexp

from imgcls.checks.linear import out_of_fold, reduced
from imgcls.checks.scored import Result
from imgcls.data.dataset import Split
from imgcls.data.splitting import assign_folds, units
from imgcls.evaluation.calibration import sample_size
from imgcls.spec import Spec

FOLDS = 5
LEAST_CHANCE = 0.6  # of being wrong, for a flag
LEAST_NOISE = 0.005  # no labelling is taken to be perfect
MOST_NOISE = 0.35  # of disagreement; beyond it the model is likelier to be weak than the labels wrong
MOST_ERRORS = 0.85  # of a judge, over those of one that ignores the image
LEAST_EXAMPLES, LEAST_LISTED = 30, 200


def suspect_labels(spec: Spec, split: Split, scores: np.ndarray) -> Result | None:
    """The examples by the chance that their label is wrong: all that are flagged, and at least 200.

    A temperature and a rate of random mislabelling are fitted together, by their likelihood. Bayes's rule then gives
    each label's chance. A multi-label task has one rate for missing labels and one for extra ones, and an example
    counts by its most doubtful label.
    """
    multilabel = spec.task == "multilabel"
    present = np.flatnonzero(split.class_counts())
    if len(split) < LEAST_EXAMPLES or len(present) < (1 if multilabel else 2):
        return None
    scores, targets = scores[:, present], split.labels[:, present].toarray()
    given = targets >= 0.5 if multilabel else targets.argmax(axis=1)[:, None] == np.arange(len(present))
    point = _fit(scores, given, multilabel)
    right, wrong = _likelihoods(point, scores, given, multilabel)
    odds = right - wrong
    if multilabel:
        errors, trivial = ((scores >= 0) != given).mean(), np.minimum(given.mean(axis=0), 1 - given.mean(axis=0)).mean()
    else:
        errors, trivial = (scores.argmax(axis=1) != given.argmax(axis=1)).mean(), 1 - given.mean(axis=0).max()
    too_weak = bool(errors > min(MOST_ERRORS * trivial, MOST_NOISE))
    chances = expit(-odds.min(axis=1))
    flagged = (chances >= LEAST_CHANCE) & (not too_weak)

    def named(chosen: np.ndarray) -> str:
        return ", ".join(spec.classes[number].name for number in present[chosen])

    suspects, classes = [], np.arange(len(present))
    for row in np.argsort(odds.min(axis=1), kind="stable")[: max(flagged.sum(), LEAST_LISTED)].tolist():
        if multilabel:
            suggested = given[row] ^ (classes == odds[row].argmin())
        else:
            suggested = classes == np.where(given[row], -np.inf, scores[row]).argmax()
        about = {"id": split.ids[row], "given": named(given[row]), "suggested": named(suggested)}
        suspects.append(about | {"chance": float(chances[row]), "flagged": bool(flagged[row])})
    counts = {"count": len(split), "flagged": int(flagged.sum())}
    return counts | {"noise": float(expit(point[1:].max())), "too_weak": too_weak, "suspects": suspects}


def _likelihoods(point: np.ndarray, scores: np.ndarray, given: np.ndarray, multilabel: bool) -> tuple[np.ndarray, ...]:
    """The log chances that a label is given and right, and given and wrong: in one column, or one for each label.

    `point` has the log of the temperature, and the log odds of each rate.
    """
    scaled, missing, extra = scores / np.exp(point[0]), point[1], point[-1]
    if multilabel:
        odds = np.where(given, scaled, -scaled)
        kept, changed = log_expit(-np.where(given, missing, extra)), log_expit(np.where(given, extra, missing))
    else:
        odds = (scaled[given] - logsumexp(np.where(given, -np.inf, scaled), axis=1))[:, None]
        kept, changed = log_expit(-missing), log_expit(missing) - np.log(scores.shape[1] - 1)
    return log_expit(odds) + kept, log_expit(-odds) + changed


def _fit(scores: np.ndarray, given: np.ndarray, multilabel: bool) -> np.ndarray:
    rows = np.random.default_rng(0).permutation(len(scores))[: sample_size(scores.shape[1])]
    scores, given, rates = scores[rows].astype(float), given[rows], 1 + multilabel

    def surprise(point: np.ndarray) -> float:
        return float(-np.logaddexp(*_likelihoods(point, scores, given, multilabel)).mean())

    start = np.log(scores.std(axis=None if multilabel else 1).mean() / 2 + 1e-6)
    least = logit(LEAST_NOISE / (scores.shape[1] if multilabel else 1))
    bounds = [(start - 4, start + 6), *[(least, 0)] * rates]
    return minimize(surprise, [start, *[-3.0] * rates], method="L-BFGS-B", bounds=bounds).x


def out_of_fold_scores(spec: Spec, split: Split, features: np.ndarray) -> np.ndarray | None:
    """By a linear model of `features` that have seen no label. Copies and groups stay in one fold."""
    if len(split) < LEAST_EXAMPLES or units(split, 0).max() + 1 < 2 * FOLDS:
        return None
    present, scores = np.flatnonzero(split.class_counts()), np.zeros((len(split), len(spec.classes)), np.float32)
    if len(present):
        targets = split.labels[:, present].toarray()
        scores[:, present] = out_of_fold(reduced(features), targets, assign_folds(split, FOLDS, 0))
    return logit(scores.clip(0.01, 0.99)) if spec.task == "multilabel" else scores
