"""Runs that released versions wrote. Each archive holds two, with their configs and what they predicted.

From format 2 on it also holds their exports.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import imgcls

DATA = np.random.RandomState(0).randint(0, 256, (12, 8, 8, 1), np.uint8), np.arange(12) % 2
WIDE = np.random.RandomState(0).randint(0, 256, (30, 4, 12, 1), np.uint8), (np.arange(30) % 5 > 0) * 1


@pytest.mark.parametrize(("number", "name"), [(number, name) for number in (1, 2, 3, 4) for name in ("resnet", "vit")])
def test_an_old_run_predicts_resumes_and_starts_another(tmp_path, number, name):
    with tarfile.open(Path(__file__).with_name(f"format_{number}.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    run, expected = tmp_path / name, json.loads((tmp_path / "expected.json").read_text())[name]
    for model in [run, tmp_path / f"{name}_export"][:number]:
        for found, stored in zip(imgcls.predict(model, DATA[0][:2]), expected["predictions"], strict=True):
            assert found == stored | {"probabilities": pytest.approx(stored["probabilities"], 1e-5)}
    assert imgcls.train("probe", tmp_path / "next", DATA, {"init": run})["head"]["from"] == "probe"
    assert imgcls.compare(run, tmp_path / "next")[0]["runs"] == 1
    assert imgcls.report(run, DATA)["count"] == 12

    shutil.rmtree(run / "checkpoints/4")
    (run / "summary.json").unlink()
    assert imgcls.train(expected["config"], run, DATA)["test"]["loss"] == pytest.approx(expected["loss"], 1e-2)


@pytest.fixture
def under_way(tmp_path, monkeypatch):
    """Runs and a sweep of 0.4.0 whose defaults have changed: the crop, the positive class, own layers."""
    with tarfile.open(Path(__file__).with_name("defaults_of_0_4.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


@pytest.mark.parametrize("name", ["binary", "own", "photos"])
def test_a_run_keeps_the_defaults_that_it_began_with(under_way, name):
    expected = under_way[name]
    for found, stored in zip(imgcls.predict(name, WIDE[0][:2], trust_code=True), expected["predictions"], strict=True):
        assert (found["labels"], found["probabilities"]) == (
            stored["labels"],
            pytest.approx(stored["probabilities"], 1e-5),
        )
    shutil.rmtree(f"{name}/checkpoints/4")
    Path(name, "summary.json").unlink()
    summary = imgcls.train(expected["config"], name, WIDE, expected["overrides"])
    assert (summary["test"]["loss"], summary["test"]["class_names"]) == (
        pytest.approx(expected["loss"], 1e-4),
        ["0", "1"],
    )


def test_so_do_the_remaining_trials_of_a_sweep(under_way):
    result = imgcls.sweep(under_way["sweep"]["config"], "sweep", WIDE, ["optim.learning_rate=0.1,0.01"])
    assert [trial["validation"]["loss"] for trial in result["trials"]] == pytest.approx(
        under_way["sweep"]["losses"], 1e-4
    )
    assert len(list(Path("sweep/trials").iterdir())) == 2
    assert [row["positive_class"] for row in imgcls.compare("sweep")] == ["1", "1"]
