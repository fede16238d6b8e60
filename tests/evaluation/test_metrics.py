import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as reference

from imgcls.evaluation.metrics import calibration_error, multilabel_metrics, single_label_metrics


def in_batches(scores, targets):
    return [(scores[start : start + 7], targets[start : start + 7]) for start in range(0, len(scores), 7)]


def sample(classes, seed):
    random = np.random.default_rng(seed)
    truth = random.choice(classes, 200, p=softmax(np.linspace(0, 2, classes)))
    return random.normal(size=(200, classes)) + np.eye(classes)[truth], truth


def assert_averages(metrics, truth, predicted):
    scores = reference.precision_recall_fscore_support(truth, predicted, average=None, zero_division=0)
    for name, values in zip(("precision", "recall", "f1", "count"), scores, strict=True):
        assert [value or 0 for value in metrics["per_class"][name]] == pytest.approx(values)
        assert name == "count" or metrics[name] == pytest.approx(values.mean())


@pytest.mark.parametrize("seed", range(3))
def test_multiclass_metrics_equal_scikit_learns(seed):
    scores, truth = sample(7, seed)
    scores[:, 0] -= 10 * seed  # a class that is never predicted
    metrics, predicted = single_label_metrics(in_batches(scores, np.eye(7)[truth]), list("abcdefg")), scores.argmax(1)
    assert metrics["count"] == 200
    assert metrics["loss"] == pytest.approx(reference.log_loss(truth, softmax(scores, axis=1)))
    for k in range(1, 6):
        assert metrics[f"top{k}"] == pytest.approx(reference.top_k_accuracy_score(truth, scores, k=k))
    assert metrics["balanced_accuracy"] == pytest.approx(reference.balanced_accuracy_score(truth, predicted))
    assert metrics["confusion"] == reference.confusion_matrix(truth, predicted).tolist()
    assert_averages(metrics, truth, predicted)


def test_multilabel_metrics_equal_scikit_learns():
    random = np.random.default_rng(0)
    truth = (random.random((100, 4)) < 0.3).astype(float)
    scores = random.normal(size=(100, 4)) + 2 * truth - 1
    metrics = multilabel_metrics(in_batches(scores, truth), list("abcd"))
    precisions = reference.average_precision_score(truth, scores, average=None)
    assert metrics["per_class"]["average_precision"] == pytest.approx(precisions)
    assert metrics["map"] == pytest.approx(precisions.mean())
    assert metrics["exact_match"] == pytest.approx(reference.accuracy_score(truth, scores > 0))
    assert metrics["loss"] == pytest.approx(4 * reference.log_loss(truth.ravel(), expit(scores).ravel()))
    assert_averages(metrics, truth, scores > 0)


def test_binary_areas_worked_by_hand():
    scores = np.array([[0, -2.0], [0, -0.4], [0, -0.6], [0, 1.4]])
    metrics = single_label_metrics([(scores, np.eye(2)[[0, 0, 1, 1]])], ["no", "yes"], binary=True)
    assert (metrics["roc_auc"], metrics["pr_auc"]) == pytest.approx((3 / 4, (1 + 2 / 3) / 2))


def test_calibration_error_worked_by_hand():
    error = calibration_error(np.array([0.9, 0.9, 0.5, 1.0]), np.array([True, False, True, True]))
    assert error == pytest.approx(2 / 4 * 0.4 + 1 / 4 * 0.5)


def test_what_is_undefined_is_none():
    binary = single_label_metrics([(np.array([[0, -1.0]]), np.eye(2)[:1])], ["no", "yes"], binary=True)
    assert (binary["roc_auc"], binary["pr_auc"], binary["per_class"]["recall"]) == (None, None, [1.0, None])
    several = multilabel_metrics([(np.array([[1.0, -1.0]]), np.eye(2)[:1])], ["a", "b"])
    assert (several["map"], several["per_class"]["average_precision"]) == (1.0, [1.0, None])


def test_equal_scores_earn_no_more_than_chance():
    metrics = single_label_metrics([(np.zeros((10, 10)), np.eye(10))], list("0123456789"))
    assert (metrics["top1"], metrics["top5"]) == (0.1, 0.5)


def test_the_confusion_of_many_classes_is_sparse():
    one_hot = np.eye(1001)
    metrics = single_label_metrics([(one_hot[[3, 3, 1000]], one_hot[[7, 7, 1000]])], list(map(str, range(1001))))
    assert metrics["confusion"] == {"true": [7, 1000], "predicted": [3, 1000], "count": [2, 1]}
