import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_class_weight

from imgcls import UserError
from imgcls.config.schema import Train
from imgcls.training.losses import class_weights, make_loss
from tests.helpers import noise, read

RANDOM = np.random.default_rng(0)
LOGITS, TRUTH = RANDOM.normal(size=(12, 3)).astype("f") * 3, np.arange(12) % 3
SOFT, ONES = RANDOM.dirichlet(np.ones(3), 12), np.ones(3)


def test_softmax_with_class_weights_equals_scikit_learns():
    weights = np.array([0.5, 1.0, 1.5])
    expected = log_loss(TRUTH, softmax(LOGITS.astype(float), axis=1), sample_weight=weights[TRUTH])
    assert make_loss("multiclass", "softmax", 0, weights)(LOGITS, np.eye(3)[TRUTH]) == pytest.approx(expected, 1e-5)


def test_soft_labels_and_smoothing_are_computed_in_float32():
    logits = jnp.asarray(LOGITS, jnp.bfloat16)
    expected = -((0.9 * SOFT + 0.1 / 3) * np.log(softmax(np.asarray(logits, float), axis=1))).sum(axis=1).mean()
    loss = make_loss("multiclass", "softmax", 0.1, ONES)(logits, SOFT)
    assert loss.dtype == jnp.float32
    assert loss == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_sigmoid_sums_over_classes(task):
    expected = sum(log_loss(column == TRUTH, expit(LOGITS[:, column].astype(float))) for column in range(3))
    assert make_loss(task, "sigmoid", 0, ONES)(LOGITS, np.eye(3)[TRUTH]) == pytest.approx(expected, 1e-5)


def test_a_multilabel_weight_is_on_the_positives():
    loss = make_loss("multilabel", "sigmoid", 0, np.array([3.0, 5.0]))(np.zeros((1, 2)), np.array([[1.0, 0.0]]))
    assert loss == pytest.approx((3 + 1) * np.log(2))


def test_binary_has_one_logit_for_the_second_class():
    truth = TRUTH % 2
    loss = make_loss("binary", "sigmoid", 0, np.ones(2))(LOGITS[:, :1], np.eye(2)[truth])
    assert loss == pytest.approx(log_loss(truth, expit(LOGITS[:, 0].astype(float))), 1e-5)


def test_class_weights_are_balanced_or_named():
    truth = np.array(["a"] * 6 + ["b"] * 2 + ["c"])
    dataset = read((noise(9, 2, 2), truth))

    def weights(value):
        return class_weights(Train(class_weights=value), "multiclass", dataset.classes, dataset.splits["train"])

    assert weights("balanced") == pytest.approx(compute_class_weight("balanced", classes=np.unique(truth), y=truth))
    assert weights({"c": 4}).tolist() == [1, 1, 4]
    with pytest.raises(UserError, match="no class 'd'"):
        weights({"d": 1})


def test_a_weight_is_on_its_classs_share_of_a_mixed_label():
    weights = np.array([0.0, 1.0, 5.0])
    expected = -(weights * SOFT * np.log(softmax(LOGITS, axis=1))).sum(axis=1).mean()
    assert make_loss("multiclass", "softmax", 0, weights)(LOGITS, SOFT) == pytest.approx(expected, 1e-5)
    assert make_loss("multiclass", "softmax", 0, weights)(LOGITS[:1], np.eye(3)[:1]) == 0
