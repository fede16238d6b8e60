import json
import shutil
import sys

import numpy as np
import pytest

import imgcls
from imgcls import UserError
from imgcls.baselines import search
from imgcls.config.schema import Sweep
from imgcls.data.sources.digits import digits
from imgcls.sweeps import trials
from imgcls.sweeps.variations import grid_of, variants
from imgcls.training.step import Learner
from tests.helpers import TINY, arrays, assert_same_run, logged, noise
from tests.processes import finished, launcher, started, wait_for

RATES = {"optim.learning_rate": [0.01, 0.1]}
PIXELS = {"data.image_size": 8, "data.channels": 1}


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*/summary.json")}


def ids(run, split):
    return set(json.loads((run / f"splits/{split}.json").read_text())["ids"])


def test_a_grid_is_read_as_a_shell_gives_it():
    found = grid_of(
        ["optim.learning_rate=0.1, 1e-2", "model.widths=(8,16),[4,4]", "train.steps=None,3", "model.name=cnn"]
    )
    assert list(found.values()) == [[0.1, 0.01], [(8, 16), [4, 4]], [None, 3], ["cnn"]]


def test_variations_multiply_and_more_samples_keep_the_earlier():
    random = {"optim.learning_rate": ("log", 1e-4, 1e-1), "model.depth": ("integer", 1, 3)}
    few, many = (variants(Sweep(random=random, samples=count), {}, 0, 1) for count in (3, 300))
    assert few == many[:3]
    assert np.median([each.overrides["optim.learning_rate"] for each in many]) == pytest.approx(10**-2.5, 0.5)
    assert {each.overrides["model.depth"] for each in many} == {1, 2, 3}
    listed = variants(Sweep(ablations={"flip": {"augment": {"flip": True}}}), {"model.depth": [1, 2]}, 0, 1)
    assert [each.name for each in listed][::3] == ["baseline, model.depth=1", "flip, model.depth=2"]
    assert listed[3].overrides == {"augment.flip": True, "model.depth": 2}


def test_trials_share_one_compilation_and_equal_separate_runs(tmp_path, monkeypatch):
    compiled, jitted = [], Learner.jitted_step
    monkeypatch.setattr(Learner, "jitted_step", lambda self: compiled.append(1) or jitted(self))
    grid = RATES | {"optim.weight_decay": [0, 0.5]}
    result = imgcls.sweep(TINY, tmp_path / "sweep", arrays(60), grid, seeds=2)
    assert (len(result["trials"]), len(compiled)) == (8, 1)
    last = result["trials"][-1]
    assert last["overrides"] == {"optim.learning_rate": 0.1, "optim.weight_decay": 0.5, "seed": 1}
    assert imgcls.train(TINY, tmp_path / "alone", arrays(60), last["overrides"])["validation"] == last["validation"]
    assert_same_run(tmp_path / "alone", tmp_path / last["path"])
    assert all(json.loads(path.read_text())["test"] is None for path in stamps(tmp_path / "sweep"))
    assert len(list((tmp_path / "sweep/tests").glob("*.json"))) == 2


def test_derived_values_follow_and_a_new_value_runs_alone(tmp_path):
    config = imgcls.configs(TINY)
    config.optim.learning_rate = config.train.get_ref("batch_size") / 100
    imgcls.sweep(config, tmp_path, arrays(60), ["train.batch_size=4,8"])
    before = stamps(tmp_path)
    result = imgcls.sweep(config, tmp_path, arrays(60), ["train.batch_size=2,8,4", "optim.momentum=0.90"])
    assert len(stamps(tmp_path)) == 3
    assert before.items() < stamps(tmp_path).items()
    configs = [json.loads((tmp_path / each["path"] / "config.json").read_text()) for each in result["trials"]]
    assert [each["optim"]["learning_rate"] for each in configs] == [0.02, 0.08, 0.04]
    with pytest.raises(UserError, match="images or labels differ"):
        imgcls.sweep(config, tmp_path, arrays(61), ["train.batch_size=4,16"])


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("optim.learning_rate=0.1,-1", "cannot be -1"),
        ("optim.lr=1", "Did you mean 'optim.learning_rate'"),
        ("model.name=linear,alexnet", "model.name=alexnet: data.image_size is too small"),
        ("optim.freeze=None,nothing", "matches no parameter"),
        ("data.validation=0.2,0", "no validation split"),
        ("optim.learning_rate", "KEY=A,B"),
    ],
)
def test_a_mistake_in_the_last_trial_is_found_before_the_first(tmp_path, grid, message):
    with pytest.raises(UserError, match=message):
        imgcls.sweep(TINY, tmp_path / "sweep", arrays(60), [grid])
    assert not (tmp_path / "sweep").exists()


def test_failures_are_recorded_and_only_a_divergence_is_final(tmp_path, monkeypatch):
    def sweep():
        found = imgcls.sweep(
            TINY | {"optim.name": "sgd"}, tmp_path, arrays(60), {"optim.learning_rate": [1e38, 0.2, 0.1]}
        )
        return [each["error"] for each in found["trials"]], found["best"]

    carried, run_plan = [], trials.run_plan
    with monkeypatch.context() as patch:
        patch.setattr(
            trials,
            "run_plan",
            lambda plan, *a, **k: 1 / (plan.config.optim.learning_rate != 0.2) and run_plan(plan, *a, **k),
        )
        errors, best = sweep()
    assert "diverged" in errors[0]
    assert errors[1:] == ["ZeroDivisionError: division by zero", None]
    assert best["overrides"] == {"optim.learning_rate": 0.1}
    assert [row["verdict"] for row in imgcls.compare(tmp_path)] == ["incomplete", "incomplete", "baseline"]
    monkeypatch.setattr(trials, "run_plan", lambda *a, **k: carried.append(1) or run_plan(*a, **k))
    assert (sweep()[0][1:], len(carried)) == ([None, None], 1)


@pytest.mark.parametrize("folds", [None, 3])
def test_scrambled_test_labels_change_no_choice(tmp_path, folds):
    scrambled = digits() | {"y_test": np.random.default_rng(0).permutation(digits()["y_test"])}
    true, false = (
        imgcls.sweep("knn", tmp_path / name, data, {"model.k": [200, 3, 50]}, folds=folds, overrides=PIXELS)
        for name, data in {"true": digits(), "false": scrambled}.items()
    )
    assert true["best"]["overrides"] == false["best"]["overrides"] == {"model.k": 3}
    assert [each["validation"] for each in true["trials"]] == [each["validation"] for each in false["trials"]]
    assert imgcls.load(tmp_path / "true").spec == imgcls.load(tmp_path / "false").spec
    assert false["best"]["test"]["top1"] < 0.2 < 0.95 < true["best"]["test"]["top1"]
    assert len(list((tmp_path / "true/tests").glob("*.json"))) == 1


def test_folds_cover_all_but_the_test_split_and_search_once_for_all_k(tmp_path, monkeypatch):
    searches, measured = [], search.measured
    monkeypatch.setattr(search, "measured", lambda *given: searches.append(given[3]) or measured(*given))
    keys = {"data.image_size": 8, "model.metric": "cosine", "eval.calibrate": False}
    result = imgcls.sweep("knn", tmp_path / "sweep", arrays(90), {"model.k": [1, 9, 4]}, folds=3, overrides=keys)
    assert searches[:-1] == [9, 9, 9]
    imgcls.train("knn", plain := tmp_path / "plain", arrays(90), keys)
    runs, refit = [tmp_path / each["path"] for each in result["trials"][:3]], tmp_path / result["best"]["path"]
    pool = ids(plain, "train") | ids(plain, "validation")
    assert (
        sorted(each for run in runs for each in ids(run, "validation")) == sorted(pool) == sorted(ids(refit, "train"))
    )
    assert all(
        ids(run, "train") == pool - ids(run, "validation") and ids(run, "test") == ids(plain, "test") for run in runs
    )
    alone = imgcls.train(
        "knn", tmp_path / "alone", arrays(90), keys | {"data.folds": 3} | result["trials"][7]["overrides"]
    )
    assert alone["validation"] == result["trials"][7]["validation"]
    assert imgcls.eval(runs[0], arrays(90), "validation") == result["trials"][0]["validation"]


def test_a_fold_decides_nothing_and_the_refit_is_calibrated_out_of_fold(tmp_path):
    result = imgcls.sweep("digits_linear", tmp_path, folds=2, overrides={"train.epochs": 10})
    for trial in result["trials"]:
        summary = json.loads((tmp_path / trial["path"] / "summary.json").read_text())
        assert (summary["weights"]["chosen_by"], summary["calibration"]["temperature"]) == ("latest", 1)
        assert logged(tmp_path / trial["path"], "validation_loss")[-1][0] == pytest.approx(trial["validation"]["loss"])
    assert imgcls.load(tmp_path).spec.calibration.temperature < 0.7
    assert imgcls.eval(tmp_path) == result["best"]["test"]


def test_probes_are_swept_too(tmp_path):
    imgcls.train(TINY | {"model.name": "cnn"}, tmp_path / "first", (noise(30, 8, 8, 3, seed=1), np.arange(30) % 2))
    result = imgcls.sweep(
        "probe",
        tmp_path / "sweep",
        arrays(60),
        ["head.penalties=1,1e-4"],
        folds=2,
        overrides={"init": tmp_path / "first"},
    )
    assert len({each["validation"]["loss"] for each in result["trials"]}) == 4


def test_variants_on_different_examples_have_no_winner(tmp_path):
    result = imgcls.sweep("knn", tmp_path, arrays(60), ["data.split_seed=0,1"])
    assert result["best"] is None
    assert imgcls.compare(tmp_path)[1]["verdict"] == "not ranked: other examples"


def test_a_killed_sweep_resumes_and_parts_give_the_same(tmp_path):
    arguments = [
        "sweep",
        "digits_linear",
        "--grid=optim.learning_rate=1,2",
        "--seeds=2",
        "--config.train.epochs=60",
        "--json",
    ]
    command = [
        sys.executable,
        "-m",
        "imgcls",
        *arguments,
        f"--workdir={tmp_path / 'killed'}",
        "--config.sweep.workers=2",
    ]
    with started(command) as process:
        wait_for(lambda: stamps(tmp_path / "killed"), process)
    before, resumed = stamps(tmp_path / "killed"), json.loads(finished(command).stdout)
    assert before.items() < stamps(tmp_path / "killed").items()
    lines = finished(launcher("local", "--parts=2", "--", *arguments, f"--workdir={tmp_path / 'parts'}")).stdout
    parted = next(each for each in map(json.loads, lines.splitlines()) if each["best"])
    assert [each["validation"] for each in resumed["trials"]] == [each["validation"] for each in parted["trials"]]
    assert resumed["best"]["test"] == parted["best"]["test"]


@pytest.mark.parametrize("name", ["ablation_vit_s16", "ablation_loss", "ablation_augmentation"])
def test_each_shipped_ablation_changes_its_config(name):
    listed = variants(imgcls.config.resolve(name).sweep, {}, 0, 1)
    assert len({imgcls.config.resolve(name, each.overrides).model_dump_json() for each in listed}) == len(listed) > 1


def test_an_init_that_has_learnt_the_folds_or_has_changed_is_refused(tmp_path):
    keys = {"init": tmp_path / "first"}
    imgcls.train(TINY | {"model.name": "cnn"}, tmp_path / "first", arrays(60))
    with pytest.raises(UserError, match="init has learnt"):
        imgcls.sweep("knn", tmp_path / "folds", arrays(60), folds=3, overrides=keys)
    imgcls.sweep("knn", tmp_path / "sweep", arrays(60), ["model.k=1"], overrides=keys)
    shutil.rmtree(tmp_path / "first")
    imgcls.train(TINY | {"model.name": "cnn", "seed": 1}, tmp_path / "first", arrays(60))
    with pytest.raises(UserError, match="has changed since"):
        imgcls.sweep("knn", tmp_path / "sweep", arrays(60), ["model.k=1,3"], overrides=keys)


def test_a_new_run_is_tested_anew_and_a_second_winner_is_disclosed(tmp_path):
    wrong = digits() | {"y_test": digits()["y_test"][::-1]}
    assert imgcls.sweep("knn", tmp_path, wrong, ["model.k=200"], overrides=PIXELS)["best"]["test"]["top1"] < 0.3
    shutil.rmtree(tmp_path / "trials")
    assert imgcls.sweep("knn", tmp_path, digits(), ["model.k=200"], overrides=PIXELS)["best"]["test"]["top1"] > 0.8
    imgcls.sweep("knn", tmp_path, digits(), ["model.k=200,1"], overrides=PIXELS)
    assert "2 winners have been tested in turn" in imgcls.compare(tmp_path).markdown()
