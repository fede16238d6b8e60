"""Are the probabilities right?"""

import numpy as np

from imgcls.checks.scored import Result, Scored
from imgcls.decisions import certainty, offsets, probabilities
from imgcls.evaluation.calibration import LEAST_EXAMPLES, brier_score, fit_temperature, log_loss, sample_size
from imgcls.evaluation.metrics import calibration_bins, calibration_error

LEAST_CHANCE = 0.05  # in a multi-label task; the many labels below it would drown the rest


def reliability(data: Scored) -> Result:
    """`before` and `after` temperature scaling, and as `served`.

    For a model without a temperature, `after` shows what one would do: each half is scaled as suits the other.
    """
    task, temperature = data.spec.task, data.spec.calibration.temperature
    raw, after, source = data.scores * temperature, data.scores, "validation" if temperature != 1 else None
    if not source and len(raw) >= LEAST_EXAMPLES:
        order, after, source = np.random.default_rng(0).permutation(len(raw)), raw.copy(), "halves"
        fitted = [order[half::2][: sample_size(raw.shape[1])] for half in (1, 0)]
        temperatures = [fit_temperature(task, raw[rows], data.targets[rows]) for rows in fitted]
        for half, each in enumerate(temperatures):
            after[order[half::2]] /= each
        temperature = float(np.mean(temperatures))
    sides = {"before": _calibration(data, raw), "after": _calibration(data, after) if source else None}
    return {
        "temperature": temperature,
        "fitted_on": source,
        "served": "after" if source == "validation" else "before",
    } | sides


def coverage(data: Scored) -> Result:
    """The mean mark of the surest examples, by the share that is answered. Equally sure ones come together."""
    multilabel = data.spec.task == "multilabel"
    sureness = (
        abs(data.scores - offsets(data.spec)).min(axis=1) if multilabel else certainty(data.spec.task, data.scores)
    )
    order = np.argsort(-sureness)
    wanted = np.ceil(np.linspace(0.05, 1, 20) * len(order) - 1e-9).astype(int)
    counts = np.unique(np.searchsorted(-sureness[order], -sureness[order][wanted - 1], "right"))
    return {
        "answered": (counts / len(order)).tolist(),
        "mark": (data.marks[order].cumsum()[counts - 1] / counts).tolist(),
    }


def _calibration(data: Scored, scores: np.ndarray) -> Result:
    """Of the answers; or in a multi-label task of all labels but the unlikely, which count under `overlooked`."""
    chances, overlooked = probabilities(data.spec.task, scores), None
    if data.spec.task == "multilabel":
        kept = chances >= min(LEAST_CHANCE, chances.max())
        confidence, correct = chances[kept], data.targets[kept]
        overlooked = {"expected": float(chances[~kept].sum()), "present": float(data.targets[~kept].sum())}
    else:
        predicted = (data.scores - offsets(data.spec)).argmax(axis=1)
        confidence, correct = (each[np.arange(len(chances)), predicted] for each in (chances, data.targets))
    bins, random = calibration_bins(confidence), np.random.default_rng(0)
    counts = np.bincount(bins)
    claimed, met = (np.bincount(bins, each)[counts > 0] / counts[counts > 0] for each in (confidence, correct))
    counts = counts[counts > 0]
    by_chance = abs(random.binomial(counts, claimed.clip(0, 1), (1000, len(counts))) - counts * claimed).sum(axis=1)
    return {
        "ece": calibration_error(confidence, correct),
        "ece_by_chance": float(np.quantile(by_chance, 0.99) / len(confidence)),  # that right probabilities stay under
        "log_loss": log_loss(data.spec.task, scores.astype(float), data.targets),
        "brier": brier_score(data.spec.task, scores, data.targets),
        "confidence": float(confidence.mean()),
        "accuracy": float(correct.mean()),
        "overlooked": overlooked,
        "bins": {"confidence": claimed.tolist(), "accuracy": met.tolist(), "count": counts.tolist()},
    }
