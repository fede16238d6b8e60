"""Does it know what it doesn't know?"""

import numpy as np
from scipy.special import logsumexp

from imgcls.baselines.search import exact_search
from imgcls.checks.scored import Result, Scored, estimate
from imgcls.decisions import certainty

FALSE_REJECTION = 0.05
MOST_KNOWN = 2000


def novelty(known: Scored, unknown: Scored, reference: np.ndarray | None = None) -> Result:
    """The ROC area for telling unknown images from known, by three signs; and what `predict --unknown 0.05` rejects.

    Feature distance is to the nearest of `reference`, the features of training images; or else of half of the known.
    """
    from sklearn.metrics import roc_auc_score

    spec, own = known.spec, np.random.default_rng(0).permutation(known.features)
    if reference is None:
        reference, own = own[: len(own) // 2], own[len(own) // 2 :]

    def energy(scores: np.ndarray) -> np.ndarray:
        """Of the logits (Liu et al., 2020). A binary task has one, and is sure at both of its ends."""
        logits = scores.astype(float) * spec.calibration.temperature
        if spec.task == "multilabel":
            return -np.logaddexp(0, logits).sum(axis=1)
        return -logsumexp(logits - logits.mean(axis=1, keepdims=True) if spec.task == "binary" else logits, axis=1)

    sureness = [certainty(spec.task, each.scores) for each in (known, unknown)]
    signs = {"top_probability": [-each for each in sureness]}
    if spec.architecture["family"] != "knn":  # whose votes always sum to 1
        signs["energy"] = [energy(each.scores) for each in (known, unknown)]
    if len(reference):
        search = exact_search(reference, "cosine")
        signs["feature_distance"] = [search(each, 1)[0][:, 0] for each in (own[:MOST_KNOWN], unknown.features)]
    areas = {
        name: float(roc_auc_score(np.repeat([0, 1], list(map(len, sides))), np.concatenate(sides)))
        for name, sides in signs.items()
    }
    result = {"known": len(known.scores), "unknown": len(unknown.scores), "roc_auc": areas, "rejected": None}
    if FALSE_REJECTION * (len(spec.calibration.certainties) + 1) >= 1:
        least = spec.calibration.least_certainty(FALSE_REJECTION)
        result["rejected"] = {"known": estimate(sureness[0] < least), "unknown": estimate(sureness[1] < least)}
    return result
