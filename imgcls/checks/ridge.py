"""Cross-validated ridge regression on features: a linear one, and one with a Gaussian kernel."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array

MOST_WIDTH = 512
PENALTIES = np.logspace(-2, 3, 11)  # that the linear one chooses from
SHARPNESS, PENALTY = 2.0, 0.5  # of exp(sharpness × (cosine - 1)), and of the ridge
LANDMARKS = 1000  # of Nyström's approximation, which is exact for so many examples
CLASSES = 1024  # at a time, to bound the memory


def linear_out_of_fold(features: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each example's target as the other folds predict it."""
    from sklearn.linear_model import Ridge, RidgeCV
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    features = _reduced(features).astype(float)
    penalty = RidgeCV(PENALTIES).fit(features[folds > 0], targets[folds > 0]).alpha_
    return cross_val_predict(Ridge(penalty), features, targets, cv=PredefinedSplit(folds))


def kernel_out_of_fold(features: np.ndarray, labels: csr_array, folds: np.ndarray) -> np.ndarray:
    """Each example's labels, `[examples, classes]`, as the other folds predict them."""
    from sklearn.kernel_approximation import Nystroem
    from sklearn.preprocessing import normalize

    mapping = Nystroem(gamma=SHARPNESS / 2, n_components=min(LANDMARKS, len(features)), random_state=0)
    mapped = mapping.fit_transform(normalize(_reduced(features))).astype(np.float32, copy=False)
    gram, sums = (mapped.T @ mapped).astype(float) + PENALTY * np.eye(mapped.shape[1]), labels.T @ mapped
    predicted = np.zeros(labels.shape, np.float32)
    for fold in np.unique(folds):
        own = mapped[held := np.flatnonzero(folds == fold)]
        weights = cho_solve(cho_factor(gram - own.T @ own), own.T).astype(np.float32)
        for start in range(0, labels.shape[1], CLASSES):
            some = slice(start, start + CLASSES)
            predicted[held, some] = ((sums[some] - labels[held][:, some].T @ own) @ weights).T
    return predicted


def _reduced(features: np.ndarray) -> np.ndarray:
    """Centred, at a mean square length of 1, and no wider than need be. Labels play no part."""
    from sklearn.decomposition import PCA

    features = features.astype(np.float32) - features.mean(axis=0, dtype=np.float64).astype(np.float32)
    if not features.any():
        return features[:, :1]
    if min(features.shape) > MOST_WIDTH:
        features = PCA(MOST_WIDTH, svd_solver="randomized", iterated_power=2, random_state=0).fit_transform(features)
    return features / np.sqrt(features.var(axis=0).sum())
