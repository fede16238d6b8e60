"""Draw a kNN's answers all over a plane: the digits' first two principal components, as images of two pixels."""

import tempfile

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.preprocessing import minmax_scale

import imgcls

pixels, labels = load_digits(return_X_y=True)
points = minmax_scale(PCA(2).fit_transform(pixels), (5, 250)).round().astype(np.uint8)
plane = np.stack(np.meshgrid(range(256), range(256)), axis=-1).astype(np.uint8)
keys = {"data.image_size": (1, 2), "data.channels": 1, "data.test": 0, "data.validation": 0.2}

figure = Figure((12, 4.2), layout="constrained")
for axes, k in zip(figure.subplots(1, 3), (1, 7, 50), strict=True):
    with tempfile.TemporaryDirectory() as run:
        summary = imgcls.train("knn", run, (points.reshape(-1, 1, 2, 1), labels), keys | {"model.k": k})
        answers = [int(each["labels"][0]) for each in imgcls.predict(run, plane.reshape(-1, 1, 2, 1), top=1)]
    axes.imshow(np.reshape(answers, (256, 256)), cmap="tab10", vmin=0, vmax=9, alpha=0.35, origin="lower")
    axes.scatter(*points.T, s=5, c=labels, cmap="tab10")
    axes.set(title=f"k = {k}: {summary['validation']['top1']:.0%} on validation", xticks=[], yticks=[])
figure.savefig("decision_regions.png", dpi=90, bbox_inches="tight")
