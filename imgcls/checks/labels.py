"""Are the labels right? The scores must come from a model that never saw the labels that they judge."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, vstack
from scipy.special import expit, log_expit, logit, logsumexp

from imgcls.checks.ridge import kernel_out_of_fold
from imgcls.checks.scored import Result, row_slices
from imgcls.data.copies import with_copies
from imgcls.data.dataset import Dataset, Split
from imgcls.data.splitting import units
from imgcls.evaluation.calibration import sample_size
from imgcls.inference.spec import Spec

FOLDS, LEAST_UNITS = 20, 10
# Of being wrong, for a flag. Below a half, since a wrong label that is missed costs more than a look at a right one.
LEAST_CHANCE, LEAST_CHANCE_OF_SEVERAL = 0.3, 0.6
LEAST_NOISE = 0.005  # no labelling is taken to be perfect
MOST_NOISE = 0.35  # of disagreement; beyond it the model is likelier to be weak than the labels wrong
MOST_ERRORS = 0.85  # of a judge, over those of one that ignores the image
LEAST_AGREEMENT = 0.25  # with the labels of a class, below which the judge does not know that class
LEAST_EXAMPLES, LEAST_LISTED = 30, 200
RIVALS = 15  # classes that a label is weighed against


class Contest(NamedTuple):
    """Each is `[examples, some classes]`. A single label comes first, before its strongest rivals."""

    scores: np.ndarray
    given: np.ndarray
    classes: np.ndarray
    choices: int  # wrong labels that a single one could have been given; 0 in a multi-label task


def suspect_labels(spec: Spec, split: Split, scores: np.ndarray) -> Result | None:
    """Rank the examples by the probability that their label is wrong.

    A temperature and a rate of random mislabelling are fitted together, by maximum likelihood. Bayes's rule then gives
    each label's probability of being wrong, and those from 30% are flagged. A multi-label task has one rate for missing
    labels and one for extra ones. There an example counts by its most doubtful label, and is flagged from 60%.

    Args:
      spec: the classifier's `spec`, for its task and classes.
      split: the examples whose labels are judged.
      scores: logits of the shape `[examples, classes]`, from a judge that was never trained on these labels: a model
        that held them out, or `out_of_fold_scores`.

    Returns:
      None for under 30 examples, or if a single-label split has one class. Otherwise a dict with:

      - `suspects`: all flagged examples and at least the 200 most suspect, as `id`, `given`, `suggested`, `chance` and
        `flagged`.
      - The `count` of examples, how many are `flagged`, and how many are `unjudged` as the judge does not know their
        class.
      - The fitted rate of `noise`, the judge's `disagreement` with the labels, and whether it is `too_weak` to flag.

    Example:
      >>> data = checks.scored(imgcls.load("runs/digits"), imgcls.examples("runs/digits"))
      >>> found = checks.suspect_labels(data.spec, data.split, data.scores)
      >>> found["count"], found["too_weak"]
      (360, False)
    """
    found = suspects_by_split(spec, [(split, scores)])
    return found[0] if found else None


def suspects_by_split(spec: Spec, scored: Sequence[tuple[Split, np.ndarray]]) -> list[Result] | None:
    """As `suspect_labels`, for splits that share one fit. So a small one can be judged too."""
    labels, multilabel = vstack([split.labels for split, _ in scored], format="csr"), spec.task == "multilabel"
    present = np.flatnonzero(labels.sum(axis=0))
    if labels.shape[0] < LEAST_EXAMPLES or len(present) < (1 if multilabel else 2):
        return None
    parts = [
        _contest(split.labels[rows], scores[rows], present, multilabel)
        for split, scores in scored
        for rows in row_slices(scores)
    ]
    values, given, classes = map(np.concatenate, zip(*(part[:3] for part in parts), strict=True))
    contest = Contest(values, given, classes, parts[0].choices)
    point = _fit(contest)
    odds = np.subtract(*_likelihoods(point, contest))
    errors, trivial, is_judged = _disagreement(contest)
    too_weak, chances = bool(errors > min(MOST_ERRORS * trivial, MOST_NOISE)), expit(-odds.min(axis=1))
    flagged = (chances >= (LEAST_CHANCE_OF_SEVERAL if multilabel else LEAST_CHANCE)) & is_judged & (not too_weak)

    def described(row: int, identity: str) -> Result:
        given, places = contest.given[row], np.arange(contest.given.shape[1])
        suggested = given ^ (places == odds[row].argmin()) if multilabel else places == 1
        return {
            "id": identity,
            "given": ", ".join(spec.classes[number].name for number in contest.classes[row, given]),
            "suggested": ", ".join(spec.classes[number].name for number in contest.classes[row, suggested]),
            "chance": float(chances[row]),
            "flagged": bool(flagged[row]),
        }

    found, start = [], 0
    for split, _ in scored:
        rows, start = np.arange(start, start + len(split)), start + len(split)
        order = np.lexsort((odds[rows].min(axis=1), ~flagged[rows]))[: max(flagged[rows].sum(), LEAST_LISTED)]
        counts = {"count": len(split), "flagged": int(flagged[rows].sum()), "unjudged": int((~is_judged[rows]).sum())}
        about = {"noise": float(expit(point[1:].max())), "disagreement": errors, "too_weak": too_weak}
        found.append(counts | about | {"suspects": [described(rows[place], split.ids[place]) for place in order]})
    return found


def out_of_fold_scores(spec: Spec, split: Split | Sequence[Split], features: np.ndarray) -> np.ndarray | None:
    """Scores for `suspect_labels`, from a kernel ridge regression on features, cross-validated in 20 folds.

    Copies, near-copies and groups stay in one fold, so no example is judged by its own copy's label.

    Args:
      spec: the classifier's `spec`, for its task and classes.
      split: the examples, or several splits to pool.
      features: `[examples, width]`, from a model that was never trained on these labels. For several splits, those of
        each in turn.

    Returns:
      `[examples, classes]`, in the order of `features`. None for under 30 examples, or under 10 independent groups.

    Example:
      >>> data = checks.scored(imgcls.load("runs/digits"), imgcls.examples("runs/digits"))
      >>> checks.out_of_fold_scores(data.spec, data.split, data.features).shape
      (360, 10)
    """
    if len(features) < LEAST_EXAMPLES:
        return None
    pool = _pooled(spec, [split] if isinstance(split, Split) else split)
    if (groups := units(pool, 0)).max() + 1 < LEAST_UNITS:
        return None
    scores = kernel_out_of_fold(features, pool.labels, groups % FOLDS)
    return logit(scores.clip(0.01, 0.99)) if spec.task == "multilabel" else scores


def _pooled(spec: Spec, splits: Sequence[Split]) -> Split:
    """As one, with the near-copies among them all. Its images cannot be read."""
    identities = np.concatenate([each.identities() for each in splits])
    groups = [np.full(len(each), "", object) if each.groups is None else each.groups for each in splits]
    pool = Split(
        np.concatenate([each.ids for each in splits]),
        vstack([each.labels for each in splits], format="csr"),
        splits[0].store,
        np.arange(len(identities)),
        groups=np.concatenate(groups),
        originals=identities,
        original_signatures=np.concatenate([each.signatures() for each in splits]),
    )
    return with_copies(Dataset(spec.classes, spec.task, {"train": pool})).splits["train"]


def _contest(labels: csr_array, scores: np.ndarray, present: np.ndarray, multilabel: bool) -> Contest:
    scores, targets = scores[:, present], labels[:, present].toarray()
    if multilabel:
        return Contest(scores, targets >= 0.5, np.broadcast_to(present.astype(np.int32), scores.shape), 0)
    keys = np.where(targets.argmax(axis=1)[:, None] == np.arange(len(present)), -np.inf, -scores)
    order = np.argsort(keys, axis=1, kind="stable")[:, : 1 + RIVALS].copy()
    given = np.broadcast_to(np.arange(order.shape[1]) == 0, order.shape)
    return Contest(np.take_along_axis(scores, order, axis=1), given, present[order], len(present) - 1)


def _disagreement(contest: Contest) -> tuple[float, float, np.ndarray]:
    """The judge's, that of one that ignores the image, and for each example whether the judge knows its class."""
    scores, given, classes, choices = contest
    if not choices:
        trivial = np.minimum(given.mean(axis=0), 1 - given.mean(axis=0)).mean()
        return float(((scores >= 0) != given).mean()), float(trivial), np.ones(len(scores), bool)
    agrees, own = scores[:, 0] > scores[:, 1], classes[:, 0]
    counts = np.bincount(own)
    is_known = np.bincount(own, agrees) >= LEAST_AGREEMENT * counts
    return float(1 - agrees.mean()), float(1 - counts.max() / len(own)), is_known[own]


def _likelihoods(point: np.ndarray, contest: Contest) -> tuple[np.ndarray, np.ndarray]:
    """The log chances that a label is given and right, and given and wrong: in one column, or one for each label.

    `point` has the log of the temperature, and the log odds of each rate.
    """
    scaled, given, missing, extra = contest.scores / np.exp(point[0]), contest.given, point[1], point[-1]
    if contest.choices:
        odds = scaled[:, :1] - logsumexp(scaled[:, 1:], axis=1, keepdims=True)
        kept, changed = log_expit(-missing), log_expit(missing) - np.log(contest.choices)
    else:
        odds = np.where(given, scaled, -scaled)
        kept, changed = log_expit(-np.where(given, missing, extra)), log_expit(np.where(given, extra, missing))
    return log_expit(odds) + kept, log_expit(-odds) + changed


def _fit(contest: Contest) -> np.ndarray:
    (count, width), multilabel = contest.scores.shape, not contest.choices
    rows = np.random.default_rng(0).permutation(count)[: sample_size(width)]
    sample = contest._replace(scores=contest.scores[rows].astype(float), given=contest.given[rows])

    def surprise(point: np.ndarray) -> float:
        return float(-np.logaddexp(*_likelihoods(point, sample)).mean())

    start, rates = np.log(sample.scores.std(axis=None if multilabel else 1).mean() / 2 + 1e-6), 1 + multilabel
    bounds = [(start - 4, start + 6), *[(logit(LEAST_NOISE / (width if multilabel else 1)), 0)] * rates]
    return minimize(surprise, [start, *[-3.0] * rates], method="L-BFGS-B", bounds=bounds).x
