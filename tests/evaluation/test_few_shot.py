import numpy as np
import pytest
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import normalize

import imgcls
from imgcls import UserError
from imgcls.evaluation.few_shot import linear_probe, nearest_prototypes
from tests.helpers import TINY, arrays, class_folders, logged, noise

RANDOM = np.random.default_rng(0)
SUPPORT, LABELS, QUERIES = RANDOM.normal(size=(12, 5)), np.array([2, 5, 9] * 4), RANDOM.normal(size=(200, 5))


@pytest.fixture(scope="module")
def pixels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pixels")
    imgcls.train(TINY, folder, arrays())
    return folder


def test_prototypes_are_nearest_centroids():
    expected = NearestCentroid().fit(normalize(SUPPORT), LABELS).predict(normalize(QUERIES))
    assert nearest_prototypes(SUPPORT, LABELS, QUERIES).tolist() == expected.tolist()


@pytest.mark.parametrize("method", [linear_probe, nearest_prototypes])
def test_the_scale_of_features_does_not_matter(method):
    assert method(SUPPORT, LABELS, QUERIES).tolist() == method(1000 * SUPPORT, LABELS, 1000 * QUERIES).tolist()


@pytest.mark.parametrize("ways", [None, 5])
def test_more_shots_do_better_and_draws_follow_the_seed(pixels, ways):
    result = imgcls.few_shot(pixels, "digits", (1, 10), ways, draws=20)
    one, ten = result["results"]
    assert 0.4 < one["top1"] < ten["top1"] - one["margin"] - ten["margin"]
    assert (result["ways"], result["split"], len(set(one["draws"])) > 5) == (ways or 10, "test", True)
    assert imgcls.few_shot(pixels, "digits", 10, ways, draws=20)["results"] == [ten]
    assert imgcls.few_shot(pixels, "digits", 10, ways, draws=20, seed=1)["results"] != [ten]


@pytest.mark.parametrize("ways", [None, 4])
def test_no_query_is_a_support_image_or_its_copy(pixels, ways):
    images, labels = np.tile(noise(120, 8, 8, 3), (2, 1, 1, 1)), np.arange(240) % 40
    (result,) = imgcls.few_shot(pixels, (images, labels), 1, ways, draws=50)["results"]
    assert result["top1"] == pytest.approx(1 / (ways or 40), abs=0.07)


def test_too_few_examples_are_named(pixels, tmp_path):
    class_folders(class_folders(tmp_path, "ab", 9), "c", 3)
    with pytest.raises(UserError, match="Too few are in 'c'"):
        imgcls.few_shot(pixels, tmp_path, 3)
    assert imgcls.few_shot(pixels, tmp_path, 3, ways=2, draws=2)["results"][0]["top1"] == 1


def test_it_runs_during_training_on_validation_images(tmp_path):
    overrides = {"few_shot": {"source": "digits", "shots": 5, "draws": 2, "every_steps": 3}}
    summary = imgcls.train(TINY, tmp_path, arrays(), overrides)
    assert summary["few_shot"]["split"] == "validation"
    assert [step for step, top1 in logged(tmp_path, "step", "few_shot_5") if (top1 or 0) > 0.6] == [3, 4]


def test_a_test_split_with_classes_of_its_own_gives_the_support_too(pixels, tmp_path):
    class_folders(tmp_path / "train", "xy")
    class_folders(tmp_path / "test", "abc")
    result = imgcls.few_shot(pixels, tmp_path, 1)
    assert (result["ways"], result["split"], result["results"][0]["top1"]) == (3, "test", 1)
