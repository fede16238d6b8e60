import numpy as np
import pytest
from skimage.feature import fisher_vector
from sklearn.metrics import pairwise_distances_argmin
from sklearn.mixture import GaussianMixture

import imgcls
from imgcls import UserError
from imgcls.baselines import descriptors, encodings, linear

SMALL = {"hog": {}, "bovw": {"model.words": 20}, "fisher": {"model.gaussians": 3, "model.components": 8}}


def stripes(count, classes=3, seed=0):
    """A class is a direction."""
    random, labels = np.random.default_rng(seed), np.arange(count) % classes
    y, x = np.mgrid[:32, :32]
    waves = [
        np.sin(0.8 * (x * np.cos(angle) + y * np.sin(angle)) + random.uniform(0, 7))
        for angle in labels * np.pi / classes
    ]
    return (128 + 60 * np.array(waves) + random.normal(0, 15, (count, 32, 32))).clip(0, 255).astype(np.uint8)[
        ..., None
    ], labels


def trained(name, workdir, data, **keys):
    return imgcls.train(name, workdir, data, {"data.image_size": 32} | SMALL[name] | keys)


def test_the_fisher_vector_is_scikit_images_in_each_region():
    random = np.random.default_rng(0)
    found, places, axes = random.random((300, 12)), random.random((300, 2)) * (1, 0.5), random.normal(size=(5, 12))
    reduced = (found - 0.5) @ axes.T
    mixture = GaussianMixture(4, covariance_type="diag", random_state=0).fit(reduced)
    vocabulary = {"weights": mixture.weights_, "means": mixture.means_, "variances": mixture.covariances_}
    ours = encodings.fisher_vector(
        found, encodings.pyramid_regions(places, (1, 2)), vocabulary | {"centre": 0.5, "axes": axes}
    )
    regions = [reduced[:], reduced[places[:, 0] < 0.5], reduced[places[:, 0] >= 0.5]]
    theirs = np.concatenate([fisher_vector(each, mixture, improved=True) for each in regions])
    np.testing.assert_allclose(ours, np.pad(theirs, (0, 2 * 44)) / 3**0.5, atol=2e-4)


def test_a_histogram_counts_the_nearest_words():
    found, words = np.split(np.random.default_rng(0).random((206, 4)), [200])
    histogram = encodings.word_histogram(found, np.ones((1, 200), bool), {"words": words})
    np.testing.assert_allclose(200 * histogram**2, np.bincount(pairwise_distances_argmin(found, words)), 1e-5)


@pytest.mark.parametrize(
    ("name", "keys"), [("hog", {}), ("bovw", {}), ("bovw", {"model.head": "naive_bayes"}), ("fisher", {})]
)
def test_it_learns_directions_and_exports_arrays_alone(tmp_path, name, keys):
    assert trained(name, tmp_path / "run", stripes(90), **keys)["test"]["top1"] == 1
    files = imgcls.export(tmp_path / "run", tmp_path / "export")["files"]
    assert [name for name in files if not name.endswith(".safetensors")] == ["model.json"]
    images, _ = stripes(6, seed=1)
    assert imgcls.predict(tmp_path / "export", images) == imgcls.predict(tmp_path / "run", images)


@pytest.mark.parametrize("name", ["bovw", "fisher"])
def test_an_image_without_keypoints_works(tmp_path, name):
    images = np.kron(np.random.default_rng(0).integers(0, 256, (30, 8, 8, 1)), np.ones((1, 4, 4, 1))).astype(np.uint8)
    images[0] = 7
    assert not len(descriptors.sift(images[0], {"keypoints": "detected", "grid_step": 6})[0])
    trained(name, tmp_path / "run", (images, np.arange(30) % 2), **{"model.keypoints": "detected"})
    assert sum(imgcls.predict(tmp_path / "run", images[0])[0]["probabilities"]) == pytest.approx(1)
    with pytest.raises(UserError, match="no detail"):
        trained(name, tmp_path / "blank", (images * 0, np.arange(30) % 2), **{"model.keypoints": "detected"})


def test_nothing_is_fitted_to_test_images(tmp_path):
    train = dict(zip(("x_train", "y_train"), stripes(60), strict=True))
    for seed in (1, 2):
        trained(
            "fisher", tmp_path / str(seed), train | dict(zip(("x_test", "y_test"), stripes(9, seed=seed), strict=True))
        )
    assert len({(tmp_path / name / "checkpoints/fitted.safetensors").read_bytes() for name in "12"}) == 1


@pytest.mark.parametrize("most", [2**25, 0])
@pytest.mark.parametrize("validation", [0, 0.3])
def test_probabilities_follow_the_noise_in_the_labels(tmp_path, monkeypatch, most, validation):
    monkeypatch.setattr(linear, "MOST_FOR_LIBLINEAR", most)
    images, labels = stripes(2000, classes=2)
    labels ^= np.random.default_rng(1).random(2000) < 0.2
    trained(
        "hog", tmp_path, (images, labels), **{"data.validation": validation, "eval.calibrate": False, "task": "binary"}
    )
    sureness = [each["probabilities"][0] for each in imgcls.predict(tmp_path, stripes(50, 2, seed=3)[0])]
    assert np.mean(sureness) == pytest.approx(0.8, abs=0.08)


def test_a_multilabel_task_with_labels_that_are_never_and_always_there(tmp_path):
    images, labels = stripes(90)
    trained("hog", tmp_path, (images, np.column_stack([labels == 0, labels < 2, labels < 0, labels >= 0]).astype(int)))
    assert [sorted(each["labels"]) for each in imgcls.predict(tmp_path, images[:3])] == [list("013"), list("13"), ["3"]]


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("hog", {"model.head": "naive_bayes"}, "model.head cannot be"),
        ("hog", {"model.k": 3}, "model.k does not apply"),
        ("hog", {"data.image_size": 8}, "twice model.cell_size"),
        ("knn", {"model.metric": "l1", "model.index": "approximate"}, "needs model.metric"),
    ],
)
def test_mistakes_are_named(name, keys, message):
    with pytest.raises(UserError, match=message):
        imgcls.configs(name, keys)


def test_naive_bayes_never_answers_a_class_without_examples(tmp_path):
    images, labels = stripes(90)
    data = {"images": images, "labels": labels, "class_names": list("abcd")}
    assert trained("bovw", tmp_path, data, **{"model.head": "naive_bayes", "model.words": 200})["test"]["top1"] == 1
