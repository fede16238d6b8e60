import json

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import expit, softmax
from sklearn.metrics import balanced_accuracy_score, f1_score

import imgcls
from imgcls import UserError
from imgcls.data.sources.digits import digit_pairs, digits
from imgcls.evaluation.calibration import calibrate

UNDERTRAINED = {"data.validation": 0.3, "train.epochs": 15}


def honest(count, classes=5):
    """Scores, and labels that are drawn as they say."""
    random = np.random.default_rng(0)
    scores = 2 * random.standard_normal((count, classes))
    return scores, random.multinomial(1, softmax(scores, axis=1))


@pytest.mark.parametrize("factor", [0.2, 3])
def test_the_temperature_undoes_a_factor(factor):
    scores, targets = honest(4000)
    assert calibrate("multiclass", factor * scores, targets).temperature == pytest.approx(factor, 0.05)


def test_nothing_is_fitted_to_few_examples_nor_where_it_would_not_help():
    scores, targets = honest(49)
    assert calibrate("multiclass", 3 * scores, targets).temperature == 1
    scores, targets = honest(400)
    scores /= calibrate("multiclass", 3 * scores, targets).temperature / 3
    assert calibrate("multiclass", scores, targets).temperature == 1


def test_a_set_without_errors_does_not_give_certainty():
    targets = np.eye(3)[np.arange(150) % 3]
    assert 0.98 < softmax(targets[0] / calibrate("multiclass", targets, targets).temperature)[0] < 0.999


def test_thresholds_serve_f1_and_spare_rare_labels():
    random = np.random.default_rng(0)
    scores = random.standard_normal((3000, 2)) - (2.5, 7)
    truth = random.random(scores.shape) < expit(scores)
    fitted = calibrate("multilabel", scores, truth * 1.0)
    chances = expit(scores[:, 0] / fitted.temperature)
    best = max(f1_score(truth[:, 0], chances >= cut) for cut in np.linspace(0.02, 0.5, 25))
    assert f1_score(truth[:, 0], chances >= fitted.thresholds[0]) >= best > f1_score(truth[:, 0], chances >= 0.5)
    assert fitted.thresholds[1] == 0.5


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    imgcls.train("digits_linear", path := tmp_path_factory.mktemp("run"), overrides=UNDERTRAINED)
    return path


def test_the_temperature_travels_with_the_run_and_its_export(run, tmp_path):
    summary, raw = json.loads((run / "summary.json").read_text()), imgcls.eval(run, overrides={"eval.calibrate": False})
    assert summary["test"] == imgcls.eval(run)
    assert summary["validation"]["loss"] == pytest.approx(imgcls.eval(run, split="validation")["loss"], 1e-5)
    assert summary["test"]["ece"] < raw["ece"] / 3
    assert summary["test"]["top1"] == raw["top1"]
    imgcls.export(run, tmp_path)
    images = (digits()["x_test"][:4, ..., None] * 255).round().astype(np.uint8)
    predictions = imgcls.predict(run, images, unknown=0.1)
    assert imgcls.predict(tmp_path, images, unknown=0.1) == predictions
    program = jax.export.deserialize(bytearray((tmp_path / "model.stablehlo").read_bytes()))
    surest = np.max(program.call(load_file(tmp_path / "model.safetensors"), images), axis=1)
    np.testing.assert_allclose(surest, [each["probabilities"][0] for each in imgcls.predict(run, images)], 1e-4)


def test_test_labels_change_no_calibration(run, tmp_path):
    imgcls.train("digits_linear", tmp_path, digits() | {"y_test": digits()["y_test"][::-1]}, UNDERTRAINED)
    assert (tmp_path / "calibration.json").read_text() == (run / "calibration.json").read_text()


def test_unknown_keeps_its_rate_and_rejects_blanks(run):
    known = imgcls.predict(run, digits()["x_test"], unknown=0.1)
    assert np.mean([each["unknown"] for each in known]) == pytest.approx(0.09, abs=0.04)
    assert imgcls.predict(run, np.zeros((8, 8)), unknown=0.1) == [
        {"path": None, "labels": [], "probabilities": [], "unknown": True}
    ]
    for rate, message in {0.001: "least rate", 5: "between 0 and 1"}.items():
        with pytest.raises(UserError, match=message):
            imgcls.predict(run, np.zeros((8, 8)), unknown=rate)


def test_predict_and_eval_share_the_thresholds_of_labels(tmp_path):
    summary = imgcls.train(
        "digit_pairs", tmp_path, overrides={"model.name": "linear", "train.epochs": 2, "data.validation": 0.2}
    )
    assert max(summary["calibration"]["thresholds"]) < 0.5
    chosen = [
        [str(n) in each["labels"] for n in range(10)] for each in imgcls.predict(tmp_path, digit_pairs()["x_test"])
    ]
    assert summary["test"]["f1"] == pytest.approx(f1_score(digit_pairs()["y_test"], chosen, average="macro"))
    assert summary["test"]["f1"] > imgcls.eval(tmp_path, overrides={"eval.calibrate": False})["f1"] + 0.1


def test_a_binary_threshold_serves_the_metric(tmp_path):
    data = {name: (array == 8).astype(int) if name[0] == "y" else array for name, array in digits().items()}
    keys = UNDERTRAINED | {"task": "binary", "eval.metric": "balanced_accuracy"}
    found = imgcls.train("digits_linear", tmp_path, data, keys)["test"]["balanced_accuracy"]
    answers = [int(each["labels"][0]) for each in imgcls.predict(tmp_path, data["x_test"])]
    assert found == pytest.approx(balanced_accuracy_score(data["y_test"], answers))
    assert found > imgcls.eval(tmp_path, data, overrides={"eval.calibrate": False})["balanced_accuracy"] + 0.1


def test_a_label_that_cannot_be_seen_is_not_given_to_every_image():
    random = np.random.default_rng(0)
    assert (
        calibrate("multilabel", random.normal(-2.2, 0.1, (2000, 3)), 1.0 * (random.random((2000, 3)) < 0.1)).thresholds
        is None
    )
