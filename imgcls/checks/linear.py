"""A quick linear judge of features: ridge regression, cross-validated."""

import numpy as np

MOST_WIDTH = 512
PENALTIES = np.logspace(-2, 3, 11)


def reduced(features: np.ndarray) -> np.ndarray:
    """Centred, at a mean square length of 1, and no wider than need be. Labels play no part."""
    from sklearn.decomposition import PCA

    features = features.astype(np.float32) - features.mean(axis=0, dtype=np.float64).astype(np.float32)
    if not features.any():
        return features[:, :1]
    if min(features.shape) > MOST_WIDTH:
        features = PCA(MOST_WIDTH, svd_solver="randomized", iterated_power=2, random_state=0).fit_transform(features)
    return features / np.sqrt(features.var(axis=0).sum())


def out_of_fold(features: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each example's targets as the other folds predict them."""
    from sklearn.linear_model import Ridge, RidgeCV

    predicted, penalty = np.zeros(targets.shape, np.float32), None
    for fold in np.unique(folds):
        held = folds == fold
        known = features[~held].astype(float), targets[~held]
        penalty = penalty or RidgeCV(PENALTIES).fit(*known).alpha_
        predicted[held] = Ridge(penalty).fit(*known).predict(features[held]).reshape(held.sum(), -1)
    return predicted
