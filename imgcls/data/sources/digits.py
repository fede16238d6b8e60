"""scikit-learn's 8×8 digits, which need no download, and pairs of them for a multi-label task."""

import numpy as np


def digits() -> dict[str, np.ndarray]:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    data = load_digits()
    parts = train_test_split(data.images / 16, data.target, test_size=0.2, random_state=9, stratify=data.target)
    return dict(zip(("x_train", "x_test", "y_train", "y_test"), parts, strict=True))


def digit_pairs() -> dict[str, np.ndarray]:
    single, random, pairs = digits(), np.random.default_rng(0), {}
    for split, count in {"train": 6000, "test": 2000}.items():
        images, labels = single[f"x_{split}"], single[f"y_{split}"]
        left, right = random.integers(len(labels), size=(2, count))
        pairs[f"x_{split}"] = np.concatenate([images[left], images[right]], axis=2)
        pairs[f"y_{split}"] = np.maximum(np.eye(10)[labels[left]], np.eye(10)[labels[right]])
    return pairs


SOURCES = {"digits": digits, "digit_pairs": digit_pairs}
