import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import imgcls

pytestmark = pytest.mark.usefixtures("_optimised")


def test_digits_linear(tmp_path):
    test = imgcls.train("digits_linear", tmp_path)["test"]
    confusion = np.array(test["confusion"])
    assert (confusion.sum(), confusion.sum() - confusion.trace(), confusion[8, 1]) == (360, 12, 4)
    assert round(test["top2"], 3) == 0.986

    x, y = load_digits(return_X_y=True)
    x, x_test, y, _ = train_test_split(x / 16, y, test_size=0.2, random_state=9, stratify=y)
    weights, bias = np.zeros((64, 10)), np.zeros(10)
    for _ in range(500):
        error = (softmax(x @ weights + bias, axis=1) - np.eye(10)[y]) / len(x)
        weights, bias = weights - 2 * (x.T @ error + 0.001 * weights), bias - 2 * error.sum(axis=0)
    predictions = imgcls.predict(tmp_path, x_test.reshape(-1, 8, 8), top=1)
    expected = softmax(x_test @ weights + bias, axis=1)
    assert [int(each["labels"][0]) for each in predictions] == expected.argmax(axis=1).tolist()
    assert [each["probabilities"][0] for each in predictions] == pytest.approx(expected.max(axis=1), abs=0.005)


def test_digits_cnn(tmp_path):
    assert imgcls.train("digits_cnn", tmp_path)["test"]["top1"] >= 0.98


def test_digit_pairs(tmp_path):
    test = imgcls.train("digit_pairs", tmp_path)["test"]
    assert (test["task"], test["count"]) == ("multilabel", 2000)
    assert test["exact_match"] >= 0.921
