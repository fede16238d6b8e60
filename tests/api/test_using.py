import shutil

import numpy as np
import pytest
from PIL import Image

import imgcls
from imgcls import UserError
from tests.helpers import TINY, class_folders, encode, picture, write_images

CONFIG = TINY | {"train.steps": 30, "optim.learning_rate": 0.01}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    return root / "run", root / "data", imgcls.train(CONFIG, root / "run", class_folders(root / "data"))


@pytest.mark.parametrize("count", [1, 5])
def test_every_example_counts_once_on_any_devices(trained, use_devices, count):
    data = {"images": [picture("b") for _ in range(count)], "labels": list("abcab")[:count]}
    results = []
    for device_count, batch_size in [(1, 4), (2, 4), (4, 3), (1, 128)]:
        use_devices(device_count)
        results.append(imgcls.eval(trained[0], data, overrides={"eval.batch_size": batch_size}))
    for result in results:
        assert result["count"] == np.sum(result["confusion"]) == count
        assert result["confusion"] == results[0]["confusion"]
        assert result["loss"] == pytest.approx(results[0]["loss"], 1e-5)


def test_other_data_is_matched_by_class_name(trained, tmp_path):
    result = imgcls.eval(trained[0], class_folders(tmp_path / "some", "ac", 2))
    assert result["confusion"] == [[2, 0, 0], [0, 0, 0], [0, 0, 2]]
    assert (result["split"], result["trained_on"], result["balanced_accuracy"]) == ("all", 0, 1)
    with pytest.raises(UserError, match="no class 'd'"):
        imgcls.eval(trained[0], class_folders(tmp_path / "more", "bcd", 1))


def test_eval_says_how_many_images_were_trained_on(trained):
    run, data, summary = trained
    result = imgcls.eval(run, data)
    assert (result["count"], result["trained_on"], summary["test"]["trained_on"]) == (30, 24, 0)


def test_eval_scores_the_recorded_examples_or_refuses(tmp_path):
    data, run = class_folders(tmp_path / "data"), tmp_path / "run"
    summary = imgcls.train(CONFIG, run, data)
    write_images(data, *(f"a/new{number}.png" for number in range(20)))
    assert imgcls.eval(run) == summary["test"]
    assert imgcls.eval(run, split="val") == summary["validation"]
    assert imgcls.eval(run, shutil.copytree(data, tmp_path / "copy"), "test") == summary["test"]
    assert imgcls.eval(run, data, "train")["count"] == 24
    class_folders(data)
    with pytest.raises(UserError, match="changed since the run began"):
        imgcls.eval(run)
    shutil.rmtree(data / "b")
    with pytest.raises(UserError, match=r"lacks 'b/\d.png'"):
        imgcls.eval(run)


def test_paths_pil_images_and_arrays_agree(trained):
    run, data, _ = trained
    model, path = imgcls.load(run), data / "b/3.png"
    (expected,) = model.predict(path)
    assert (expected["path"], expected["labels"][0]) == (str(path), "b")
    assert expected["probabilities"] == sorted(expected["probabilities"], reverse=True)
    with Image.open(path) as image:
        pixels = np.asarray(image)
        results = model.predict([image, pixels, pixels / 255, pixels.astype(int), np.stack([pixels] * 2)])
    assert len(results) == 6
    for result in results:
        assert result["probabilities"] == pytest.approx(expected["probabilities"], 1e-5)
    assert [each["labels"] for each in model.predict(data, top=1)] == [[label] for label in "abc" for _ in range(10)]
    assert model.predict([]) == []


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ("nowhere.png", "nowhere.png does not exist"),
        (np.full((8, 8, 3), 200.0), "floats from 0 to 1"),
        (np.zeros((2, 3, 8, 8), np.uint8), "Channels go last"),
        (7, "not int"),
    ],
)
def test_predict_refuses_what_is_no_image(trained, images, message):
    with pytest.raises(UserError, match=message):
        imgcls.predict(trained[0], images)


def test_a_run_opens_wherever_it_is_moved(trained, tmp_path):
    run, _, summary = trained
    assert imgcls.eval(shutil.copytree(run, tmp_path / "a [copy] é")) == summary["test"]


def test_a_run_without_a_checkpoint_says_so(trained, tmp_path):
    with pytest.raises(UserError, match="no checkpoint yet"):
        imgcls.load(shutil.copytree(trained[0], tmp_path / "run", ignore=lambda *_: ["checkpoints"]))


def test_what_the_model_sees_cannot_be_overridden(trained):
    with pytest.raises(UserError, match=r"data\.image_size cannot change"):
        imgcls.eval(trained[0], overrides={"data.image_size": 16})


@pytest.mark.parametrize("damage", [b"", encode(picture(size=(64, 64)), "JPEG")[:-300]], ids=["empty", "truncated"])
def test_one_rule_for_unreadable_files(trained, tmp_path, damage):
    data, skip = class_folders(tmp_path / "data"), {"data.skip_unreadable": True}
    (data / "b/bad.jpg").write_bytes(damage)
    for verb in (imgcls.eval, imgcls.predict, lambda _, data: imgcls.train(TINY, tmp_path / "run", data)):
        with pytest.raises(UserError, match=r"b/bad\.jpg.*skip_unreadable"):
            verb(trained[0], data)
    result = imgcls.eval(trained[0], data, overrides=skip)
    assert (result["count"], result["skipped"]) == (30, 1)
    imgcls.train(TINY | skip, tmp_path / "run", data)
    assert len(imgcls.predict(tmp_path / "run", data)) == 30


def test_twelve_bit_scans_are_refused_until_their_depth_is_given(trained, tmp_path):
    for label, level in {"a": 1000, "b": 3000}.items():
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(10):
            (tmp_path / f"data/{label}/{number}.png").write_bytes(encode(np.full((8, 8), level + number, np.uint16)))
    for verb in (imgcls.eval, imgcls.predict, lambda _, data: imgcls.train(CONFIG, tmp_path / "run", data)):
        with pytest.raises(UserError, match=r"data\.bit_depth=12"):
            verb(trained[0], tmp_path / "data")
    assert imgcls.train(CONFIG | {"data.bit_depth": 12}, tmp_path / "run", tmp_path / "data")["test"]["top1"] == 1
    deep, ordinary = imgcls.predict(tmp_path / "run", [tmp_path / "data/b/0.png", np.full((8, 8), 187, np.uint8)])
    assert deep["probabilities"] == ordinary["probabilities"]
