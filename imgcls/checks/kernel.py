"""A judge of labels from features: ridge regression with a Gaussian kernel, cross-validated."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array

from imgcls.checks.linear import reduced

SHARPNESS, PENALTY = 2.0, 0.5  # of exp(sharpness × (cosine - 1)), and of the ridge
LANDMARKS = 1000  # of Nyström's approximation, which is exact for so many examples
CLASSES = 1024  # at a time, to bound the memory


def kernel_out_of_fold(features: np.ndarray, labels: csr_array, folds: np.ndarray) -> np.ndarray:
    """Each example's labels, `[examples, classes]`, as the other folds predict them."""
    from sklearn.kernel_approximation import Nystroem
    from sklearn.preprocessing import normalize

    mapping = Nystroem(gamma=SHARPNESS / 2, n_components=min(LANDMARKS, len(features)), random_state=0)
    mapped = mapping.fit_transform(normalize(reduced(features))).astype(np.float32, copy=False)
    gram, sums = (mapped.T @ mapped).astype(float) + PENALTY * np.eye(mapped.shape[1]), labels.T @ mapped
    predicted = np.zeros(labels.shape, np.float32)
    for fold in np.unique(folds):
        own = mapped[held := np.flatnonzero(folds == fold)]
        weights = cho_solve(cho_factor(gram - own.T @ own), own.T).astype(np.float32)
        for start in range(0, labels.shape[1], CLASSES):
            some = slice(start, start + CLASSES)
            predicted[held, some] = ((sums[some] - labels[held][:, some].T @ own) @ weights).T
    return predicted
