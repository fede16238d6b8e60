import dataclasses

import numpy as np

import imgcls
from imgcls.data.checks import check
from imgcls.evaluation.features import features_of
from tests.helpers import TINY, arrays, read


def test_features_are_found_again_for_any_subset_of_the_images(tmp_path):
    images, labels = arrays(30)
    images[7] = images[3]
    imgcls.train(TINY | {"model.name": "cnn"}, tmp_path, (images, labels))
    classifier, split = imgcls.load(tmp_path), check(read((images, labels)), False).splits["train"]
    features_of(classifier, split.take(np.arange(5)))
    np.testing.assert_allclose(features_of(classifier, split), classifier.embed(images), atol=1e-5)
    unable, some = dataclasses.replace(classifier, apply=None), np.array([29, 7, 3, 0])
    np.testing.assert_allclose(features_of(unable, split.take(some)), classifier.embed(images[some]), atol=1e-5)
