"""Does it know what it doesn't know?"""

import contextlib

import numpy as np
from scipy.special import logsumexp

from imgcls.checks.scored import Result, Scored, estimate
from imgcls.inference.decisions import certainty, feature_distances
from imgcls.inference.spec import Spec
from imgcls.runtime.errors import UserError

FALSE_REJECTION = 0.05
MOST_KNOWN = 4000


def novelty(known: Scored, unknown: Scored, reference: np.ndarray | None = None) -> Result:
    """How well the model detects out-of-distribution images, by top probability, energy and feature distance.

    Args:
      known: the result of `scored` for held-out images of the model's classes.
      unknown: the same for images of none of its classes. Their labels are not used.
      reference: features of training images, `[examples, width]`, to measure distances from if the model stores none of
        its own. By default, half of the known images serve.

    Returns:
      The counts `known` and `unknown`, the `roc_auc` of each method, and the method that is `used` by `predict`.
      `rejected` has estimates of the `known` and the `unknown` images that `predict --unknown 0.05` rejects, or is None
      if the model had too few held-out images for that. A kNN has no energy.

    Example:
      >>> data = checks.scored(imgcls.load("runs/digits"), imgcls.examples("runs/digits"))
      >>> round(checks.novelty(data, data)["roc_auc"]["energy"], 2)  # the same images cannot be told apart
      0.5
    """
    from sklearn.metrics import roc_auc_score
    from sklearn.preprocessing import normalize

    spec, own = known.spec, np.random.default_rng(0).permutation(known.features)
    if known.reference is not None:
        reference = known.reference
    elif reference is None:
        reference, own = own[: len(own) // 2], own[len(own) // 2 :]

    sides = known, unknown
    signs = {"top_probability": [each.by_rows(lambda scores, _: -certainty(spec.task, scores)) for each in sides]}
    if not spec.family.votes:  # whose votes always sum to 1
        signs["energy"] = [each.by_rows(lambda scores, _: _energy(spec, scores)) for each in sides]
    if len(reference):
        near = normalize(reference[:MOST_KNOWN].astype(np.float32))
        signs["feature_distance"] = [feature_distances(each[:MOST_KNOWN], near) for each in (own, unknown.features)]
    areas = {
        name: float(roc_auc_score(np.repeat([0, 1], list(map(len, values))), np.concatenate(values)))
        for name, values in signs.items()
    }
    used, rejected = "top_probability" if known.reference is None else "feature_distance", None
    with contextlib.suppress(UserError):
        most = -spec.calibration.least_familiarity(FALSE_REJECTION)
        rejected = {name: estimate(each > most) for name, each in zip(("known", "unknown"), signs[used], strict=True)}
    return {
        "known": len(known.scores),
        "unknown": len(unknown.scores),
        "roc_auc": areas,
        "used": used,
        "rejected": rejected,
    }


def _energy(spec: Spec, scores: np.ndarray) -> np.ndarray:
    """Of the logits (Liu et al., 2020). A binary task has one, and is sure at both of its ends."""
    logits = scores.astype(float) * spec.calibration.temperature
    if spec.task == "multilabel":
        return -np.logaddexp(0, logits).sum(axis=1)
    return -logsumexp(logits - logits.mean(axis=1, keepdims=True) if spec.task == "binary" else logits, axis=1)
