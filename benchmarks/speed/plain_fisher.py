"""The `fisher` config written plainly with scikit-image, which has no SIFT on a grid: that one is OpenCV's."""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage.feature import SIFT, fisher_vector, learn_gmm
from sklearn.decomposition import PCA
from sklearn.svm import LinearSVC

folder, keypoints = Path(sys.argv[1]), sys.argv[2]
GRID = [cv2.KeyPoint(x, y, 4, 0) for y in range(6, 123, 6) for x in range(6, 123, 6)]


def describe(path: Path) -> tuple[np.ndarray, np.ndarray]:
    image = np.asarray(Image.open(path).convert("L").resize((128, 128), Image.Resampling.BILINEAR))
    if keypoints == "grid":
        found, places = cv2.SIFT.create().compute(image, GRID)[1], cv2.KeyPoint.convert(GRID)
    else:
        (sift := SIFT()).detect_and_extract(image)
        found, places = sift.descriptors.astype(np.float32), sift.keypoints
    return np.sqrt(found / np.maximum(found.sum(axis=1, keepdims=True), 1)), (places >= 64) @ (1, 2)


def encode(found: np.ndarray, quarters: np.ndarray) -> np.ndarray:
    reduced = reduction.transform(found)
    regions = [reduced, *(reduced[quarters == quarter] for quarter in range(4))]
    parts = [fisher_vector(each, mixture, improved=True) if len(each) else np.zeros(32 * 129) for each in regions]
    return np.concatenate(parts) / np.linalg.norm(parts)


paths = {name: sorted((folder / name).glob("*/*.jpg")) for name in ("train", "test")}
labels = {name: [path.parent.name for path in paths[name]] for name in paths}
described = {name: [describe(path) for path in paths[name]] for name in paths}
sample = np.random.default_rng(0).permutation(np.concatenate([each for each, _ in described["train"]]))[:32_000]
reduction = PCA(64).fit(sample)
mixture = learn_gmm(reduction.transform(sample), n_modes=32)
features = {name: np.array([encode(*each) for each in described[name]]) for name in paths}
svm = LinearSVC().fit(features["train"], labels["train"])
print(json.dumps({"test": {"top1": svm.score(features["test"], labels["test"])}}))
