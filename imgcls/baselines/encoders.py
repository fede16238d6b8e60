"""The features that a baseline's head reads: pixels, a network's, or hand-crafted ones."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from imgcls.baselines import descriptors, encodings
from imgcls.config.schema import Eval
from imgcls.data.dataset import Split
from imgcls.data.preprocessing import prepared
from imgcls.inference.classifier import Classifier
from imgcls.inference.networks import from_network
from imgcls.inference.spec import Spec
from imgcls.models import PIXELS, encoder_of, is_baseline
from imgcls.runtime import progress
from imgcls.runtime.parallel import threaded_map

BATCH_NUMBERS, BATCH_ROWS = 2**24, 1024  # of features that go to the head together
SAMPLE_IMAGES, SAMPLE_DESCRIPTORS = 500, 100_000  # that a vocabulary is fitted on
ENCODINGS = {"bovw": encodings.word_histogram, "fisher": encodings.fisher_vector}


def encoder_for(spec: Spec, variables: Any, options: Eval) -> Classifier:
    """A Classifier without classes."""
    shape = encoder_of(spec.architecture)
    headless = Spec.headless(spec.preprocessing, shape)
    if shape == PIXELS:

        def apply(_: Any, images: Any) -> tuple[Any, Any]:
            return images[:, :0, 0, 0], images.reshape(images.shape[0], -1)

        return Classifier(headless, {}, apply, _no_scores, lambda images: batched(map(np.ravel, images)))
    if not is_baseline(shape):
        return from_network(headless, {"params": {}} | variables, options)

    def encode(images: Iterable[Any]) -> Iterator[np.ndarray]:
        return batched(_on_all_cores(lambda image: _encoded(image, shape, variables), images))

    return Classifier(headless, {"encoder": variables}, None, _no_scores, encode)


def fit_vocabulary(spec: Spec, train: Split, seed: int) -> encodings.Vocabulary:
    options, random = spec.architecture, np.random.default_rng(seed)
    if options["family"] not in ENCODINGS:
        return {}
    sample, found = train.sample(SAMPLE_IMAGES, seed), []
    with progress.track("Sampling descriptors", len(sample)) as advance:
        for each, _ in _on_all_cores(
            lambda image: descriptors.sift(image, options), prepared(sample, spec.preprocessing)
        ):
            found.append(random.permutation(each)[: SAMPLE_DESCRIPTORS // len(sample)])
            advance(1)
    return encodings.fit_vocabulary(random.permutation(np.concatenate(found)), options, seed)


def batched(rows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    rows = iter(rows)
    for first in rows:
        yield np.stack([first, *itertools.islice(rows, min(BATCH_NUMBERS // first.size, BATCH_ROWS - 1))])


def _encoded(image: np.ndarray, options: Mapping[str, Any], vocabulary: encodings.Vocabulary) -> np.ndarray:
    if options["family"] == "hog":
        return descriptors.hog(image, options)
    found, places = descriptors.sift(image, options)
    return ENCODINGS[options["family"]](found, encodings.pyramid_regions(places, options["pyramid"]), vocabulary)


def _on_all_cores(function: Callable[[Any], Any], images: Iterable[Any]) -> Iterator[Any]:
    """An image to a thread. Their small matrix products would only wait for each other's helpers."""
    with threadpool_limits(1, "blas"):
        yield from threaded_map(function, images, chunk=8)


def _no_scores(features: np.ndarray) -> np.ndarray:
    return features[:, :0].astype(np.float32)
