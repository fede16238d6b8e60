"""The difference between two rows' scores, with its 95% confidence interval."""

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from scipy.special import stdtrit

from imgcls.comparison.rows import Score

COUNTED = ("top1", "exact_match")  # the metrics that are the mean of the examples' outcomes
Noise = tuple[float, int]  # the variance of a mean, and its degrees of freedom


def same_examples(first: Sequence[Score], second: Sequence[Score]) -> bool:
    ours, theirs = (dict(score.examples for score in scores) for scores in (first, second))
    return ours.keys() == theirs.keys() and all(
        None in (ours[key], theirs[key]) or ours[key] == theirs[key] for key in ours
    )


def difference(scores: Sequence[Score], baseline: Sequence[Score], metric: str) -> tuple[float, float | None, bool]:
    """The mean difference, its margin, and whether that covers what another training run would change.

    Both must be on the same examples. The margin is None if nothing shows how large the noise is.
    """
    parts = [_means(each, metric, lambda score: score.examples[0]) for each in (scores, baseline)]
    if len(parts[0]) > 1:
        gaps = [parts[0][key] - parts[1][key] for key in parts[0]]
        # Folds share most of their training data, so their scores vary too little (Nadeau and Bengio, 2003).
        variance = float(np.var(gaps, ddof=1)) * (1 / len(gaps) + 1 / (len(gaps) - 1))
        return float(np.mean(gaps)), _margin([(variance, len(gaps) - 1)]), True
    ours, theirs = (_means(each, metric, lambda score: score.run.config.seed) for each in (scores, baseline))
    samples = [list(ours.values()), list(theirs.values())]
    mean = float(np.mean(samples[0]) - np.mean(samples[1]))
    if ours.keys() == theirs.keys():
        samples = [[ours[seed] - theirs[seed] for seed in ours]]
    noises = list(map(_noise, samples)) if min(map(len, samples)) > 1 else []
    covers_training = bool(noises)
    outcomes = [[score.right for score in each] for each in (scores, baseline)] if metric in COUNTED else [[None]]
    if all(each is not None for side in outcomes for each in side) and scores[0].metrics["count"] > 1:
        first, second = (np.mean(np.array(side), axis=0) for side in outcomes)
        noises.append(_noise(first - second))
    elif not any(variance > 1e-24 for variance, _ in noises):  # seeds that change nothing say nothing of the noise
        return mean, None, False
    return mean, _margin(noises), covers_training


def _means(scores: Sequence[Score], metric: str, key: Callable[[Score], Hashable]) -> dict[Hashable, float]:
    found: dict[Hashable, list[float]] = {}
    for score in scores:
        found.setdefault(key(score), []).append(score.metrics[metric])
    return {name: float(np.mean(values)) for name, values in found.items()}


def _noise(values: Sequence[float] | np.ndarray) -> Noise:
    return float(np.var(values, ddof=1)) / len(values), len(values) - 1


def _margin(noises: list[Noise]) -> float:
    """Student's margins, added in quadrature. Welch's pooled degrees could give less than one alone."""
    return math.hypot(*(float(stdtrit(degrees, 0.975)) * math.sqrt(variance) for variance, degrees in noises))
