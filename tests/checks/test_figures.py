"""The checks' figures against independent references, on scores that are made up."""

import dataclasses

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array
from scipy.special import expit, softmax
from sklearn import metrics

from imgcls import checks
from imgcls.checks.corruptions import CORRUPTIONS, corrupted
from imgcls.checks.scored import estimate
from imgcls.data.checks import check
from tests.helpers import made_up, noise, read


def honest(count=1000, classes=4, sharpness=2.0, task="multiclass"):
    random = np.random.default_rng(0)
    scores = sharpness * random.standard_normal((count, classes))
    drawn = (
        random.random(scores.shape) < expit(scores)
        if task == "multilabel"
        else random.multinomial(1, softmax(scores, axis=1))
    )
    return made_up(scores, drawn, task)


def test_shares_have_wilsons_interval():
    found = estimate(np.arange(40) < 37)
    assert (found["low"], found["high"]) == pytest.approx(stats.binomtest(37, 40).proportion_ci(method="wilson"))


@pytest.mark.parametrize(("task", "classes", "name"), [("multilabel", 4, "map"), ("binary", 2, "pr_auc")])
def test_other_intervals_are_as_wide_as_scipys_bootstrap(task, classes, name):
    data = honest(300, classes, task=task)
    data = dataclasses.replace(data, scores=data.scores.round())
    scores, truth = (data.scores, data.targets) if task == "multilabel" else (np.diff(data.scores), data.targets[:, 1:])
    reference = stats.bootstrap(
        [np.arange(300)],
        lambda rows: metrics.average_precision_score(truth[rows], scores[rows]),
        n_resamples=200,
        method="percentile",
        rng=0,
    )
    found = checks.quality(data)["intervals"][name]
    assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * reference.standard_error, 0.2)
    assert found["trivial"] == pytest.approx(truth.mean())
    hardest = checks.precision_recall(data)[0]
    assert hardest["average_precision"] == pytest.approx(
        np.min(metrics.average_precision_score(truth, scores, average=None))
    )


def test_confusions_brier_and_coverage():
    data = honest()
    truth, chances = data.targets.argmax(axis=1), softmax(data.scores, axis=1)
    matrix, first = (
        metrics.confusion_matrix(truth, chances.argmax(axis=1)) * (1 - np.eye(4)),
        checks.confusions(data)[0],
    )
    assert first["count"] == matrix.max() == matrix[int(first["true"]), int(first["predicted"])]
    assert checks.reliability(data)["before"]["brier"] == pytest.approx(metrics.brier_score_loss(truth, chances))
    curve, surest = checks.coverage(data), np.argsort(-chances.max(axis=1))[:500]
    assert curve["mark"][curve["answered"].index(0.5)] == pytest.approx(
        (chances.argmax(axis=1) == truth)[surest].mean()
    )


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_a_tenth_of_labels_flipped_is_found_and_honest_ones_are_not_flagged(task):
    data, random = honest(2000, 10 if task == "multiclass" else 3, 12, task), np.random.default_rng(1)
    assert checks.suspect_labels(data.spec, data.split, data.scores)["flagged"] <= 2
    flipped, labels = random.random(2000) < 0.1, data.targets.copy()
    labels[flipped] = np.roll(labels[flipped], 1, axis=1) if task == "multiclass" else abs(labels[flipped] - (1, 0, 0))
    found = checks.suspect_labels(data.spec, dataclasses.replace(data.split, labels=csr_array(labels)), data.scores)
    flags = [int(each["id"]) for each in found["suspects"] if each["flagged"]]
    assert flipped[flags].mean() > 0.9
    assert len(flags) > 0.5 * flipped.sum()


def test_a_model_that_knows_nothing_is_no_judge():
    data = honest(sharpness=12)
    assert checks.suspect_labels(data.spec, data.split, data.scores[::-1])["too_weak"]


def test_numbers_are_grouped_in_quarters_and_names_not_at_all():
    data = honest(200)
    columns = {
        "age": np.array([*map(str, range(199)), ""], object),
        "name": np.array([f"n{n}" for n in range(200)], object),
    }
    (found,) = checks.by_group(dataclasses.replace(data, split=dataclasses.replace(data.split, columns=columns)))
    assert sorted(each["count"] for each in found["groups"]) == [1, 49, 50, 50, 50]
    assert not any(each["is_worse"] for each in found["groups"])


def test_the_second_data_set_is_compared_class_for_class():
    targets = np.eye(2)[np.arange(200) % 2]
    first = made_up(np.tile([1.0, 0.0], (200, 1)), targets)
    assert checks.shift(first, made_up(first.scores[::2], targets[::2]))["drop"] == 0


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", CORRUPTIONS)
def test_a_corruption_grows_with_its_amount(name, channels):
    ramp = np.add.outer(np.arange(64), np.arange(96))[..., None]
    images = (noise(6, 64, 96, channels) // 8 + ramp).astype(np.uint8)
    changes = [
        np.mean([abs(corrupted(images, n, name, amount) * 1.0 - images[n]) for n in range(6)])
        for amount in CORRUPTIONS[name][2]
    ]
    assert 0 < changes[0] < changes[1] < changes[2]


def test_many_small_groups_raise_no_alarm_and_hide_no_bad_one():
    right, camera = np.random.default_rng(0).random(1000) < 0.97, np.arange(1000) % 40
    columns = {"lot": (np.arange(1000) // 5).astype(str).astype(object), "camera": camera.astype(str).astype(object)}
    for broken, expected in [(-1, []), (23, [("camera", "23")])]:
        data = made_up(np.eye(2)[1 * (right & (camera != broken))], np.eye(2)[[1] * 1000])
        found = checks.by_group(dataclasses.replace(data, split=dataclasses.replace(data.split, columns=columns)))
        worse = [(each["column"], group["group"]) for each in found for group in each["groups"] if group["is_worse"]]
        assert worse[:1] == expected


def test_soft_labels_that_are_predicted_exactly_are_calibrated():
    targets = np.tile([0.6, 0.4], (200, 1))
    assert checks.reliability(made_up(np.log(targets), targets))["before"]["ece"] < 1e-6


def test_features_find_a_label_that_is_missing_from_a_set():
    truth = noise(600, 4) > 150
    given = truth & (np.arange(600)[:, None] % 12 != 0)
    split = check(read((noise(600, 2, 2), given * 1)), False).splits["train"]
    spec, features = made_up(1.0 * given, given, "multilabel").spec, truth + noise(600, 4, seed=1) / 900
    found = checks.suspect_labels(spec, split, checks.out_of_fold_scores(spec, split, features))
    flags = {each["id"] for each in found["suspects"] if each["flagged"]}
    wrong = set(split.ids[(given != truth).any(axis=1)])
    assert (flags <= wrong, len(flags) >= 0.85 * len(wrong)) == (True, True)
