import gc
import json

import numpy as np
import psutil
import pytest
from tensorboardX.proto.event_pb2 import Event

import imgcls
from imgcls import UserError
from imgcls.training import loop
from imgcls.training.evaluator import Evaluator
from tests.helpers import TINY, arrays, assert_trees_close, checkpoint_steps, class_folders, logged, train_until

RESUMABLE = TINY | {
    "model.name": "cnn",
    "model.widths": 4,
    "model.dropout": 0.2,
    "augment.pad": 1,
    "augment.cutmix": 1.0,
    "train.steps": 6,
    "train.average_decay": 0.5,
    "checkpoint.every_steps": 3,
    "log.every_steps": 2,
    "eval.every_steps": 6,
}


@pytest.mark.parametrize("feed", [{"optim.name": "muon"}, {"augment.crop_area": (0.3, 1)}], ids=["resident", "tf.data"])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, capsys, feed):
    data, config = class_folders(tmp_path / "data"), RESUMABLE | feed
    unbroken = imgcls.train(config, tmp_path / "whole", data)
    train_until(5, monkeypatch, config, tmp_path / "broken", data)
    assert logged(tmp_path / "broken", "step") == [(2,), (4,)]
    assert imgcls.load(tmp_path / "broken").class_names == ["a", "b", "c"]
    moved = (tmp_path / "broken").rename(tmp_path / "moved")
    resumed = imgcls.train(config, moved, data.rename(tmp_path / "moved data"))
    assert "Resuming from step 3" in capsys.readouterr().err
    assert_trees_close(imgcls.load(moved).variables, imgcls.load(tmp_path / "whole").variables)
    assert logged(moved, "step", "loss") == logged(tmp_path / "whole", "step", "loss")
    assert resumed["test"] == unbroken["test"]


def test_a_run_resumes_on_another_number_of_devices(tmp_path, monkeypatch, capsys, use_devices):
    config = TINY | {"checkpoint.every_steps": 2, "optim.name": "sgd", "data.validation": 0}
    imgcls.train(config, tmp_path / "whole", arrays())
    use_devices(4)
    train_until(3, monkeypatch, config, tmp_path / "broken", arrays())
    use_devices(1)
    imgcls.train(config, tmp_path / "broken", arrays())
    assert "Resuming from step 2" in capsys.readouterr().err
    assert_trees_close(imgcls.load(tmp_path / "broken").variables, imgcls.load(tmp_path / "whole").variables, 1e-6)


def test_the_best_weights_are_kept_and_served_and_patience_stops_across_a_resume(tmp_path, monkeypatch):
    images, labels = arrays()
    # Validation contradicts training, so the first evaluation is the best.
    data = {"x_train": images, "y_train": labels, "x_val": images, "y_val": (labels + 1) % 3}
    config = TINY | {"train.steps": 100, "train.patience": 4, "eval.metric": "loss", "checkpoint.every_steps": 2}
    train_until(11, monkeypatch, config, tmp_path, data)
    summary = imgcls.train(config, tmp_path, data)
    assert (summary["steps"], summary["stopped_early"], summary["weights"]["step"]) == (15, True, 3)
    assert checkpoint_steps(tmp_path) == [3, 14, 15]
    assert summary["validation"]["loss"] == min(loss for (loss,) in logged(tmp_path, "validation_loss"))
    assert imgcls.eval(tmp_path, data) == summary["validation"]
    assert summary["test"] is None


def test_divergence_names_the_step_and_saves_nothing_after_it(tmp_path):
    config = TINY | {
        "optim.name": "sgd",
        "optim.learning_rate": 1e38,
        "checkpoint.every_steps": 1,
        "data.validation": 0,
    }
    with pytest.raises(UserError, match=r"diverged: the loss of step \d") as error:
        imgcls.train(config, tmp_path, arrays())
    assert f"step {checkpoint_steps(tmp_path)[-1] + 1} " in str(error.value)
    assert np.isfinite(imgcls.load(tmp_path).variables["params"]["head"]["kernel"]).all()


def test_tensorboard_has_what_metrics_jsonl_has(tmp_path):
    imgcls.train(TINY | {"log.every_steps": 1}, tmp_path, arrays())
    (path,) = (tmp_path / "tensorboard").iterdir()
    data, losses = path.read_bytes(), []
    while data:
        length = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
        losses += [(event.step, value.simple_value) for value in event.summary.value if value.tag == "loss"]
    np.testing.assert_allclose(losses, logged(tmp_path, "step", "loss"))
    assert json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[0])["images_per_second"] > 0


@pytest.mark.parametrize("resident_megabytes", [1024, 0], ids=["resident", "tf.data"])
def test_memory_is_flat_over_many_epochs_of_evaluating_and_saving(tmp_path, monkeypatch, resident_megabytes):
    note, held = Evaluator._note, {}

    def note_and_measure(self, progress, validation):
        if progress.step in (10, 50):
            gc.collect()
            held[progress.step] = psutil.Process().memory_info().rss / 2**20
        return note(self, progress, validation)

    monkeypatch.setattr(Evaluator, "_note", note_and_measure)
    # An epoch's images and a state are about 6 MB each, so keeping either would add over 200.
    config = TINY | {"train.steps": 51, "train.batch_size": 64, "checkpoint.every_steps": 1, "data.image_size": 256}
    imgcls.train(config | {"data.resident_megabytes": resident_megabytes}, tmp_path, arrays(36))
    assert held[50] < held[10] + 120
    assert len(checkpoint_steps(tmp_path)) <= 4


def test_the_state_is_donated(tmp_path, monkeypatch):
    begin, states = loop.starting_state, []
    monkeypatch.setattr(loop, "starting_state", lambda *arguments: states.append(begin(*arguments)) or states[0])
    imgcls.train(TINY, tmp_path, arrays())
    assert states[0].variables["params"]["head"]["kernel"].is_deleted()
