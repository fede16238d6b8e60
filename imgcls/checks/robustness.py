"""Does it survive change?"""

import numpy as np

from imgcls.checks.corruptions import CORRUPTIONS, corrupted
from imgcls.checks.scored import NORMAL_95, Result, Scored, estimate, marks, share
from imgcls.data.dataset import Split
from imgcls.data.preprocessing import prepared_array
from imgcls.inference.classifier import Classifier
from imgcls.runtime import progress


def robustness(classifier: Classifier, split: Split) -> Result:
    """The mean mark under nine corruptions, such as noise, blur and rotation, at three severities each.

    Args:
      classifier: from `imgcls.load`.
      split: examples that are labelled by the classifier's classes, from `imgcls.examples`. All are held in memory,
        so give a sample. Each goes through the model 28 times.

    Returns:
      An estimate for the `clean` images, and the `corruptions` by name. Each has the `unit` of its severity, and its
      `levels` from mild to severe. A level is an estimate, with its `amount` in that unit and `least_drop`, the lower
      end of the 95% interval of the drop from `clean`.

    Example:
      >>> model, split = imgcls.load("runs/digits"), imgcls.examples("runs/digits")
      >>> noise = checks.robustness(model, split.sample(20))["corruptions"]["noise"]
      >>> [level["amount"] for level in noise["levels"]]
      [8, 20, 40]
    """
    spec, targets = classifier.spec, split.labels.toarray()
    images = prepared_array(split, spec.preprocessing)
    clean, found = marks(spec, classifier.scores(images), targets), {}
    with progress.track("Corrupting", len(CORRUPTIONS)) as advance:
        for name, (_, unit, amounts) in CORRUPTIONS.items():
            changed = (corrupted(images, number, name, amount) for amount in amounts for number in range(len(images)))
            levels = []
            for amount, scores in zip(amounts, np.split(classifier.scores(changed), len(amounts)), strict=True):
                drops = clean - (own := marks(spec, scores, targets))
                least = float(drops.mean() - NORMAL_95 * drops.std() / len(drops) ** 0.5)
                levels.append({"amount": amount, **estimate(own), "least_drop": least})
            found[name] = {"unit": unit, "levels": levels}
            advance(1)
    return {"clean": estimate(clean), "corruptions": found}


def shift(data: Scored, other: Scored) -> Result:
    """How far the mean mark drops on a second data set.

    The first is reweighted to the class frequencies of the second, so another mix of classes causes no drop. In a
    multi-label task, both are marked only on the labels that occur in the second.

    Args:
      data: the result of `scored`.
      other: the same for the second data set, with the same classifier.

    Returns:
      The estimates `first` and `second`, and the `drop` from one to the other.

    Example:
      >>> data = checks.scored(imgcls.load("runs/digits"), imgcls.examples("runs/digits"))
      >>> checks.shift(data, data)["drop"]
      0.0
    """
    own, theirs, weights = data.marks, other.marks, np.ones(len(data.marks))
    if data.spec.task == "multilabel":
        has = other.targets.any(axis=0)
        own, theirs = (
            marks(data.spec, np.where(has, each.scores, -np.inf), each.targets * has) for each in (data, other)
        )
    else:
        own_counts, their_counts = (np.bincount(each.truth, minlength=len(data.names)) for each in (data, other))
        if (comparable := own_counts[other.truth] > 0).any():
            weights, theirs = their_counts[data.truth] / own_counts[data.truth], theirs[comparable]
    first = share(float(np.average(own, weights=weights)), round(weights.sum() ** 2 / (weights**2).sum()))
    return {"first": first, "second": estimate(theirs), "drop": first["value"] - float(theirs.mean())}
