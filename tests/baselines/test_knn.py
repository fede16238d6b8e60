import json

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.neighbors import KNeighborsClassifier

import imgcls
from imgcls import UserError
from imgcls.data.preprocessing import prepare
from tests.helpers import TINY, arrays, class_folders, noise

WHOLE = {"data.image_size": 8, "data.validation": 0, "data.test": 0}


def probabilities(model, images):
    classifier = imgcls.load(model)
    images = [prepare(image, classifier.spec.preprocessing) for image in images]
    return classifier.probabilities(np.concatenate([scores for scores, _ in classifier.outputs(images)]))


def greys(*levels):
    return np.array(levels, np.uint8)[:, None, None, None] * np.ones((8, 8, 3), np.uint8)


@pytest.mark.parametrize(("metric", "votes"), [("l1", "distance"), ("l2", "uniform"), ("cosine", "distance")])
def test_it_equals_scikit_learn_and_so_does_its_export(tmp_path, metric, votes):
    (images, labels), queries = arrays(2048), noise(20, 8, 8, 3, seed=1)
    queries[0] = images[4]
    keys = {"model.metric": metric, "model.votes": votes, "eval.calibrate": False}
    imgcls.train("knn", tmp_path / "run", (images, labels), WHOLE | keys)
    reference = KNeighborsClassifier(5, weights=votes, metric=metric).fit(images.reshape(2048, -1) * 1.0, labels)
    expected = reference.predict_proba(queries.reshape(20, -1) * 1.0)
    imgcls.export(tmp_path / "run", tmp_path / "export")
    program = jax.export.deserialize(bytearray((tmp_path / "export/model.stablehlo").read_bytes()))
    exported = program.call(load_file(tmp_path / "export/model.safetensors"), queries)
    for found in (probabilities(tmp_path / "run", queries), probabilities(tmp_path / "export", queries), exported):
        np.testing.assert_allclose(found, expected, atol=2e-4)


def test_a_tie_goes_to_the_nearest_of_the_tied(tmp_path):
    data = greys(100, 110, 120, 130, 140), np.array([0, 2, 1, 1, 2])
    imgcls.train("knn", tmp_path, data, WHOLE)
    assert [each["labels"][0] for each in imgcls.predict(tmp_path, greys(100, 124, 150))] == ["2", "1", "2"]


def test_labels_of_a_multilabel_task_vote_alone_and_the_nearest_settles_a_tie(tmp_path):
    data = greys(10, 20, 200, 210), np.array([[1, 1, 0], [1, 0, 1], [0, 0, 0], [0, 0, 1]])
    imgcls.train("knn", tmp_path, data, WHOLE | {"model.k": 2})
    found = [each["labels"] for each in imgcls.predict(tmp_path, greys(0, 30, 190, 255))]
    assert found == [["0", "1"], ["0", "2"], [], ["2"]]


def test_by_default_it_sees_the_whole_image(tmp_path):
    images = np.zeros((4, 16, 64, 3), np.uint8)
    images[:2, :, :4] = 255
    imgcls.train(
        "knn", tmp_path, (images, np.array([0, 0, 1, 1])), {"data.validation": 0, "data.test": 0, "model.k": 1}
    )
    assert [each["labels"][0] for each in imgcls.predict(tmp_path, images)] == list("0011")


@pytest.mark.parametrize(
    "first", [TINY | {"model.name": "cnn"}, {"model.name": "fisher", "data.image_size": 24, "model.gaussians": 2}]
)
def test_it_takes_the_features_of_any_model_and_then_needs_it_no_more(tmp_path, first):
    images, labels = arrays(40)
    imgcls.train(first, tmp_path / "first", (images, labels))
    features = imgcls.load(tmp_path / "first").embed(np.concatenate([images, queries := noise(9, 8, 8, 3, seed=1)]))
    keys = {"data.validation": 0, "data.test": 0, "model.votes": "distance"}
    imgcls.train("knn", tmp_path / "second", (images, labels), keys | {"init": tmp_path / "first"})
    imgcls.train("knn", tmp_path / "third", (images, labels), keys | {"init": tmp_path / "second"})
    (tmp_path / "first").rename(tmp_path / "gone")
    imgcls.export(tmp_path / "third", tmp_path / "export")
    expected = KNeighborsClassifier(5, weights="distance").fit(features[:40], labels).predict_proba(features[40:])
    for name in ("second", "export"):
        np.testing.assert_allclose(probabilities(tmp_path / name, queries), expected, atol=1e-3)
    with pytest.raises(UserError, match="knn baseline, not a network"):
        imgcls.train("probe", tmp_path / "probe", (images, labels), {"init": tmp_path / "second"})


def test_an_approximate_run_records_its_recall(tmp_path):
    keys = {"data.image_size": 8, "model.index": "approximate"}
    few, every = (imgcls.train("knn", tmp_path / str(n), arrays(600), keys | {"model.probes": n}) for n in (1, 99))
    assert 0 < few["head"]["recall"] < every["head"]["recall"] == 1
    assert every["test"] == imgcls.train("knn", tmp_path / "exact", arrays(600), {"data.image_size": 8})["test"]


def test_a_damaged_file_is_refused(tmp_path):
    imgcls.train("knn", tmp_path, arrays(), WHOLE)
    stored = bytearray((path := tmp_path / "checkpoints/fitted.safetensors").read_bytes())
    stored[len(stored) // 2] ^= 1
    path.write_bytes(stored)
    with pytest.raises(UserError, match="damaged"):
        imgcls.load(tmp_path)


def test_neighbours_have_their_captions_and_a_contact_sheet(tmp_path):
    data = class_folders(tmp_path / "data", "ab", 3)
    captions = ["A red café $x^$", "red red bus", "", "green field", "The green BUS", "猫"]
    rows = [
        {"file": f"{'ab'[n // 3]}/{n % 3}.png", "label": "ab"[n // 3], "caption": text}
        for n, text in enumerate(captions)
    ]
    (manifest := data / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    imgcls.train("knn", run := tmp_path / "run", manifest, WHOLE)
    (found,) = imgcls.neighbors(run, data / "a/0.png", top=4, out=tmp_path / "sheet.png")
    assert (found["caption"], found["neighbors"][0]["distance"]) == (captions[0], 0)
    assert [each["labels"] for each in found["neighbors"]] == [["a"]] * 3 + [["b"]]
    assert (tmp_path / "sheet.png").read_bytes().startswith(b"\x89PNG")
    for words, ids in {"green bus": ["b/1.png", "b/0.png", "a/1.png"], "CAFE": ["a/0.png"], "zebra": []}.items():
        (found,) = imgcls.neighbors(run, data=manifest, text=words, out=tmp_path / "sheet.png")
        assert [each["id"] for each in found["neighbors"]] == ids
    with pytest.raises(UserError, match="captions"):
        imgcls.neighbors(run, data=class_folders(tmp_path / "plain"), text="bus")
