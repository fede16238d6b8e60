"""Does it survive change?"""

import numpy as np

from imgcls.checks.corruptions import CORRUPTIONS, corrupted
from imgcls.checks.scored import NORMAL_95, Result, Scored, estimate, marks, share
from imgcls.data.dataset import Split
from imgcls.data.preprocessing import prepared_array
from imgcls.inference.classifier import Classifier
from imgcls.runtime import progress


def robustness(classifier: Classifier, split: Split) -> Result:
    """The marks under each corruption at each of its amounts. `least_drop` is the lower end of the drop's interval."""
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
    """The marks on a second data set, and on the first with its classes in the same proportions.

    In a multi-label task both are marked only on the labels that the second has.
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
