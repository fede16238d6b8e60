"""Linear heads from scikit-learn, kept as a kernel and a bias."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from imgcls.data.dataset import Split
from imgcls.data.splitting import assign
from imgcls.evaluation.calibration import fit_temperature
from imgcls.evaluation.features import features_of
from imgcls.inference.classifier import Classifier
from imgcls.inference.spec import Spec
from imgcls.runtime.progress import say

Head = dict[str, np.ndarray]

LEAST_VALIDATION = 50  # images; with fewer, a part of the training split is held out in their place
HELD_OUT_SHARE = 0.2
MOST_FOR_LIBLINEAR = 2**25  # numbers, of which it makes copies six times their size
NEVER = -20.0  # the score of a class that has no example


def fit(spec: Spec, encoder: Classifier, train: Split, validation: Split | None, seed: int) -> tuple[Head, Any]:
    """The head, and what the summary says of it."""
    features, held_out = features_of(encoder, train), None
    if validation and len(validation) >= LEAST_VALIDATION:
        held_out = features_of(encoder, validation), validation
    say(f"Fitting the head to {features.shape[1]:,} features of {len(features):,} images.")
    return refit(spec, features, train, seed, held_out), {"from": spec.architecture["head"]}


def refit(
    spec: Spec, features: np.ndarray, train: Split, seed: int, held_out: tuple[np.ndarray, Split] | None = None
) -> Head:
    """Scaled so that the scores of held-out images give calibrated probabilities."""
    head = trial = _fit(spec, features, train.labels, seed)
    if held_out is None:
        held = assign(train, [HELD_OUT_SHARE], seed) == 1
        if not held.any():
            say("There are too few images to hold some out, so the probabilities are not calibrated.")
            return head
        trial = _fit(spec, features[~held], train.labels[np.flatnonzero(~held)], seed)
        held_out = features[held], train.take(np.flatnonzero(held))
    temperature = fit_temperature(spec.task, scorer(spec, trial)(held_out[0]), held_out[1].labels.toarray())
    return {name: value / np.float32(temperature) for name, value in head.items()}


def scorer(spec: Spec, head: Head) -> Callable[[np.ndarray], np.ndarray]:
    return lambda features: _inputs(spec, features) @ head["kernel"] + head["bias"]


def _inputs(spec: Spec, features: np.ndarray) -> np.ndarray:
    """Naive Bayes wants the words' frequencies, whose square roots the features are."""
    return features**2 if spec.architecture["head"] == "naive_bayes" else features


def _fit(spec: Spec, features: np.ndarray, labels: csr_array, seed: int) -> Head:
    inputs, classes = _inputs(spec, features), labels.shape[1]
    kernel, bias = np.zeros((features.shape[1], classes), np.float32), np.full(classes, NEVER, np.float32)
    if spec.task == "multilabel":
        for label in range(classes):
            present, weights, offsets = _weights(spec, inputs, labels[:, [label]].toarray()[:, 0] >= 0.5, seed)
            sign = np.where(present, 1, -1)
            kernel[:, label], bias[label] = weights @ sign, offsets @ sign if len(sign) == 2 else -NEVER * sign[0]
    else:
        present, weights, offsets = _weights(spec, inputs, labels.argmax(axis=1), seed)
        kernel[:, present], bias[present] = weights, offsets
    return {"kernel": kernel, "bias": bias}


def _weights(spec: Spec, inputs: np.ndarray, targets: np.ndarray, seed: int) -> tuple[np.ndarray, ...]:
    """The classes that occur, with a column of the kernel and a bias for each."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import SGDClassifier
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.svm import LinearSVC

    classes, cost = np.unique(targets), spec.architecture["cost"]
    if len(classes) == 1:
        return classes, np.zeros((inputs.shape[1], 1)), np.zeros(1)
    if spec.architecture["head"] == "naive_bayes":
        # A histogram counts as many words as an image commonly has distinct ones.
        words = max(np.count_nonzero(inputs) / len(inputs), 1)
        bayes = MultinomialNB(alpha=1 / words).fit(inputs, targets)
        logs = bayes.feature_log_prob_.T  # which must lie about 0, or a class without examples would win
        return classes, words * (logs - logs.mean(axis=1, keepdims=True)), bayes.class_log_prior_
    svm: Any = LinearSVC(C=cost, dual=True, tol=0.01, random_state=seed)
    if inputs.size > MOST_FOR_LIBLINEAR:
        steps = {"learning_rate": "constant", "eta0": 0.5, "max_iter": 8, "tol": None, "average": len(inputs)}
        svm = SGDClassifier(alpha=1 / (cost * len(inputs)), n_jobs=-1, random_state=seed, **steps)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        svm.fit(inputs, targets)
    sides = np.array([-0.5, 0.5]) if len(classes) == 2 else 1
    return classes, svm.coef_.T * sides, svm.intercept_ * sides
