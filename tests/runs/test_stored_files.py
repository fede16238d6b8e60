"""Rows 47 and 48: every file of a run, an export or a pack is checked, or is computed again."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import imgcls
from imgcls import UserError
from imgcls.fitting import scores
from tests.helpers import TINY, class_folders

DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "changed": lambda path: path.write_bytes(path.read_bytes().replace(b"1", b"2", 1)),
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")
    summary = imgcls.train("knn", root / "run", class_folders(root / "data", count=12), {"data.image_size": 4})
    imgcls.export(root / "run", root / "export")
    return root, summary


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_run_refuses_a_damaged_file_and_its_command_mends_it(stored, tmp_path, damage):
    (root, summary), run = stored, tmp_path / "run"
    names = [path.relative_to(root / "run") for path in (root / "run").rglob("[!.]*.*")]
    names = [name for name in names if name.name not in ("config.json", "checksums.json")]
    assert len(names) == 10
    for name in names:
        shutil.rmtree(run, ignore_errors=True)
        DAMAGE[damage](shutil.copytree(root / "run", run) / name)
        with pytest.raises(UserError, match=f"{name.name}|no finished run"):
            [imgcls.eval(run), imgcls.compare(run)]
        assert imgcls.train("knn", run, root / "data", {"data.image_size": 4})["test"] == summary["test"]
        assert (imgcls.eval(run), imgcls.compare(run)[0]["test"]) == (summary["test"], summary["test"]["top1"])
        assert (run / f"{name}.changed").exists() == (damage != "deleted" and name.name != "fitted.safetensors")


def test_an_export_fails_its_checksums(stored, tmp_path):
    root, _ = stored
    for path in (root / "export").iterdir():
        DAMAGE["changed"](shutil.copytree(root / "export", tmp_path / path.name) / path.name)
        with pytest.raises(UserError, match="fails its checksum"):
            imgcls.eval(tmp_path / path.name, root / "data")
    weights = shutil.copytree(root / "export", tmp_path / "zeroed") / "model.safetensors"
    save_file({name: 0 * value for name, value in load_file(weights).items()}, weights)
    with pytest.raises(UserError, match=r"model\.safetensors is damaged"):
        imgcls.load(weights.parent)
    description = shutil.copytree(root / "export", tmp_path / "windows") / "model.json"
    description.write_bytes(description.read_bytes().replace(b"\n", b"\r\n"))
    assert imgcls.load(description.parent).class_names == ["a", "b", "c"]


@pytest.mark.parametrize("name", ["pack.json", "train.json", "train-00000.records"])
def test_a_pack_is_checked_and_its_command_mends_it(stored, tmp_path, name):
    imgcls.pack(stored[0] / "data", tmp_path)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole.replace(b"IDAT", b"IDAX") if "records" in name else whole.replace(b'"a', b'"z'))
    with pytest.raises(UserError, match="damaged"):
        imgcls.eval(stored[0] / "run", tmp_path)
    imgcls.pack(stored[0] / "data", tmp_path)
    assert (tmp_path / name).read_bytes() == whole


def test_a_baseline_whose_results_are_damaged_is_fitted_from_its_init_again(stored, tmp_path):
    imgcls.train(TINY | {"model.name": "cnn", "model.widths": 2}, tmp_path / "first", stored[0] / "data")
    arguments = "knn", tmp_path / "run", stored[0] / "data", {"init": tmp_path / "first"}
    expected = imgcls.train(*arguments)["test"]
    (tmp_path / "run/outcomes.json").unlink()
    assert imgcls.train(*arguments)["test"] == expected


def test_a_sweep_fits_its_lost_winner_again(stored, tmp_path):
    first = imgcls.sweep("knn", tmp_path, stored[0] / "data", ["model.k=1,3"], overrides={"data.image_size": 4})
    (tmp_path / first["best"]["path"] / "checkpoints/fitted.safetensors").unlink()
    DAMAGE["changed"](next((tmp_path / "tests").glob("*.json")))
    assert imgcls.compare(tmp_path)[0]["test"] is None
    (tmp_path / "sweep.json").unlink()
    assert imgcls.sweep("knn", tmp_path, stored[0] / "data", ["model.k=1,3"], overrides={"data.image_size": 4}) == first
    assert imgcls.eval(tmp_path) == first["best"]["test"]


def test_a_run_that_was_killed_before_its_calibration_says_so(stored, tmp_path, monkeypatch, capsys):
    data, run = stored[0] / "data", tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(scores, "final_scores", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            imgcls.train(TINY, run, data)
    imgcls.export(run, tmp_path / "export")
    for model in (run, tmp_path / "export"):
        capsys.readouterr()
        imgcls.predict(model, np.zeros((8, 8)))
        assert "has not finished" in capsys.readouterr().err
    imgcls.train(TINY, run, data)
    imgcls.predict(run, np.zeros((8, 8)))
    assert "has not finished" not in capsys.readouterr().err
