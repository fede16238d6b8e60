"""Rows 44 and 45: no score counts an image that the model or its ancestors learnt, or else it shows that."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import imgcls
from imgcls import UserError
from imgcls.cli import main
from imgcls.data.sources.digits import digits
from tests.helpers import TINY
from tests.scenes import scene, write

CNN = TINY | {"model.name": "cnn", "model.widths": 4}


def ids(run, *names):
    paths = [run / f"splits/{name}.json" for name in names]
    return {each for path in paths if path.exists() for each in json.loads(path.read_text())["ids"]}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    root = tmp_path_factory.mktemp("leaks")
    imgcls.train(CNN, root / "run", write(root / "data", [scene(seed, 32) for seed in range(90)], np.arange(90) % 3))
    imgcls.export(root / "run", root / "export")
    return root


@pytest.mark.parametrize(("init", "keys"), [("run", {"data.split_seed": 1}), ("export", {})])
def test_what_init_learnt_is_not_held_out(first, tmp_path, init, keys):
    summary = imgcls.train("knn", tmp_path, first / "data", keys | {"init": first / init})
    assert not ids(tmp_path, "validation", "test") & ids(first / "run", "train")
    assert (summary["test"]["count"], summary["test"]["trained_on"], summary["test"]["without_copies"]) == (9, 0, None)


def test_resized_copies_are_known_too(first, tmp_path):
    for path in shutil.copytree(first / "data", tmp_path / "small").glob("*/*"):
        Image.open(path).resize((24, 24)).save(path)
    found = imgcls.eval(first / "run", tmp_path / "small")
    assert (found["count"], found["trained_on"], found["without_copies"]["count"]) == (90, 0, 18)
    imgcls.train("knn", tmp_path / "run", tmp_path / "small", {"init": first / "run"})
    assert ids(tmp_path / "run", "validation", "test") == ids(first / "run", "validation", "test")


def test_the_account_passes_through_exports_and_outlives_its_ancestors(first, tmp_path, capsys):
    other = np.array([scene(seed, 32) for seed in range(100, 130)]), np.arange(30) % 2
    imgcls.train("knn", tmp_path / "second", other, {"init": shutil.copytree(first / "export", tmp_path / "gone")})
    shutil.rmtree(tmp_path / "gone")
    imgcls.export(tmp_path / "second", tmp_path / "export")
    assert not b"".join(path.read_bytes() for path in (tmp_path / "export").glob("lineage*"))[2000:]  # no thumbnails
    imgcls.train("knn", tmp_path / "third", first / "data", {"init": tmp_path / "export", "data.test": 0.2})
    assert ids(tmp_path / "third", "validation", "test") == ids(first / "run", "validation", "test")
    assert "no validation split, since init was trained on" in capsys.readouterr().err
    found = imgcls.eval(first / "export", first / "data")
    assert (found["trained_on"], found["without_copies"]["count"]) == (72, 18)


def test_few_shot_asks_only_about_what_was_not_learnt(first):
    draws = imgcls.few_shot(first / "export", first / "data", 1, ways=2, draws=20)["results"][0]["draws"]
    assert all(any(round(draw * count, 9).is_integer() for count in (10, 11, 12)) for draw in draws)  # not of 30


def test_a_users_own_split_is_kept_and_every_score_shows_its_leak(first, tmp_path, capsys):
    for name in ("train", "test"):
        shutil.copytree(first / "data", tmp_path / "data" / name)
    sweep = tmp_path / "sweep"
    for arguments, words in [
        (["sweep", "knn", f"--data={tmp_path}/data", f"--workdir={sweep}", "--seeds=2"], "On test: Without the 81"),
        (["compare", sweep, "--columns=name,test"], "without copies"),
        (["compare", sweep, "--format=markdown"], "Leak: 90.0% of the test images"),
        (["compare", sweep, "--format=latex"], "Leak: 90.0\\% of the test images"),
        (["compare", sweep, "--format=csv"], "test_leaked"),
        (["eval", sweep], "trained on 81 of these"),
        (["report", sweep, f"--out={tmp_path}/a.html", "--samples=2"], "On the 9 images that are no copies"),
    ]:
        with pytest.raises(SystemExit, match="0"):
            main(list(map(str, arguments)))
        assert words in " ".join(capsys.readouterr().out.split())
    (row,), rest = imgcls.compare(sweep), imgcls.eval(sweep)["without_copies"]
    assert (row["test_leaked"], row["test_without_copies"]) == (0.9, rest["top1"])
    assert '<p class="verdict warning">' in (tmp_path / "a.html").read_text()


def test_a_group_on_both_sides_of_a_users_split_is_a_leak(first, tmp_path):
    paths = sorted((first / "data").glob("*/*"))
    rows = [
        f"{path},{path.parent.name},{'test' if n % 5 == 0 else 'train'},p{n // 2 if n < 20 else n}"
        for n, path in enumerate(paths)
    ]
    (tmp_path / "list.csv").write_text("\n".join(["file,label,split,patient", *rows]))
    found = imgcls.train("knn", tmp_path / "run", tmp_path / "list.csv", {"data.validation": 0})["test"]
    assert (found["count"], found["without_copies"]["count"]) == (18, 14)


def test_a_sweep_chooses_without_the_leaks_of_a_users_validation_split(tmp_path):
    """A single neighbour finds each copy, whose label is noise. On the other images, more neighbours do better."""
    images, labels = digits()["x_train"][:600], digits()["y_train"][:600]
    noisy = np.where(np.arange(600) < 300, np.random.default_rng(0).integers(10, size=600), labels)
    data = {"x_train": images[150:500], "y_train": noisy[150:500], "x_val": images[150:300], "y_val": noisy[150:300]}
    data |= {
        "x_val": np.concatenate([data["x_val"], images[500:]]),
        "y_val": np.concatenate([data["y_val"], labels[500:]]),
    }
    result = imgcls.sweep("knn", tmp_path, data, ["model.k=1,9"], overrides={"data.image_size": 8})
    one, nine = (trial["validation"]["top1"] for trial in result["trials"])
    assert (one > nine, result["best"]["overrides"]) == (True, {"model.k": 9})


def test_finished_results_are_not_given_for_an_init_that_was_swapped(first, tmp_path):
    keys = {"init": shutil.copytree(first / "run", tmp_path / "init")}
    verbs = {tmp_path / "run": imgcls.train, tmp_path / "sweep": imgcls.sweep}
    for workdir, verb in verbs.items():
        verb("knn", workdir, first / "data", overrides=keys)
    shutil.rmtree(tmp_path / "init")
    imgcls.train(CNN | {"seed": 1}, tmp_path / "init", first / "data")
    for workdir, verb in verbs.items():
        with pytest.raises(UserError, match="has changed since"):
            verb("knn", workdir, first / "data", overrides=keys)
