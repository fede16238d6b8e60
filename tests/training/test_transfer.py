import json
import shutil

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

import imgcls
from imgcls import UserError
from imgcls.data.sources.digits import SOURCES
from imgcls.inference.classifier import Classifier
from imgcls.training import stepping
from tests.helpers import TINY, arrays, class_folders, job_for, noise, run_steps

RESNET = {"model.name": "resnet20", "model.widths": (4, 4), "model.depths": (1, 1), "model.zero_last_scale": False}
VIT = {"model.name": "vit_tiny_patch4", "model.depth": 2, "model.width": 12}
PIXELS = {"data.mean": 0.3, "data.interpolation": "bicubic", "data.crop_ratio": None}
IMAGES = noise(24, 8, 8, 3)
NAMES = np.array(["a", "b", "c"] * 8)
STILL = {"train.steps": 1, "optim.learning_rate": 0, "optim.freeze_share": 1}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    for name, model in {"resnet": RESNET, "vit": VIT}.items():
        imgcls.train(TINY | PIXELS | model, folder / name, (IMAGES, NAMES), {"optim.learning_rate": 0.05})
    return folder


def weights(run):
    return flatten_dict(jax.device_get(imgcls.load(run).variables), sep="/")


def test_the_head_is_kept_for_the_same_classes_in_any_order(tmp_path, sources):
    source = {"images": IMAGES, "labels": np.arange(24) % 3, "class_names": ["c", "a", "b"]}
    summary = imgcls.train(STILL, tmp_path, source, {"init": sources / "resnet"})
    assert summary["head"] == {"from": "init"}
    for new, old in zip(*(imgcls.predict(run, IMAGES[:4]) for run in (tmp_path, sources / "resnet")), strict=True):
        assert new == old | {"probabilities": pytest.approx(old["probabilities"], 1e-5)}


def test_a_binary_head_follows_the_positive_class(tmp_path):
    data = arrays(classes=2)
    imgcls.train(TINY, tmp_path / "a", data, {"task": "binary"})
    imgcls.train(STILL, tmp_path / "b", data, {"task": "binary", "init": tmp_path / "a", "data.positive_class": "0"})
    imgcls.train(STILL, tmp_path / "c", data, {"init": tmp_path / "b"})
    (old,), (new,), (both,) = (imgcls.predict(tmp_path / run, IMAGES[0]) for run in "abc")
    assert new == old | {"probabilities": pytest.approx(old["probabilities"], 1e-5), "positive_class": "0"}
    assert (both["labels"], both["probabilities"]) == (old["labels"], pytest.approx(old["probabilities"], 1e-5))


def test_a_head_is_kept_under_another_loss_and_a_new_one_is_independent(tmp_path, capsys):
    """Row 40. At a rate of 0, the first run still has the head that its seed drew."""
    imgcls.train(TINY | RESNET | STILL, tmp_path / "first", arrays(), {"train.loss": "sigmoid"})
    keys = {"init": tmp_path / "first", "train.steps": 0}
    imgcls.train(keys, tmp_path / "kept", arrays())
    imgcls.train(keys | {"head.keep": False}, tmp_path / "new", arrays())
    first, kept, new = (weights(tmp_path / name)["params/head/kernel"] for name in ("first", "kept", "new"))
    assert (np.array_equal(kept, first), np.isclose(new, first).any()) == (True, False)
    assert "The head is new, and starts from random weights" in capsys.readouterr().err


def test_a_head_that_is_trained_sees_the_whole_image_unless_the_config_crops(tmp_path):
    """Row 38. The class is the colour of the left edge."""
    images, labels = noise(60, 8, 40, 3) // 4, np.arange(60) % 3
    images[:, :, :5] += 150 * np.eye(3, dtype=np.uint8)[labels, None, None]
    imgcls.train(TINY | {"data.crop_ratio": 0.875}, tmp_path / "first", arrays())
    runs = {"whole": {}, "cropped": {"data.crop_ratio": 1.0}, "unchanged": {"head.keep": True}}
    keys = {"init": tmp_path / "first", "data.test": 0.4}
    scores = [
        imgcls.train("probe", tmp_path / name, (images, labels), keys | runs[name])["test"]["top1"] for name in runs
    ]
    assert scores[0] == 1 > 0.7 > max(scores[1:])
    assert [imgcls.load(tmp_path / name).spec.preprocessing.crop_ratio for name in runs] == [None, 1.0, 0.875]


@pytest.mark.parametrize(
    ("overrides", "labels"),
    [
        ({}, np.array(["a", "b", "d"] * 8)),
        ({"head.keep": False}, NAMES),
        ({"task": "multilabel", "data.image_size": (12, 20)}, np.random.default_rng(0).integers(0, 2, (24, 3))),
    ],
)
def test_otherwise_the_head_is_new_and_the_body_is_not(tmp_path, sources, overrides, labels):
    assert (
        imgcls.train(STILL | overrides, tmp_path, (IMAGES, labels), {"init": sources / "vit"})["head"]["from"]
        == "random"
    )
    old, new = weights(sources / "vit"), weights(tmp_path)
    assert {name for name in old if not np.array_equal(old[name], new[name])} == {
        "params/head/kernel",
        "params/head/bias",
    }


def test_what_a_config_leaves_unset_follows_init(tmp_path, sources):
    config = imgcls.default_config()
    config.init, config.train.steps = str(sources / "vit"), 0
    config.data.interpolation = "bilinear"  # the default, but chosen
    imgcls.train(imgcls.configs(config).to_dict(), tmp_path, (IMAGES, NAMES))
    pixels = imgcls.load(tmp_path).spec.preprocessing
    assert (pixels.image_size, pixels.mean, pixels.crop_ratio, pixels.interpolation) == (
        (8, 8),
        (0.3,),
        None,
        "bilinear",
    )
    assert imgcls.configs("photos_resnet18").data.channels == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.name": "resnet18"}, "has family 'resnet', but"),
        ({"model.depth": 3}, "has depth 3, but"),
        ({"model.stem": "cifar"}, "does not apply"),
        ({"data.channels": 1}, "patches/kernel of shape"),
        ({"data.image_size": 10}, "multiple of the patch size"),
        ({"optim.freeze": "blok0/*"}, "matches no parameter"),
        ({"optim.freeze": "*"}, "no parameter to train"),
        ({"init": "timm/resnet18"}, "or hf:OWNER/NAME"),
        ({"init": None}, "Set init"),
    ],
)
def test_a_mistake_is_named_before_the_workdir_is_made(tmp_path, sources, overrides, message):
    with pytest.raises(UserError, match=message):
        imgcls.train("probe", tmp_path / "run", arrays(), {"init": sources / "vit"} | overrides)
    assert not (tmp_path / "run").exists()


def test_a_run_resumes_and_serves_without_its_source(tmp_path, sources, monkeypatch):
    source = shutil.copytree(sources / "resnet", tmp_path / "source")
    overrides = {"init": source, "train.steps": 3, "augment.crop_area": None, "head.keep": False, "data.validation": 0}
    imgcls.train("finetune", tmp_path / "whole", arrays(), overrides)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(stepping, "batches", lambda *_: 1 / 0)
        imgcls.train("finetune", tmp_path / "broken", arrays(), overrides)
    shutil.rmtree(source)
    with pytest.raises(UserError, match=r"data\.mean was"):
        imgcls.train("finetune", tmp_path / "broken", arrays(), overrides | {"data.mean": 0.1})
    imgcls.train("finetune", tmp_path / "broken", arrays(), overrides)
    np.testing.assert_equal(weights(tmp_path / "broken"), weights(tmp_path / "whole"))


@pytest.mark.parametrize("freeze", [{"optim.freeze": "stem*, block0_*"}, {"optim.freeze_share": 0.67}])
def test_what_is_frozen_stays_bit_identical_under_adamw(tmp_path, sources, freeze):
    overrides = {"init": sources / "resnet", "optim.weight_decay": 0.5, "train.accumulate": 3, "train.batch_size": 12}
    imgcls.train(
        {"train.steps": 2, "train.average_decay": 0.9, "data.validation": 0} | overrides | freeze,
        tmp_path,
        (IMAGES, NAMES),
    )
    old, new = weights(sources / "resnet"), weights(tmp_path)
    same = {name for name in old if old[name].tobytes() == new[name].tobytes()}
    assert same == {name for name in old if "/stem" in name or "/block0_" in name}


def test_a_frozen_batch_norm_uses_its_stored_statistics():
    job = job_for(RESNET | {"optim.freeze_share": 1, "train.batch_size": 24, "train.steps": 1})
    (state, _), (metrics,) = run_steps(job)
    images, labels = arrays()
    logits = job.learner.problem.network.apply(state.variables, images / 127.5 - 1).logits
    assert metrics["loss"] == pytest.approx(-log_softmax(logits, 1)[np.arange(24), labels].mean(), 1e-5)


def test_each_layer_down_learns_more_slowly():
    def moves(decay):
        (before, after), _ = run_steps(
            job_for(VIT | {"optim.layer_decay": decay, "train.steps": 1, "optim.learning_rate": 1})
        )
        return flatten_dict(jax.tree.map(lambda a, b: abs(a - b).max(), before.variables, after.variables)["params"])

    plain, decayed = moves(1), moves(0.5)
    depths = {
        "head": 0,
        "last_norm": 1,
        "block1": 1,
        "block0": 2,
        "patches": 3,
        "class_token": 3,
        "position_embedding": 3,
    }
    assert decayed == pytest.approx({path: move * 0.5 ** depths[path[0]] for path, move in plain.items()}, 1e-3)


@pytest.fixture(scope="module")
def pixels_model(tmp_path_factory):
    """Its features are the digits' pixels."""
    folder = tmp_path_factory.mktemp("pixels")
    imgcls.train("digits_linear", folder, overrides={"train.steps": 1})
    return folder


def test_a_probe_is_scikit_learns_logistic_regression(tmp_path, pixels_model):
    keys = {"init": pixels_model, "head.penalties": 1e-3, "data.validation": 0}
    imgcls.train("probe", tmp_path, "digits", keys | {"eval.calibrate": False})
    data = imgcls.embed(pixels_model, "digits")
    train = data["splits"] == "train"
    # Features larger by a factor weaken scikit-learn's default penalty, 1 / examples, by its square.
    features = data["features"] / np.sqrt(data["features"][train].var(axis=0).sum() * 1e-3 * train.sum())
    reference = LogisticRegression(tol=1e-8, max_iter=999)
    expected = reference.fit(features[train].astype(float), data["labels"][train]).predict_proba(features[~train])
    found = [row["probabilities"][0] for row in imgcls.predict(tmp_path, SOURCES["digits"]()["x_test"])]
    assert found == pytest.approx(expected.max(axis=1), abs=5e-3)


def test_a_probe_takes_the_best_penalty_and_sees_each_image_once(tmp_path, pixels_model, monkeypatch):
    monkeypatch.setenv("IMGCLS_CACHE", str(tmp_path / "cache"))
    seen, outputs = [], Classifier._applied
    monkeypatch.setattr(
        Classifier, "_applied", lambda self, images: outputs(self, (seen.append(1) or x for x in images))
    )
    penalties, results = (1e-1, 1e-4, 1e-9), []
    for number, tried in enumerate([penalties, *penalties]):
        results.append(
            imgcls.train(
                "probe",
                tmp_path / str(number),
                "digits",
                {"init": pixels_model, "head.penalties": tried, "eval.calibrate": False},
            )
        )
    assert len(seen) == 1797 + 3 * 360
    best = min(results[1:], key=lambda summary: summary["validation"]["loss"])
    assert results[0]["head"] == best["head"] == {"from": "probe", "penalty": 1e-4}
    assert imgcls.eval(tmp_path / "0", split="validation")["loss"] == pytest.approx(
        results[0]["validation"]["loss"], 1e-4
    )


def test_fine_tuning_that_only_harms_serves_the_probe(tmp_path, pixels_model):
    overrides = {"init": pixels_model, "head.keep": False, "augment.crop_area": None, "train.steps": 5}
    summary = imgcls.train("finetune", tmp_path, "digits", overrides | {"optim.learning_rate": 30})
    assert (summary["steps"], summary["weights"]["step"]) == (5, 0)
    assert summary["test"]["top1"] > 0.93
    assert [json.loads(line)["step"] for line in (tmp_path / "metrics.jsonl").read_text().splitlines()] == [0, 5]


def test_embed_keeps_ids_and_labels_beside_their_features(tmp_path, sources):
    photos = class_folders(tmp_path / "photos", "xy", 3)
    imgcls.embed(sources / "vit", photos, tmp_path / "out.npz")
    saved = np.load(tmp_path / "out.npz")
    assert saved["class_names"][saved["labels"]].tolist() == [name[0] for name in saved["ids"]]
    direct = imgcls.load(sources / "vit").embed([photos / name for name in saved["ids"]])
    np.testing.assert_allclose(saved["features"], direct, atol=1e-6)
    assert imgcls.embed(sources / "vit", photos / "y")["labels"].tolist() == [-1] * 3
    assert imgcls.embed(sources / "vit", "digit_pairs", split="test")["labels"].shape[1] == 10


def test_a_kept_head_is_served_if_training_only_harms(tmp_path):
    imgcls.train("digits_linear", tmp_path / "a", overrides={"train.steps": 50, "data.validation": 0.1})
    keys = {"init": tmp_path / "a", "train.steps": 2, "optim.learning_rate": 30}
    assert imgcls.train(keys, tmp_path / "b", "digits")["weights"]["step"] == 0


def test_a_small_validation_split_with_no_errors_does_not_remove_the_penalty(tmp_path, sources):
    summary = imgcls.train("probe", tmp_path / "run", class_folders(tmp_path / "photos"), {"init": sources / "vit"})
    assert (summary["validation"]["top1"], summary["head"]["penalty"]) == (1, 0.01)
