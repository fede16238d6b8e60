"""Each fault is planted and found, and its clean twin raises no warning."""

import csv
import dataclasses

import numpy as np
import pytest
from PIL import Image

import imgcls
from imgcls import checks
from imgcls.data.sources.digits import digits
from imgcls.reports import findings
from tests.helpers import encode

KEYS = {
    "data.image_size": 24,
    "model.name": "linear",
    "train.steps": 80,
    "train.batch_size": 64,
    "optim.learning_rate": 0.003,
}


def blobs(count, seed=0, strength=90):
    """A class is the colour of a soft spot in the middle, on a background of broad random patches."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 3
    ground = np.kron(random.normal(110, 25, (count, 6, 6, 3)), np.ones((1, 4, 4, 1)))
    spot = np.exp(-np.add.outer(*[(np.arange(24) - 11.5) ** 2] * 2) / 50)[..., None]
    return (ground + strength * spot * np.eye(3)[labels, None, None]).clip(0, 255).astype(np.uint8), labels


def source(train=None, test=None):
    return dict(
        zip(("x_train", "y_train", "x_test", "y_test"), (*(train or blobs(600)), *(test or blobs(300, 1))), strict=True)
    )


def warnings_of(results):
    return {finding["check"] for finding in results["findings"] if finding["warning"]}


def reported(folder, data, keys=KEYS, **options):
    imgcls.train(keys, folder, data)
    return imgcls.report(folder, data, samples=150, **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    imgcls.train(KEYS | {"data.validation": 0.2}, path := tmp_path_factory.mktemp("run"), source())
    return path


def test_the_clean_twin_is_quiet(run):
    results = imgcls.report(run, source(), other=blobs(300, 2), unknown=blobs(90, 3, strength=0), samples=150)
    assert (results["verdict"]["status"], {each["status"] for each in results["findings"]}) == ("fine", {"fine"})
    passed = {finding["check"] for finding in results["findings"]}
    assert passed == {
        "quality",
        "near_duplicates",
        "regions",
        "labels",
        "shift",
        "reliability",
        "robustness",
        "novelty",
    }
    assert results["sources"]["train"]["low"] < 0.5 < results["sources"]["other"]["high"]
    assert results["novelty"]["rejected"]["unknown"]["value"] > 0.7
    total = np.sum([each["map"] for each in results["occlusion_maps"]], axis=0)
    assert set(np.unravel_index(total.argmax(), total.shape)) <= {3, 4}


@pytest.mark.parametrize("strength", [0, 20])
def test_a_corner_patch_that_gives_the_class_away(tmp_path, strength):
    data = source(blobs(600, 0, strength), blobs(300, 1, strength))
    for name in ("train", "test"):
        data[f"x_{name}"][:, :3, :3] = 255 * np.eye(3)[data[f"y_{name}"], None, None]
    results = reported(tmp_path, data)
    assert "regions" in warnings_of(results)
    assert np.sum([each["map"] for each in results["occlusion_maps"]], axis=0).argmax() == 0
    template = checks.class_templates(imgcls.load(tmp_path))["0"].astype(int)
    assert template[:3, :3, 0].min() > np.median(template) + 60


@pytest.mark.parametrize("split", ["train", "test"])
def test_flipped_labels(tmp_path, split):
    data = source()
    data[f"y_{split}"][::10] = (data[f"y_{split}"][::10] + 1) % 3
    results = reported(tmp_path / "run", data, csv=tmp_path / "labels.csv")
    assert "labels" in warnings_of(results)
    with (tmp_path / "labels.csv").open(encoding="utf-8-sig") as file:
        flags = [row for row in csv.DictReader(file) if row["flagged"] == "True"]
    right = [row["split"] == split and row["id"].endswith("0") for row in flags]
    assert np.mean(right) >= 0.85
    assert sum(right) >= 0.08 * len(data[f"y_{split}"])


def test_a_few_wrong_labels_among_few_are_flagged_in_validation_too(tmp_path):
    """Row 49."""
    images, labels = (digits()[name][360:720] for name in ("x_train", "y_train"))
    keys = {"data.image_size": 8, "data.channels": 1}
    data = {"x_train": images[:300], "y_train": labels[:300], "x_val": images[300:330], "y_val": labels[300:330]}
    data |= {"x_test": images[330:], "y_test": labels[330:]}
    for name in ("y_train", "y_val"):
        data[name] = np.where(np.arange(len(data[name])) % 30 == 0, (data[name] + 3) % 10, data[name])
    results = reported(tmp_path, data, keys | {"model.name": "knn"})
    flags = {
        name: [int(each["id"].rpartition("/")[2]) % 30 == 0 for each in found["suspects"] if each["flagged"]]
        for name, found in results["labels"].items()
    }
    assert "labels" in warnings_of(results)
    again = imgcls.report(tmp_path, data | {"x_test": data["x_train"], "y_test": data["y_train"]}, samples=5)
    assert again["labels"]["train"]["flagged"] >= 8  # no image vouches for itself
    assert (sum(flags["train"]) >= 8, np.mean(flags["train"]) >= 0.8, flags["validation"]) == (True, True, [True])


def test_training_labels_are_judged_only_by_what_never_saw_them(tmp_path):
    data, keys = source(), KEYS | {"model.name": "cnn", "model.widths": 4, "optim.learning_rate": 0.02}
    data["y_train"][::10] = (data["y_train"][::10] + 1) % 3
    results = reported(tmp_path / "run", data, keys)
    assert results["labels"]["train"] is None
    assert "have learnt these labels" in results["skipped"]["train_labels"]
    imgcls.train("probe", tmp_path / "seen", data, {"init": tmp_path / "run"})
    assert imgcls.report(tmp_path / "seen", data, samples=5)["labels"]["train"] is None
    assert not any(imgcls.report(tmp_path / "run", data, split="train", samples=5)["labels"].values())
    imgcls.train(keys, tmp_path / "elsewhere", blobs(300, 5))
    imgcls.train(
        "finetune",
        tmp_path / "tuned",
        data,
        {
            "init": tmp_path / "elsewhere",
            "train.steps": 2,
            "augment.crop_area": None,
            "head.start": "zeros",
            "head.keep": False,
        },
    )
    imgcls.sweep(keys, tmp_path / "sweep", data, folds=2)
    for name, judge in {"tuned": "never saw", "sweep": "sweep's runs"}.items():
        found = imgcls.report(tmp_path / name, data, samples=5)["labels"]["train"]
        assert judge in found["judge"]
        assert np.mean([each["id"].endswith("0") for each in found["suspects"][:40]]) > 0.9


@pytest.mark.parametrize(("factor", "words"), [(1, "hold"), (3, "too high"), (1 / 3, "too low")])
def test_logits_scaled_by_three(tmp_path, factor, words):
    data = source(blobs(1500, 0, 25), blobs(1500, 1, 25))
    imgcls.train(KEYS | {"data.validation": 0.4}, tmp_path, data)
    own = checks.scored(imgcls.load(tmp_path), imgcls.examples(tmp_path, data))
    found = checks.reliability(dataclasses.replace(own, scores=factor * own.scores))
    (finding,) = findings._calibration({"reliability": found, "count": 1500})
    assert (finding.status, words in finding.text) == ("fine" if factor == 1 else "warning", True)


def test_leaked_copies_also_when_resized_and_recompressed(tmp_path):
    (images, labels), (tests, test_labels) = blobs(300), blobs(60, 1)
    for name, pixels, classes in [("train", images, labels), ("test", tests, test_labels)]:
        for number, (image, label) in enumerate(zip(pixels, classes, strict=True)):
            (tmp_path / f"data/{name}/{label}").mkdir(parents=True, exist_ok=True)
            (tmp_path / f"data/{name}/{label}/{number}.png").write_bytes(encode(image))
    (tmp_path / "data/test/0/same.png").write_bytes(encode(images[0]))
    (tmp_path / "data/test/1/copy.jpg").write_bytes(
        encode(Image.fromarray(images[1]).resize((60, 60)), "JPEG", quality=85)
    )
    results = reported(tmp_path / "run", tmp_path / "data", KEYS | {"data.validation": 0})
    assert "near_duplicates" in warnings_of(results)
    pairs = {(pair["id"], pair["train_id"]) for pair in results["near_duplicates"]["pairs"]}
    assert pairs == {("test/0/same.png", "train/0/0.png"), ("test/1/copy.jpg", "train/1/1.png")}


def test_a_second_source_of_another_kind_and_unknown_images_that_look_known(run):
    images, labels = blobs(300, 2, strength=20)
    results = imgcls.report(run, source(), other=(images // 2, labels), unknown=blobs(90, 3), samples=5)
    assert {"shift", "sources", "novelty"} <= warnings_of(results)
    assert imgcls.report(run, source(), other=blobs(600), samples=5)["shift"]["second"]["count"] == 120  # validation


def test_a_model_that_reads_fine_detail_is_fragile(tmp_path):
    def checkered(count, seed):
        images, labels = blobs(count, seed, strength=0)
        return (
            images // 2 + 9 * (np.indices((24, 24)).sum(axis=0)[..., None] % 2 * np.eye(3)[labels, None, None])
        ).astype(np.uint8), labels

    assert "robustness" in warnings_of(reported(tmp_path, source(checkered(600, 0), checkered(300, 1))))


def test_a_model_that_has_learnt_nothing(tmp_path):
    assert "quality" in warnings_of(reported(tmp_path, source(blobs(600, 0, 0), blobs(300, 1, 0))))


@pytest.mark.parametrize("planted", [False, True])
def test_a_bad_group_and_a_texture_that_wins(run, tmp_path, planted):
    (images, colours), rows = blobs(120, 4), ["file,label,site,texture"]
    for number, (image, colour) in enumerate(zip(images, colours, strict=True)):
        (tmp_path / f"{number}.png").write_bytes(encode(image))
        conflict = (colour + (number % 4 == 0)) % 3
        rows.append(f"{number}.png,{conflict if planted else colour},s{number % 4},{colour if planted else conflict}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    results = imgcls.report(run, tmp_path / "list.csv", samples=5)
    assert warnings_of(results) & {"groups", "shape_bias"} == ({"groups", "shape_bias"} if planted else set())
    assert results["shape_bias"]["value"] == pytest.approx(1 - planted, abs=0.1)
    assert not planted or results["groups"][0]["groups"][0]["group"] == "s0"


def test_windows_find_each_class_where_it_is(run, tmp_path):
    scene, (images, _) = np.full((72, 120, 3), 110, np.uint8), blobs(3)
    scene[8:32, 8:32], scene[40:64, 88:112] = images[0], images[2]
    (found,) = imgcls.locate(run, scene, tmp_path / "maps", scales=[1, 3], top=2)
    centres = {
        label: np.reshape(box, (2, 2)).mean(axis=0).tolist()
        for label, box in zip(found["labels"], found["boxes"], strict=True)
    }
    assert centres == {"0": pytest.approx([20, 20], abs=8), "2": pytest.approx([100, 52], abs=8)}
    assert sorted(path.suffix for path in (tmp_path / "maps").iterdir()) == [".json", ".png"]
    with pytest.raises(imgcls.UserError, match="limit is 5,000"):
        imgcls.locate(run, scene, scales=[50])


def test_a_stamp_on_one_class_of_many(tmp_path):
    def stamped(count, seed):
        images, labels = blobs(count, seed)
        labels[::8], images[::8, :3, :3] = 3, 255
        return images, labels

    results = reported(tmp_path, source(stamped(600, 0), stamped(300, 1)), KEYS | {"train.steps": 300})
    assert "regions" in warnings_of(results)
    assert results["regions"]["follows_corners_most"]["class"] == "3"


def test_a_background_that_gives_the_class_away(tmp_path):
    data = source(blobs(600, 0, 0), blobs(300, 1, 0))
    for name in ("train", "test"):
        data[f"x_{name}"][:, :3, 5:19] = 255 * np.eye(3)[data[f"y_{name}"], None, None]
    assert any("the border or the background" in each["text"] for each in reported(tmp_path, data)["findings"])
