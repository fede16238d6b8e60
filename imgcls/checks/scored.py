"""What the checks start from: a split with a classifier's scores of it, and marks with their uncertainty."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from imgcls.data.dataset import Split
from imgcls.inference.classifier import Classifier
from imgcls.inference.decisions import is_right, offsets
from imgcls.inference.spec import Spec
from imgcls.runtime import progress

Result = dict[str, Any]

NORMAL_95 = 1.959964
FEATURE_NUMBERS = 2**26  # that are kept of a split
PART_NUMBERS = 2**20  # of scores that are worked on at a time


@dataclasses.dataclass(frozen=True)
class Scored:
    """A split with a classifier's scores and features. `scored` makes one, and most checks take one."""

    spec: Spec
    split: Split
    scores: np.ndarray  # [examples, classes], calibrated
    features: np.ndarray  # [some, width], of the examples at `featured`
    featured: np.ndarray
    reference: np.ndarray | None = None  # the classifier's

    @functools.cached_property
    def targets(self) -> np.ndarray:
        """As large as the scores. With many classes, `by_rows` needs far less memory."""
        return self.split.labels.toarray()

    @functools.cached_property
    def truth(self) -> np.ndarray:
        """Each example's class, in a task that gives one."""
        return self.split.labels.argmax(axis=1)

    @functools.cached_property
    def predicted(self) -> np.ndarray:
        return self.by_rows(lambda scores, _: (scores - offsets(self.spec)).argmax(axis=1))

    @functools.cached_property
    def marks(self) -> np.ndarray:
        return self.by_rows(functools.partial(marks, self.spec))

    def parts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The scores and the targets of a few examples at a time."""
        return ((self.scores[rows], self.split.labels[rows].toarray()) for rows in row_slices(self.scores))

    def by_rows(self, function: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """What a function of scores and targets gives for each example."""
        return np.concatenate(list(itertools.starmap(function, self.parts())))

    def take(self, positions: np.ndarray) -> Scored:
        """Some of the examples, without features."""
        return Scored(self.spec, self.split.take(positions), self.scores[positions], self.features[:0], positions[:0])

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.spec.classes]


def scored(classifier: Classifier, split: Split) -> Scored:
    """Run a classifier over a split once, for the checks that need only its outputs.

    Args:
      classifier: from `imgcls.load`.
      split: examples that are labelled by the classifier's classes, from `imgcls.examples`.

    Returns:
      A `Scored`. Its `scores` are calibrated logits, `[examples, classes]`. Its `features` are `[kept, width]`, for the
      examples at the positions `featured`: all of them, or a seeded sample if they would exceed 2**26 numbers.

    Example:
      >>> data = checks.scored(imgcls.load("runs/digits"), imgcls.examples("runs/digits"))
      >>> data.scores.shape
      (360, 10)
    """
    lots, start = np.random.default_rng(0).permutation(len(split)), 0
    scores, features = np.empty((len(split), len(classifier.spec.classes)), np.float32), []
    with progress.track("Evaluating", len(split)) as advance:
        for batch, found in classifier.outputs(classifier.read(split)):
            kept = lots < FEATURE_NUMBERS // found.shape[1]
            scores[start : start + len(batch)] = batch
            features.append(found[kept[start : start + len(batch)]])
            start += len(batch)
            advance(len(batch))
    return Scored(classifier.spec, split, scores, np.concatenate(features), np.flatnonzero(kept), classifier.reference)


def row_slices(scores: np.ndarray) -> list[slice]:
    """That cover the examples, each with a bounded number of scores."""
    count = max(PART_NUMBERS // scores.shape[1], 1)
    return [slice(start, start + count) for start in range(0, len(scores), count)]


def marks(spec: Spec, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each example: whether it is right, or in a multi-label task the F1 of its labels."""
    if spec.task != "multilabel":
        return is_right(spec, scores, targets).astype(float)
    chosen, truth = scores >= offsets(spec), targets >= 0.5
    total = chosen.sum(axis=1) + truth.sum(axis=1)
    return np.divide(2 * (chosen & truth).sum(axis=1), total, out=np.ones(len(total)), where=total > 0)


def trivial_mark(spec: Spec, split: Split) -> float:
    """The mean mark of the best answer that ignores the image: the commonest label, or the few commonest."""
    if spec.task != "multilabel":
        return float(np.bincount(split.labels.argmax(axis=1)).max() / len(split))
    targets = split.labels.toarray()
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
