"""Near-copies in runs, packs and comparisons, and splits that follow an earlier run."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier

import imgcls
from imgcls import UserError
from imgcls.cli import printing
from tests.helpers import TINY
from tests.scenes import films, scene, write

KNN = {"data.image_size": 16, "model.k": 1}


def recorded(run, key="ids"):
    return {path.stem: set(json.loads(path.read_text())[key]) for path in (run / "splits").iterdir()}


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    return write(tmp_path_factory.mktemp("films"), *films(60, 10)[:2])


def test_frames_of_one_film_do_not_flatter_the_score(filmed, tmp_path, capsys):
    """Row 23. The labels are arbitrary, so only a leak scores above a third."""
    honest = imgcls.train("knn", tmp_path / "honest", filmed, KNN | {"data.test": 0.4})["test"]
    assert "60 groups hold 600 images" in capsys.readouterr().err
    leaky = imgcls.train("knn", tmp_path / "leaky", filmed, KNN | {"data.near_copies": False})["test"]
    assert (honest["top1"] < 0.55, honest["without_copies"], leaky["top1"]) == (True, None, 1)
    findings = imgcls.inspect(filmed)
    assert list(map(len, findings["near_copies"])) == [10] * 60
    assert "Near-copies: 60 groups hold 600 images" in printing.inspection(findings)


def test_few_shot_asks_about_no_frame_of_a_support_film(filmed, tmp_path):
    imgcls.train("knn", tmp_path, filmed, KNN)
    honest, leaky = (
        imgcls.few_shot(tmp_path, filmed, 20, overrides={"data.near_copies": each})["results"][0]["top1"]
        for each in (True, False)
    )
    assert honest < 0.45 < 0.6 < leaky


def test_the_picture_has_a_row_for_each_of_some_groups(filmed, tmp_path):
    imgcls.inspect(filmed, copies=tmp_path / "copies.png")
    pixels = np.asarray(Image.open(tmp_path / "copies.png").convert("RGB"), int)
    is_coloured = (np.ptp(pixels, axis=2) > 20).mean(axis=1) > 0.3
    assert (np.diff(is_coloured.astype(int)) == 1).sum() == 12


def test_a_pack_splits_as_its_source_does(filmed, tmp_path):
    imgcls.pack(filmed, tmp_path / "pack", size=2, quality=5)
    for name, source in {"source": filmed, "packed": tmp_path / "pack"}.items():
        imgcls.train("knn", tmp_path / name, source, KNN)
    assert recorded(tmp_path / "packed") == recorded(tmp_path / "source")
    (tmp_path / "pack/train.signatures").write_bytes(b"cut")
    with pytest.raises(UserError, match=r"train\.signatures is damaged"):
        imgcls.inspect(tmp_path / "pack")


def test_a_sources_leaking_splits_stay_and_are_scored_with_and_without_the_copies(tmp_path):
    images, labels, numbers = films(50, 4)
    held = (numbers >= 40) | ((numbers < 12) & (np.arange(200) % 4 == 1))
    data = {"x_train": images[~held], "y_train": labels[~held], "x_val": images[held], "y_val": labels[held]}
    found = imgcls.train("knn", tmp_path, data, KNN)["validation"]
    pixels = images.reshape(200, -1).astype(float)
    reference = KNeighborsClassifier(1).fit(pixels[~held], labels[~held])
    assert (found["count"], found["top1"]) == (52, pytest.approx(reference.score(pixels[held], labels[held])))
    rest = found["without_copies"]
    assert (rest["count"], rest["top1"]) == (40, pytest.approx(reference.score(pixels[160:], labels[160:])))
    assert imgcls.eval(tmp_path, data)["without_copies"] == pytest.approx(rest)
    assert "Without the 12 copies or near-copies of training images: top1" in printing.headline(found)
    assert any("23.1% of the validation images" in note for note in imgcls.compare(tmp_path).notes)
    assert imgcls.inspect(data)["copies_of_train"] == {"validation": 12}


def test_a_grown_folder_keeps_its_splits_and_both_runs_are_ranked_on_the_shared_images(tmp_path):
    data = write(tmp_path / "data", [scene(seed, 16) for seed in range(150)], np.arange(150) % 3)
    last = imgcls.train(TINY, tmp_path / "last", data)
    before = recorded(tmp_path / "last")
    write(data, [scene(seed, 16) for seed in range(150, 300)], np.arange(150) % 3, first=150)
    twin = min(before["test"])
    shutil.copy(data / twin, data / f"{twin}.copy.png")
    with (data / f"{twin}.copy.png").open("ab") as file:
        file.write(b"other bytes")

    for name, keys in {
        "asked": {"data.splits_from": tmp_path / "last"},
        "unasked": {"init": tmp_path / "last"},
    }.items():
        imgcls.train(TINY, tmp_path / name, data, keys)
        after = recorded(tmp_path / name)
        assert all(before[split] <= after[split] for split in before)
        assert f"{twin}.copy.png" in after["test"]
        assert (len(after["validation"]), len(after["test"])) == (30, 30)

    first, second = table = imgcls.compare(tmp_path / "last", tmp_path / "asked")
    answers = imgcls.predict(tmp_path / "asked", [data / name for name in sorted(before["test"])])
    right = np.mean([each["labels"][0] == Path(each["path"]).parent.name for each in answers])
    assert (first["test"], second["test"]) == pytest.approx((last["test"]["top1"], right))
    assert (second["compared_on"], second["difference"]) == ("test", pytest.approx(right - first["test"]))
    assert any("of the 15 that they share" in note for note in table.notes)
    assert imgcls.compare(tmp_path / "last", tmp_path / "asked", metric="loss")[1]["difference"] is None

    shutil.rmtree(tmp_path / "last")
    assert imgcls.train(TINY, tmp_path / "asked", data, {"data.splits_from": tmp_path / "last"})["test"]["count"] == 30


def test_init_gives_its_test_split_to_folds_unless_the_seed_differs_and_says_what_it_cannot_give(tmp_path, capsys):
    data = write(tmp_path / "data", [scene(seed, 16) for seed in range(90)], np.arange(90) % 3)
    imgcls.train(TINY, tmp_path / "last", data, {"data.validation": 0, "data.test": 0.2})
    before, init = recorded(tmp_path / "last"), {"init": tmp_path / "last", "data.test": 0.2}
    imgcls.train("knn", tmp_path / "seed", data, init | {"data.split_seed": 1})
    assert recorded(tmp_path / "seed")["test"] != before["test"]
    imgcls.train("knn", tmp_path / "more", data, init)
    assert recorded(tmp_path / "more")["test"] == before["test"]
    assert recorded(tmp_path / "more")["validation"] < before["train"]  # which its features, the pixels, never learnt
    imgcls.train(TINY, tmp_path / "kept", data, init)
    assert "validation" not in recorded(tmp_path / "kept")
    assert "no validation split, since init was trained on" in capsys.readouterr().err

    write(data, [scene(seed, 16) for seed in range(90, 120)], np.zeros(30, int), first=90)
    imgcls.train("knn", tmp_path / "grown", data, init)
    errors = capsys.readouterr().err
    assert "The validation split has no image of '1', '2'" in errors
    assert "had another data.validation" in errors
    imgcls.train("knn", tmp_path / "fold", data, init | {"data.folds": 2, "data.fold": 0})
    assert recorded(tmp_path / "fold")["test"] >= before["test"]


def test_runs_of_two_tasks_on_the_same_images_are_not_ranked(tmp_path):
    images = np.array([scene(seed, 16) for seed in range(400)])
    for number in range(2):
        labels = np.random.default_rng(number).integers(2, size=400)
        imgcls.train("knn", tmp_path / str(number), (images, labels), KNN | {"data.test": 0.8})
    assert imgcls.compare(tmp_path / "0", tmp_path / "1")[1]["verdict"] == "not ranked: other examples"


def test_a_sweeps_winner_over_seeds_keeps_its_score_without_copies(tmp_path):
    images, labels, numbers = films(30, 4)
    held = (numbers >= 24) | (np.arange(120) % 12 == 1)
    data = {"x_train": images[~held], "y_train": labels[~held], "x_val": images[held], "y_val": labels[held]}
    result = imgcls.sweep(TINY, tmp_path, data, seeds=2)
    losses = [trial["validation"]["without_copies"]["loss"] for trial in result["trials"]]
    rest = result["best"]["validation"]["without_copies"]
    assert (rest["count"], rest["loss"]) == (24, pytest.approx(np.mean(losses)))


def test_splits_that_cannot_be_taken_over_are_refused(filmed, tmp_path):
    imgcls.train("knn", tmp_path / "other", films(6, 1)[:2], KNN)
    for keys, message in [
        ({"data.splits_from": tmp_path}, "neither a run nor a sweep"),
        ({"data.splits_from": tmp_path / "other"}, "had none of these images"),
        ({"data.splits_from": tmp_path / "other", "data.validation": 0, "data.test": 0}, "no use here"),
    ]:
        with pytest.raises(UserError, match=message):
            imgcls.train("knn", tmp_path / "run", filmed, KNN | keys)


@pytest.fixture
def released(tmp_path):
    """What 0.4.0 made of `data`, which is 12 films: a pack, a run that was stopped, and a sweep with a trial to go."""
    with tarfile.open(Path(__file__).parents[1] / "runs/films_of_0_4.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_a_run_of_0_4_resumes_on_its_own_splits(released):
    before = recorded(released / "run")
    summary = imgcls.train(TINY, released / "run", released / "data", {"eval.precision": "bfloat16"})
    assert json.loads((released / "run/config.json").read_text())["eval"]["precision"] == "float32"
    assert (summary["steps"], recorded(released / "run")) == (4, before)
    assert summary["test"]["without_copies"] == {"count": 0}
    write(released / "data", [scene(99)], [0], first=1000)
    with pytest.raises(UserError, match="images or labels differ"):
        imgcls.train(TINY, released / "run", released / "data")


@pytest.mark.parametrize("lists", [{"train.txt": slice(40), "test.txt": slice(40, None)}, {"eval.txt": slice(9)}])
def test_a_run_of_0_4_still_overlooks_the_lists_that_it_overlooked(released, lists):
    data, before = released / "data", recorded(released / "run")
    names = sorted(path.relative_to(data).as_posix() for path in data.glob("*/*"))
    for name, part in lists.items():
        (data / name).write_text("\n".join(names[part]))
    summary = imgcls.train(TINY, released / "run", data)
    assert (summary["steps"], recorded(released / "run")) == (4, before)
    assert imgcls.eval(released / "run")["confusion"] == summary["test"]["confusion"]


def test_a_run_of_0_4_opens_with_a_key_that_never_applied(released):
    stored = json.loads((released / "run/config.json").read_text())
    stored["data"]["label_column"] = "label"
    (released / "run/config.json").write_text(json.dumps(stored))
    assert imgcls.train(TINY, released / "run", released / "data", {"data.label_column": "label"})["steps"] == 4


def test_a_sweep_of_0_4_splits_its_remaining_trials_as_its_first(released):
    for _ in range(2):
        result = imgcls.sweep("knn", released / "sweep", released / "data", ["model.k=1,3"], folds=2)
        splits = [recorded(Path(trial["path"])) for trial in result["trials"]]
        assert splits[:2] == splits[2:]
        assert recorded(Path(result["best"]["path"]))["test"] == recorded(released / "run")["test"]
        shutil.rmtree(result["trials"][0]["path"])


def test_a_pack_of_format_1_keeps_near_copies_together_also_once_mended(released):
    (released / "pack/train-00000.records").unlink()
    imgcls.pack(released / "data", released / "pack")
    imgcls.train("knn", released / "new", released / "pack")
    imgcls.train("knn", released / "source", released / "data")
    assert recorded(released / "new") == recorded(released / "source") != recorded(released / "run")
