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
LEAST_CHANCE = 0.8  # of being wrong, for a flag
MOST_NOISE = 0.35  # beyond it the model is likelier to be weak than the labels wrong
LEAST_EXAMPLES, LEAST_LISTED = 30, 200


def suspect_labels(spec: Spec, split: Split, scores: np.ndarray) -> Result | None:
    """The examples by the chance that their label is wrong: all that are flagged, and at least 200.

    A temperature and a rate of random mislabelling are fitted together, by their likelihood. Bayes's rule then gives
    each label's chance. A multi-label example counts by its most doubtful label.
    """
    if len(split) < LEAST_EXAMPLES:
        return None
    targets, multilabel = split.labels.toarray(), spec.task == "multilabel"
    given, others = targets.argmax(axis=1), 1 if multilabel else max(int(targets.any(axis=0).sum()) - 1, 1)

    def odds(temperature: float, rows: np.ndarray) -> np.ndarray:
        """The log odds of the given labels."""
        scaled = scores[rows].astype(float) / temperature
        if multilabel:
            return np.where(targets[rows] >= 0.5, scaled, -scaled)
        own = given[rows, None] == np.arange(scores.shape[1])
        return (scaled[own] - logsumexp(np.where(own, -np.inf, scaled), axis=1))[:, None]

    def surprise(point: np.ndarray) -> float:
        found, noise = odds(np.exp(point[0]), sample), point[1]
        right, wrong = log_expit(found) + log_expit(-noise), log_expit(-found) + log_expit(noise) - np.log(others)
        return float(-np.logaddexp(right, wrong).mean())

    sample = np.random.default_rng(0).permutation(len(split))[: sample_size(scores.shape[1])]
    start = np.array([np.log(scores[sample].std(axis=-1 if not multilabel else None).mean() / 2 + 1e-6), -4.0])
    power, noise = minimize(surprise, start, method="L-BFGS-B", bounds=[(start[0] - 4, start[0] + 6), (-12, 0)]).x
    found = odds(np.exp(power), np.arange(len(split)))
    least, too_weak = found.min(axis=1), bool(expit(noise) > MOST_NOISE)
    chances = expit(noise - np.log(others) - least)
    flagged = (chances >= LEAST_CHANCE) & (not too_weak)
    names, suspects = [entry.name for entry in spec.classes], []
    for row in np.argsort(least, kind="stable")[: max(flagged.sum(), LEAST_LISTED)].tolist():
        if multilabel:
            own, doubted = targets[row] >= 0.5, np.arange(len(names)) == found[row].argmin()
            labels = [", ".join(names[number] for number in np.flatnonzero(each)) for each in (own, own ^ doubted)]
        else:
            labels = [
                names[given[row]],
                names[np.where(np.arange(len(names)) == given[row], -np.inf, scores[row]).argmax()],
            ]
        about = {"id": split.ids[row], "given": labels[0], "suggested": labels[1]}
        suspects.append(about | {"chance": float(chances[row]), "flagged": bool(flagged[row])})
    counts = {"count": len(split), "flagged": int(flagged.sum())}
    return counts | {"noise": float(expit(noise)), "too_weak": too_weak, "suspects": suspects}


def out_of_fold_scores(spec: Spec, split: Split, features: np.ndarray) -> np.ndarray | None:
    """By a linear model of `features` that have seen no label. Copies and groups stay in one fold."""
    if len(split) < LEAST_EXAMPLES or units(split, 0).max() + 1 < 2 * FOLDS:
        return None
    present, scores = np.flatnonzero(split.class_counts()), np.zeros((len(split), len(spec.classes)), np.float32)
    if len(present):
        targets = split.labels[:, present].toarray()
        scores[:, present] = out_of_fold(reduced(features), targets, assign_folds(split, FOLDS, 0))
    return logit(scores.clip(0.01, 0.99)) if spec.task == "multilabel" else scores
