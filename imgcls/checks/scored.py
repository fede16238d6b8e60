"""What the checks start from: a split with a classifier's scores of it, and marks with their uncertainty."""

import dataclasses
import functools
from typing import Any

import numpy as np

from imgcls import progress
from imgcls.classifier import Classifier
from imgcls.data.dataset import Split
from imgcls.decisions import is_right, offsets
from imgcls.spec import Spec

Result = dict[str, Any]

NORMAL_95 = 1.959964
FEATURE_NUMBERS = 2**26  # that are kept of a split


@dataclasses.dataclass(frozen=True)
class Scored:
    spec: Spec
    split: Split
    scores: np.ndarray  # [examples, classes], calibrated
    features: np.ndarray  # [some, width], of the examples at `featured`
    featured: np.ndarray

    @functools.cached_property
    def targets(self) -> np.ndarray:
        return self.split.labels.toarray()

    @functools.cached_property
    def marks(self) -> np.ndarray:
        return marks(self.spec, self.scores, self.targets)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.spec.classes]


def scored(classifier: Classifier, split: Split) -> Scored:
    """It keeps the features of all examples, or if those are too many, of a seeded sample."""
    lots, start = np.random.default_rng(0).permutation(len(split)), 0
    scores, features = [], []
    with progress.track("Evaluating", len(split)) as advance:
        for batch, found in classifier.outputs(classifier.read(split)):
            kept = lots < FEATURE_NUMBERS // found.shape[1]
            scores.append(batch)
            features.append(found[kept[start : start + len(batch)]])
            start += len(batch)
            advance(len(batch))
    return Scored(classifier.spec, split, np.concatenate(scores), np.concatenate(features), np.flatnonzero(kept))


def marks(spec: Spec, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each example: whether it is right, or in a multi-label task the F1 of its labels."""
    if spec.task != "multilabel":
        return is_right(spec, scores, targets).astype(float)
    chosen, truth = scores >= offsets(spec), targets >= 0.5
    total = chosen.sum(axis=1) + truth.sum(axis=1)
    return np.divide(2 * (chosen & truth).sum(axis=1), total, out=np.ones(len(total)), where=total > 0)


def trivial_mark(spec: Spec, targets: np.ndarray) -> float:
    """The mean mark of the best answer that ignores the image: the commonest label, or the few commonest."""
    if spec.task != "multilabel":
        return float(np.bincount(targets.argmax(axis=1)).max() / len(targets))
    ranks = (-targets.sum(axis=0)).argsort().argsort()
    answers = (np.broadcast_to(np.where(ranks < count, 99, -99), targets.shape) for count in range(8))
    return max(float(marks(spec, each, targets).mean()) for each in answers)


def estimate(values: np.ndarray, deviations: float = NORMAL_95) -> Result:
    """The mean of values from 0 to 1, with Wilson's interval."""
    return share(float(np.mean(values)), len(values), deviations)


def share(value: float, count: int, deviations: float = NORMAL_95) -> Result:
    pull = deviations**2 / count
    middle, half = (value + pull / 2) / (1 + pull), (pull * value * (1 - value) + pull**2 / 4) ** 0.5 / (1 + pull)
    return {"value": value, "low": max(middle - half, 0.0), "high": min(middle + half, 1.0), "count": count}
