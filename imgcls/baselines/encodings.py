"""From an image's local descriptors to one vector: a histogram of visual words, or a Fisher vector."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from imgcls.baselines.descriptors import unit
from imgcls.runtime.errors import UserError
from imgcls.runtime.progress import say

Vocabulary = dict[str, np.ndarray]
DESCRIPTORS_A_GAUSSIAN = 1000


def fit_vocabulary(sample: np.ndarray, options: Mapping[str, Any], seed: int) -> Vocabulary:
    """From descriptors in a random order."""
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.decomposition import PCA
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    key = "words" if options["family"] == "bovw" else "gaussians"
    distinct = len(set(map(bytes, sample)))
    if distinct < 2:
        raise UserError("The training images have no detail for SIFT. Try model.keypoints=grid or a larger image_size.")
    if (count := min(options[key], distinct)) < options[key]:
        say(f"The training images give only {distinct:,} distinct descriptors, so there are {count:,} {key}.")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # a rough vocabulary serves
        if key == "words":
            means = MiniBatchKMeans(count, init="random", batch_size=4096, max_iter=10, n_init=1, random_state=seed)
            return {"words": means.fit(sample).cluster_centers_}
        sample = sample[: max(count * DESCRIPTORS_A_GAUSSIAN, 10_000)].astype(float)
        reduction = PCA(min(options["components"], len(sample)), svd_solver="covariance_eigh").fit(sample)
        mixture = GaussianMixture(count, covariance_type="diag", tol=0.03, reg_covar=1e-5, random_state=seed)
        mixture.fit(reduction.transform(sample))
    fitted = {"centre": reduction.mean_, "axes": reduction.components_}
    fitted |= {"weights": mixture.weights_, "means": mixture.means_, "variances": mixture.covariances_}
    return {name: np.ascontiguousarray(value, np.float32) for name, value in fitted.items()}


def word_histogram(descriptors: np.ndarray, regions: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """The square roots of each region's counts, at unit length: their products are Hellinger's kernel."""
    words = vocabulary["words"]
    nearest = (descriptors @ words.T - np.einsum("ij,ij->i", words, words) / 2).argmax(axis=1)
    return unit(np.sqrt(np.concatenate([np.bincount(nearest[each], minlength=len(words)) for each in regions])))


def fisher_vector(descriptors: np.ndarray, regions: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """Gradients by the mixture's weights, means and deviations (Sánchez et al., 2013), in scikit-image's order.

    Each region's are square-rooted and brought to unit length, and so is the whole.
    """
    weights, means, variances = (vocabulary[name] for name in ("weights", "means", "variances"))
    points, roots = (descriptors - vocabulary["centre"]) @ vocabulary["axes"].T, np.sqrt(weights)[:, None]
    powers = np.hstack([points, points**2])
    offsets = np.log(weights) - (means**2 / variances + np.log(variances)).sum(axis=1) / 2
    posteriors = softmax(powers @ np.hstack([means / variances, -0.5 / variances]).T + offsets, axis=1)
    posteriors[posteriors < 1e-12] = 0  # subnormal numbers are slow to multiply
    parts = []
    for region in regions:
        shares = posteriors[region] / np.float32(max(region.sum(), 1))
        mass, (first, second) = shares.sum(axis=0)[:, None], np.hsplit(shares.T @ powers[region], 2)
        by_weight = (mass - weights[:, None] * region.any()) / roots
        by_mean = (first - mass * means) / (roots * np.sqrt(variances))
        by_deviation = (mass * (variances - means**2) + 2 * first * means - second) / (2**0.5 * roots * variances)
        vector = np.concatenate([by_weight, by_mean, by_deviation], axis=None)
        parts.append(unit(np.copysign(np.sqrt(abs(vector)), vector)))
    return unit(np.concatenate(parts))


def pyramid_regions(places: np.ndarray, levels: tuple[int, ...]) -> np.ndarray:
    """`[regions, points]` of bool. A level of n cuts the image into n×n (Lazebnik et al., 2006)."""
    cells = [(places * level).astype(int).clip(0, level - 1) @ (1, level) for level in levels]
    return np.concatenate([cell == np.arange(level**2)[:, None] for cell, level in zip(cells, levels, strict=True)])
