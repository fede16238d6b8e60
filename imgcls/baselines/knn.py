"""The nearest-neighbour head: it keeps the training features, and their labels vote."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from imgcls.baselines import approximate
from imgcls.baselines.search import SPARE, Search, candidates, distances, exact_search
from imgcls.data.dataset import Split
from imgcls.evaluation.features import features_of
from imgcls.inference.classifier import Classifier
from imgcls.inference.spec import Spec
from imgcls.inference.variables import weights_digest
from imgcls.models import PIXELS
from imgcls.runtime.progress import say
from imgcls.runtime.sharing import is_sharing, shared

Head = dict[str, Any]

DOUBT = 1e-4  # the probability that is spread over all classes, so that no log loss is infinite
NUDGE = 1e-5  # which settles a tie
RECALL_QUERIES = 500


def fit(spec: Spec, encoder: Classifier, train: Split, validation: Split | None, seed: int) -> tuple[Head, Any]:
    """The head, and what the summary says of it."""
    options, head = spec.architecture, refit(spec, features_of(encoder, train), train, seed)
    if options["k"] > len(train):
        say(f"model.k is {options['k']:,}, and there are only {len(train):,} images to vote.")
    if options["index"] == "exact":
        return head, {"from": "neighbours"}
    head["index"] = approximate.fit_cells(head["vectors"], options["metric"], seed)
    recall = _recall(spec, head, features_of(encoder, validation) if validation else None)
    say(f"The index finds {recall:.1%} of the true neighbours. More model.probes find more.")
    return head, {"from": "neighbours", "recall": recall}


def refit(spec: Spec, features: np.ndarray, train: Split, seed: int) -> Head:
    """A head without an index. The labels are rows of class numbers and shares, padded with shares of 0."""
    lengths = np.diff(train.labels.indptr)
    filled = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    numbers, shares = np.zeros(filled.shape, np.int32), np.zeros(filled.shape, np.float32)
    numbers[filled], shares[filled] = train.labels.indices, train.labels.data
    return {"vectors": features, "numbers": numbers, "shares": shares}


def search_among(spec: Spec, vectors: np.ndarray) -> Search:
    """Exact, by a kNN's own metric. The features of any other model are compared by their cosine."""
    pixels = spec.preprocessing
    image = (*pixels.image_size, pixels.channels) if spec.architecture.get("encoder") == PIXELS else None
    return exact_search(vectors, spec.architecture.get("metric", "cosine"), image)


def scorer(spec: Spec, head: Head) -> Callable[[np.ndarray], np.ndarray]:
    """From features to scores."""
    options, search = spec.architecture, functools.cache(lambda: _search(spec, head))
    k = min(options["k"], len(head["vectors"]))
    bank = is_sharing() and (weights_digest(head), options["metric"], "index" in head and (options["probes"], k))

    def score(features: np.ndarray) -> np.ndarray:
        # A sweep takes its largest k first, and the exact neighbours for a smaller one are the first of those.
        known: list[np.ndarray] = shared("neighbours", (bank, bank and weights_digest(features)), list, most=1024)
        if not known or known[0].shape[1] < k:
            known[:] = search()(features, k)
        return np.asarray(_scores(spec, head, *(each[:, :k] for each in known)))

    return score


def traced_scores(spec: Spec, head: Head, features: Array) -> Array:
    """The same in JAX alone, for exports. It is always exact."""
    vectors, metric, k = head["vectors"], spec.architecture["metric"], spec.architecture["k"]
    _, near = candidates(features, vectors, vectors.mean(axis=0), min(k + SPARE, len(vectors)), metric)
    lengths = distances(features.astype(jnp.float32), vectors[near].astype(jnp.float32), metric)
    lengths, near = (each[:, :k] for each in jax.lax.sort((lengths, near), num_keys=2))
    return _scores(spec, head, lengths, near)


def _search(spec: Spec, head: Head) -> Search:
    exact, options = search_among(spec, head["vectors"]), spec.architecture
    if "index" not in head:
        return exact
    return approximate.approximate_search(head["vectors"], head["index"], options["metric"], options["probes"], exact)


def _recall(spec: Spec, head: Head, held_out: np.ndarray | None) -> float:
    """On `held_out` features; or on training features, less the match of each with itself."""
    pool, own = (head["vectors"], 1) if held_out is None else (held_out, 0)
    queries = pool[np.random.default_rng(0).permutation(len(pool))[:RECALL_QUERIES]]
    k = min(spec.architecture["k"] + own, len(head["vectors"]))
    found, true = (search(queries, k)[0] for search in (_search(spec, head), search_among(spec, head["vectors"])))
    return approximate.recall(found[:, own:], true[:, own:])


def _scores(spec: Spec, head: Head, lengths: Any, positions: Any) -> Array:
    weighted, multilabel = spec.architecture["votes"] == "distance", spec.task == "multilabel"
    numbers, shares = head["numbers"][positions], head["shares"][positions]
    return _vote(lengths, numbers, shares, len(spec.classes), weighted, multilabel)


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
@functools.partial(jax.vmap, in_axes=(0, 0, 0, None, None, None))
def _vote(lengths: Array, numbers: Array, shares: Array, classes: int, weighted: bool, multilabel: bool) -> Array:
    """One query's scores. A tie goes to the class of the nearest neighbour."""
    weights, k = jnp.ones_like(lengths), len(lengths)
    if weighted:  # by one over the distance, and exact matches take all
        weights = jnp.where(lengths[0] > 0, lengths[0] / lengths, lengths == 0)
    tally = jnp.zeros(classes).at[numbers].add(shares * (weights / weights.sum())[:, None]).clip(0, 1)
    nearness = jnp.zeros(classes).at[numbers].max((shares > 0) * (k - jnp.arange(k, dtype=jnp.float32))[:, None])
    if multilabel:
        tied = abs(tally - 0.5) < NUDGE / 2
        tally = (1 - DOUBT) * (tally + tied * jnp.where(nearness == k, NUDGE, -NUDGE)) + DOUBT / 2
        return jnp.log(tally) - jnp.log1p(-tally)
    winner = jnp.where(tally > tally.max() - NUDGE / 2, nearness, -1).argmax()
    return jnp.log((1 - DOUBT) * tally.at[winner].add(NUDGE) + DOUBT / classes)
