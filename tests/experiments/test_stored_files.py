"""Rows 47 and 48: every file of a run, an export or a pack is checked, or is computed again."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import imgcls
from imgcls import UserError
from imgcls.experiments import scores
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


def test_a_packs_labels_are_checked(stored, tmp_path):
    imgcls.pack(stored[0] / "data", tmp_path)
    table = json.loads((tmp_path / "train.json").read_text())
    table["labels"][1].reverse()
    (tmp_path / "train.json").write_text(json.dumps(table))
    with pytest.raises(UserError, match=r"train\.json is damaged"):
        imgcls.inspect(tmp_path)


def test_a_sweep_fits_its_lost_winner_again(stored, tmp_path):
    first = imgcls.sweep("knn", tmp_path, stored[0] / "data", ["model.k=1,3"], overrides={"data.image_size": 4})
    (tmp_path / first["best"]["path"] / "checkpoints/fitted.safetensors").unlink()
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
