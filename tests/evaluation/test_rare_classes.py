"""Rows 37 and 39, and what `predict` promises: a recall, a precision, a rate of rejection, a coverage."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

import imgcls
from imgcls import UserError, checks
from imgcls.cli import printing
from imgcls.config.schema import Eval
from imgcls.data.sources.digits import digits
from imgcls.evaluation.calibration import with_promise
from tests.helpers import TINY, arrays, made_up, noise


@pytest.fixture(scope="module")
def pixels(tmp_path_factory):
    """A model whose features are the digits' pixels, and that has learnt none of them."""
    keys = TINY | {"data.channels": 1, "data.mean": 0, "train.steps": 1}
    imgcls.train(keys, path := tmp_path_factory.mktemp("pixels"), arrays())
    return {"init": path}


def test_the_rarer_class_is_the_positive_and_is_named(pixels, tmp_path, capsys):
    data = {name: np.where(array == 8, "defect", "ok") if name[0] == "y" else array for name, array in digits().items()}
    keys = pixels | {"task": "binary", "eval.min_recall": 0.9}
    found = imgcls.train("probe", tmp_path / "run", data, keys)["test"]
    assert "with 'defect' as the positive class" in capsys.readouterr().err

    def answers(**options):
        rows = imgcls.predict(tmp_path / "run", data["x_test"], **options)
        assert {row["positive_class"] for row in rows} == {"defect"}
        return [row["labels"][0] for row in rows], [row["probabilities"][row["labels"].index("defect")] for row in rows]

    (labels, chances), truth = answers(), data["y_test"]
    expected = metrics.precision_recall_fscore_support(truth, labels, pos_label="defect", average="binary")[:3]
    assert [found[name] for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    assert found["pr_auc"] == pytest.approx(metrics.average_precision_score(truth == "defect", chances))
    assert found["recall"] >= 0.85 > metrics.recall_score(truth == "defect", np.array(chances) >= 0.5)
    assert answers(threshold=0.7)[0] == np.where(np.array(chances) >= 0.7, "defect", "ok").tolist()
    assert "The positive class is 'defect'" in printing.headline(found)
    assert "The positive class is 'defect'" in imgcls.compare(tmp_path / "run").text()
    assert imgcls.export(tmp_path / "run", tmp_path / "export")["positive_class"] == "defect"
    assert imgcls.inspect(data, overrides={"task": "binary"})["positive_class"] == "defect"


@pytest.mark.parametrize(
    ("key", "measure"), [("min_recall", metrics.recall_score), ("min_precision", metrics.precision_score)]
)
def test_a_promise_holds_on_new_images_on_average(key, measure):
    random, reached = np.random.default_rng(0), []
    logits = 3 * random.standard_normal((60, 2, 500)) - 3
    for (own, new), (truth, new_truth) in zip(logits, random.random(logits.shape) < expit(logits), strict=True):
        held = made_up(np.column_stack([0 * own, own]), np.eye(2)[1 * truth], "binary")
        (threshold,) = with_promise(held.spec, held.scores, held.targets, Eval(**{key: 0.8})).thresholds
        reached.append(measure(new_truth, expit(new) >= threshold))
    assert 0.79 < np.mean(reached) < 0.83


def test_a_promise_that_cannot_be_kept_is_refused_or_said(tmp_path, capsys):
    for keys, message in [({}, "task=binary"), ({"task": "binary", "data.validation": 0}, "need a validation split")]:
        with pytest.raises(UserError, match=message):
            imgcls.train(TINY | keys | {"eval.min_recall": 0.9}, tmp_path, arrays(classes=2))
    imgcls.train(TINY | {"task": "binary", "eval.min_recall": 0.9}, tmp_path, arrays(classes=2))
    assert "cannot promise a recall of 0.9" in capsys.readouterr().err


def test_few_images_with_many_labels_get_thresholds_out_of_fold(pixels, tmp_path, capsys):
    truth = noise(656, 8) < 40
    images = np.repeat(truth * 60, 8, axis=1).reshape(-1, 8, 8) + noise(656, 8, 8, seed=1) // 4
    data = {"x_train": images[:256], "y_train": truth[:256] * 1, "x_test": images[256:], "y_test": truth[256:] * 1}
    found = imgcls.train("probe", tmp_path / "run", data, pixels | {"head.penalties": 0.1})["test"]
    assert "thresholds for 8 of 8 labels, on 256 held-out images" in capsys.readouterr().err
    assert (
        min(found["per_class"]["f1"])
        > 0.9
        > 0.2
        > imgcls.eval(tmp_path / "run", data, overrides={"eval.calibrate": False})["f1"]
    )
    imgcls.train(TINY, tmp_path / "small", arrays())
    assert "No temperature or threshold was fitted: the 2 held-out images are too few" in capsys.readouterr().err


def test_unknown_goes_by_features_and_sets_keep_their_coverage(pixels, tmp_path):
    images, labels = (np.concatenate([digits()[f"{kind}_train"], digits()[f"{kind}_test"]]) for kind in "xy")
    known = labels < 7
    data = images[known], labels[known]
    imgcls.train("probe", tmp_path / "sets", data, pixels | {"data.test": 0.4})
    imgcls.train("knn", tmp_path / "run", data, {"data.image_size": 8, "data.test": 0.4})
    imgcls.export(tmp_path / "run", tmp_path / "export")
    model, test = imgcls.load(tmp_path / "export"), imgcls.examples(tmp_path / "run", data, "test")
    new, truth = data[0][test.rows], data[1][test.rows]
    rejected = [
        np.mean([row["unknown"] for row in model.predict(each, unknown=0.05)]) for each in (new, images[~known])
    ]
    assert (rejected[0], rejected[1] > 0.7) == (pytest.approx(0.05, abs=0.03), True)

    model = imgcls.load(tmp_path / "sets")
    sets = [row["labels"] for row in model.predict(new, coverage=0.99)]
    covered = np.mean([str(label) in each for label, each in zip(truth, sets, strict=True)])
    assert (covered >= 0.98, min(map(len, sets)), max(map(len, sets)) > 1) == (True, 1, True)
    measured = checks.label_sets(checks.scored(model, test))[-1]
    assert (measured["covered"]["value"], measured["size"]) == pytest.approx((covered, np.mean(list(map(len, sets)))))
    for options, message in [({"coverage": 0.9999}, "greatest coverage"), ({"threshold": 0.5}, "binary or a multi")]:
        with pytest.raises(UserError, match=message):
            model.predict(new, **options)
