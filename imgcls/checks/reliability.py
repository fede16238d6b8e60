"""Are the probabilities right?"""

import contextlib
import functools

import numpy as np

from imgcls.checks.scored import Result, Scored, estimate, row_slices
from imgcls.evaluation.calibration import brier_score, fit_temperature, log_loss, sample_size
from imgcls.evaluation.metrics import calibration_bins, calibration_error
from imgcls.inference.decisions import certainty, label_set, offsets, probabilities, true_labels
from imgcls.inference.spec import Spec
from imgcls.runtime.errors import UserError

PROMISES = (0.9, 0.95, 0.99)
LEAST_FOR_HALVES = 100
LEAST_CHANCE = 0.05  # in a multi-label task; the many labels below it would drown the rest


def reliability(data: Scored) -> Result:
    """How well the probabilities are calibrated, before and after temperature scaling.

    The expected calibration error is `sum(count * abs(accuracy - confidence)) / sum(count)` over 15 equal bins. For a
    model without a temperature, `after` shows what one would do: each half of the examples is scaled by a temperature
    that is fitted on the other half. That needs 100 examples.

    Args:
      data: the result of `scored`.

    Returns:
      The `temperature`, what it was `fitted_on` ("validation", "halves" or None), and which of `before` and `after` is
      `served`. Those two have `ece`, `log_loss`, `brier`, the mean `confidence`, the `accuracy`, and the `bins` of a
      reliability diagram. A perfectly calibrated model stays under their `ece_by_chance` 99% of the time. In a
      multi-label task, labels under 5% are left out of the bins and counted under `overlooked`.

    Example:
      >>> data = checks.scored(imgcls.load("runs/digits"), imgcls.examples("runs/digits"))
      >>> checks.reliability(data)["before"]["ece"] < 0.05
      True
    """
    temperature, count = data.spec.calibration.temperature, len(data.scores)
    after, source = np.ones(count), "validation" if temperature != 1 else None
    if not source and count >= LEAST_FOR_HALVES:
        order, source = np.random.default_rng(0).permutation(count), "halves"
        for half in (0, 1):
            rest = data.take(order[1 - half :: 2][: sample_size(data.scores.shape[1])])
            after[order[half::2]] /= fit_temperature(data.spec.task, rest.scores, rest.targets)
        temperature = float(np.mean(1 / after))
    return {
        "temperature": temperature,
        "fitted_on": source,
        "served": "after" if source == "validation" else "before",
        "before": _calibration(data, np.full(count, data.spec.calibration.temperature)),
        "after": _calibration(data, after) if source else None,
    }


def coverage(data: Scored) -> Result:
    """The accuracy-coverage curve: the mean mark if the model answers only where it is most confident.

    Args:
      data: the result of `scored`.

    Returns:
      Two lists of up to 20 values: the fraction of the examples that is `answered`, and their mean `mark`. Examples of
      equal confidence are answered together.

    Example:
      >>> data = checks.scored(imgcls.load("runs/digits"), imgcls.examples("runs/digits"))
      >>> curve = checks.coverage(data)
      >>> curve["answered"][0], curve["mark"][0]
      (0.05, 1.0)
    """
    if data.spec.task == "multilabel":
        sureness = data.by_rows(lambda scores, _: abs(scores - offsets(data.spec)).min(axis=1))
    else:
        sureness = data.by_rows(lambda scores, _: certainty(data.spec.task, scores))
    order = np.argsort(-sureness)
    wanted = np.ceil(np.linspace(0.05, 1, 20) * len(order) - 1e-9).astype(int)
    counts = np.unique(np.searchsorted(-sureness[order], -sureness[order][wanted - 1], "right"))
    marks = data.marks[order].cumsum()[counts - 1] / counts
    return {"answered": (counts / len(order)).tolist(), "mark": marks.tolist()}


def label_sets(data: Scored) -> list[Result]:
    """Test the conformal sets of `predict --coverage`, at coverages of 90%, 95% and 99%.

    Args:
      data: the result of `scored`.

    Returns:
      A dict for each coverage that the model had enough held-out images to promise. It has the coverage `promised`, an
      estimate of how often the sets `covered` the true labels, and their mean `size`.

    Example:
      >>> _ = imgcls.train("digits_cnn", "runs/calibrated", overrides={"data.validation": 0.2})
      >>> data = checks.scored(imgcls.load("runs/calibrated"), imgcls.examples("runs/calibrated"))
      >>> [each["promised"] for each in checks.label_sets(data)]
      [0.9, 0.95, 0.99]
    """
    found = []
    for promised in PROMISES:
        with contextlib.suppress(UserError):
            least = data.spec.calibration.least_probability(promised)
            is_covered, sizes = data.by_rows(functools.partial(_sets, data.spec, least)).T
            found.append({"promised": promised, "covered": estimate(is_covered), "size": float(sizes.mean())})
    return found


def _sets(spec: Spec, least: float, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    chosen = label_set(spec.task, scores, least)
    return np.column_stack([(chosen | ~true_labels(spec.task, targets)).all(axis=1), chosen.sum(axis=1)])


def _calibration(data: Scored, factors: np.ndarray) -> Result:
    """With each example's scores times its factor.

    It is of the answers; or in a multi-label task of all labels but the unlikely, which count under `overlooked`.
    """
    task, pairs, losses, unlikely = data.spec.task, [], np.zeros(2), np.zeros(2)
    for rows, (scores, targets) in zip(row_slices(data.scores), data.parts(), strict=True):
        chances = probabilities(task, scores := scores * factors[rows, None])
        if task == "multilabel":
            kept = chances >= min(LEAST_CHANCE, chances.max())
        else:
            kept = data.predicted[rows, None] == np.arange(scores.shape[1])
        pairs.append((chances[kept], targets[kept]))
        unlikely += chances[~kept].sum(), targets[~kept].sum()
        losses += [loss(task, scores, targets) * len(scores) / len(factors) for loss in (log_loss, brier_score)]
    confidence, correct = map(np.concatenate, zip(*pairs, strict=True))
    overlooked = dict(zip(("expected", "present"), unlikely.tolist(), strict=True)) if task == "multilabel" else None
    bins, random = calibration_bins(confidence), np.random.default_rng(0)
    counts = np.bincount(bins)
    claimed, met = (np.bincount(bins, each)[counts > 0] / counts[counts > 0] for each in (confidence, correct))
    counts = counts[counts > 0]
    by_chance = abs(random.binomial(counts, claimed.clip(0, 1), (1000, len(counts))) - counts * claimed).sum(axis=1)
    return {
        "ece": calibration_error(confidence, correct),
        "ece_by_chance": float(np.quantile(by_chance, 0.99) / len(confidence)),  # that right probabilities stay under
        "log_loss": float(losses[0]),
        "brier": float(losses[1]),
        "confidence": float(confidence.mean()),
        "accuracy": float(correct.mean()),
        "overlooked": overlooked,
        "bins": {"confidence": claimed.tolist(), "accuracy": met.tolist(), "count": counts.tolist()},
    }
