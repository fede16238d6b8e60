import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import imgcls
from imgcls import UserError
from imgcls.objectives.frozen import apply_frozen
from tests.helpers import (
    TINY,
    arrays,
    assert_same_run,
    assert_trees_close,
    class_folders,
    job_for,
    logged,
    picture,
    run_steps,
    train_until,
    write_images,
)

CNN = {"model.name": "cnn", "model.widths": (4,), "log.every_steps": 1}
WHOLE = {"data.validation": 0, "data.test": 0}


def objective(name):
    return {"train.objective": f"{Path(__file__).with_name('own.py')}:{name}"}


def tinted(names, count=24):
    labels = np.arange(count) % len(names)
    return {"images": np.stack([picture(names[each]) for each in labels]), "labels": labels, "class_names": list(names)}


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """Its classes have another order than the pupils', and its images another size and normalisation."""
    keys = WHOLE | {"data.image_size": 4, "data.mean": 0.9, "data.deviation": 0.1, "train.steps": 40}
    imgcls.train(
        TINY, folder := tmp_path_factory.mktemp("teacher"), tinted("cab"), keys | {"optim.learning_rate": 0.01}
    )
    return folder


def test_an_objective_that_spells_out_the_default_trains_as_it_does():
    (usual, _), (own, measured) = (run_steps(job_for(CNN | keys)) for keys in ({}, objective("cross_entropy")))
    assert_trees_close(usual[-1], own[-1], 1e-5)
    assert measured[0]["size"] == 8


def test_its_own_layers_learn_and_are_not_served():
    states, _ = run_steps(job_for(CNN | objective("both")))
    assert jax.tree.all(jax.tree.map(lambda first, last: (first != last).any(), states[0].own, states[-1].own))
    assert set(states[-1].own) == {"params", "batch_stats"}
    assert jax.tree.structure(states[-1].served) == jax.tree.structure(job_for(CNN).learner.state_shapes.variables)


def test_its_arguments_reach_it_and_its_measurements_are_logged(tmp_path):
    imgcls.train(TINY, tmp_path, arrays(), CNN | objective("both") | {"train.objective_arguments": {"weight": 0.25}})
    loss, supervised, error = np.transpose(logged(tmp_path, "loss", "supervised", "error"))
    assert len(loss) == 4
    np.testing.assert_allclose(loss, supervised + 0.25 * error, rtol=1e-5)
    assert len(imgcls.load(tmp_path).predict(arrays()[0])) == 24  # with no need to trust the objective's code


def test_a_resumed_run_has_the_layers_draws_and_measurements_of_an_unbroken_one(tmp_path, monkeypatch):
    config = TINY | CNN | objective("noisy") | {"train.steps": 6, "checkpoint.every_steps": 2, "log.every_steps": 3}
    imgcls.train(config, tmp_path / "whole", arrays())
    train_until(5, monkeypatch, config, tmp_path / "broken", arrays())
    imgcls.train(config, tmp_path / "broken", arrays())
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    assert logged(tmp_path / "whole", "error") == logged(tmp_path / "broken", "error")


@pytest.mark.parametrize("strategy", ["pmap", "sharded"])
def test_it_trains_alike_on_several_devices(strategy, use_devices):
    keys = CNN | objective("both") | {"optim.name": "sgd", "train.steps": 2}
    alone = run_steps(job_for(keys))[0][-1]
    use_devices(2)
    assert_trees_close(alone, run_steps(job_for(keys | {"train.strategy": strategy}))[0][-1], 1e-4)


def test_it_may_differentiate_the_model_itself_unless_that_would_record_statistics():
    _, measured = run_steps(job_for(CNN | objective("adversarial")))
    assert measured[0]["loss"] > measured[0]["clean"]
    with pytest.raises(UserError, match="Pass train=False"):
        job_for(CNN | objective("adversarial") | {"train.objective_arguments": {"train": True}})


def test_photos_without_labels_pretrain_a_network_that_is_then_fine_tuned(tmp_path):
    photos = write_images(tmp_path / "photos", *(f"{number}.png" for number in range(16)))
    with pytest.raises(UserError, match=r"label|class"):
        imgcls.train(TINY, tmp_path / "refused", photos)
    imgcls.train(TINY, tmp_path / "first", photos, CNN | objective("reconstruct") | {"train.steps": 12})
    errors = logged(tmp_path / "first", "error")
    assert errors[-1] < errors[0]
    with pytest.raises(UserError, match=r"no classes|no head"):
        imgcls.predict(tmp_path / "first", photos)

    imgcls.train("probe", tmp_path / "second", class_folders(tmp_path / "labelled"), {"init": tmp_path / "first"})
    first, second = (imgcls.load(tmp_path / name).variables["params"] for name in ("first", "second"))
    assert_trees_close(first, {name: layer for name, layer in second.items() if name != "head"})


def test_a_head_that_the_loss_only_penalises_is_neither_scored_nor_served(tmp_path):
    summary = imgcls.train(TINY, tmp_path, arrays(), CNN | objective("decayed"))
    assert summary["weights"]["step"] == 4
    assert not summary.get("test")
    assert not summary.get("validation")
    assert "head" not in imgcls.load(tmp_path).variables["params"]


def test_a_head_that_is_used_through_its_parameters_is_kept():
    assert job_for(CNN | objective("cosine_head")).spec.classes


@pytest.mark.parametrize(("keys", "expected"), [({}, np.log(3)), ({"train.loss": "sigmoid"}, 3 * np.log(2))])
def test_a_network_without_a_head_still_has_the_configs_loss(keys, expected):
    job = job_for(CNN | objective("own_head") | keys)
    assert not job.spec.classes
    assert run_steps(job)[1][0]["loss"] == pytest.approx(expected)


def test_its_own_variables_may_start_from_the_weights_of_init(tmp_path, teacher):
    keys = {"init": teacher, "data.image_size": 4, "log.every_steps": 1}
    imgcls.train(TINY, tmp_path, tinted("abc"), objective("anchored") | keys)
    first, *_, last = logged(tmp_path, "step", "distance")[1:]
    assert first == (1, 0)
    assert last[1] > 0


def test_targets_that_a_binary_loss_would_broadcast_are_refused(tmp_path):
    imgcls.train(TINY, tmp_path / "teacher", tinted("ab"), WHOLE | {"task": "binary"})
    keys = objective("imitate") | {"train.frozen_models": {"teacher": tmp_path / "teacher"}, "task": "binary"}
    with pytest.raises(UserError, match=r"targets of shape \(8, 2\), not \(8, 1\) and \(8, 1\)"):
        imgcls.train(TINY, tmp_path / "pupil", tinted("ab"), keys)


def test_a_pupil_learns_from_a_teacher_whose_logits_are_matched_by_name(tmp_path, teacher):
    keys = objective("imitate") | {"train.frozen_models": {"teacher": teacher}, "optim.learning_rate": 0.01}
    summary = imgcls.train(TINY, tmp_path, tinted("abc", 60), keys | {"train.steps": 30})
    assert logged(tmp_path, "teacher_top1")[-1] == (1.0,)
    assert summary["test"]["top1"] == 1


def test_a_frozen_model_sees_a_batch_as_it_would_see_the_same_pixels(teacher):
    classifier, config = imgcls.load(teacher), job_for({}).config
    colours = np.broadcast_to(arrays()[0][:, :1, :1], (24, 8, 8, 3))
    normalised = (colours / 255 - config.data.mean) / config.data.deviation
    logits = apply_frozen(classifier.spec, config, classifier.variables, normalised).logits
    np.testing.assert_allclose(logits, classifier.apply(classifier.variables, colours[:, :4, :4])[0], atol=1e-4)


def test_no_image_that_a_teacher_learnt_is_held_out(tmp_path):
    learnt, fresh = tinted("abc", 30), tinted("abc", 30)
    imgcls.train(TINY, tmp_path / "teacher", learnt, WHOLE)
    data = learnt | {key: np.concatenate([learnt[key], fresh[key]]) for key in ("images", "labels")}
    keys = objective("imitate") | {"train.frozen_models": {"teacher": tmp_path / "teacher"}, "data.test": 0.3}
    imgcls.train(TINY, tmp_path / "pupil", data, keys)
    for split in ("validation", "test"):
        ids = json.loads((tmp_path / f"pupil/splits/{split}.json").read_text())["ids"]
        assert min(int(name.rpartition("/")[2]) for name in ids) >= 30


def test_a_run_does_not_go_on_with_another_teacher(tmp_path, teacher, monkeypatch):
    shutil.copytree(teacher, tmp_path / "teacher")
    config = TINY | objective("imitate") | {"train.frozen_models": {"teacher": str(tmp_path / "teacher")}}
    train_until(3, monkeypatch, config | {"checkpoint.every_steps": 1}, tmp_path / "pupil", data := tinted("abc"))
    shutil.rmtree(tmp_path / "teacher")
    imgcls.train(TINY, tmp_path / "teacher", tinted("abc"))
    with pytest.raises(UserError, match=r"weights of train\.frozen_models have changed"):
        imgcls.train(config, tmp_path / "pupil", data)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("no_measurements", r"must give \(loss, measurements\)"),
        ("no_mean", r"loss of shape \(8,\)"),
        ("taken_name", "measures .*epoch"),
        ("imitate", "teacher"),
    ],
)
def test_a_mistake_in_an_objective_is_named_before_anything_is_written(tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        imgcls.train(TINY, tmp_path / "run", arrays(), objective(name))
    assert not (tmp_path / "run").exists()
