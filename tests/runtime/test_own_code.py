import re
import shlex
import sys

import numpy as np
import pytest

import imgcls
from imgcls import UserError
from imgcls.cli import main
from tests.helpers import TINY, arrays, assert_same_run, logged
from tests.processes import TREE, finished

CODE = """
import flax.linen as nn
import optax


class Net(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x, train):
        return nn.Dense(self.width)(nn.BatchNorm(use_running_average=not train)(x + 5).mean(axis=(1, 2)))


def loss(logits, targets, factor=1):
    return factor * optax.softmax_cross_entropy(logits, targets)


def optimizer(learning_rate, momentum):
    return optax.sgd(learning_rate, momentum)


def blank(key, image, level):
    return 0 * image + level


def evaluator(probabilities, targets, name):
    return {name: ((probabilities - targets) ** 2).sum(axis=1).mean()}


def broken(key, image):
    return image.nothing
"""
NET = {"model.name": "own.py:Net", "model.arguments": {"width": 4}}


@pytest.fixture(autouse=True)
def _beside_the_code(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)


def test_the_page_runs(tmp_path, capsys):
    page = (TREE / "docs/experiments.md").read_text().partition("## Your own idea")[2]
    code, commands = (re.search(f"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("python", "sh"))
    assert len(code.splitlines()) < 30
    (tmp_path / "excite.py").write_text(code)
    for command in commands.splitlines():
        shortened = ["--config.train.steps=3", "--seeds=1"] if " sweep " in command else []
        with pytest.raises(SystemExit, match="0"):
            main(shlex.split(command, comments=True)[1:] + shortened)
    assert len({row["parameters"] for row in imgcls.compare("runs/excite")}) == 3
    assert "excite.py:excited" in capsys.readouterr().out


def test_an_own_loss_and_optimizer_equal_the_built_in_ones(tmp_path):
    keys = TINY | {"train.label_smoothing": 0.1, "train.class_weights": "balanced", "optim.learning_rate": 0.1}
    imgcls.train(keys | {"optim.name": "sgd", "optim.momentum": 0.5}, "usual", arrays())
    own = {"train.loss": "own.py:loss", "optim.name": "own.py:optimizer", "optim.arguments.momentum": "0.5"}
    imgcls.train(keys, "own", arrays(), own)
    assert_same_run(tmp_path / "usual", tmp_path / "own", 1e-5)


def test_an_own_augmentation_reaches_the_model(tmp_path):
    imgcls.train(TINY, "run", arrays(), {"augment.function": "own.py:blank", "augment.arguments": {"level": 127.5}})
    assert not np.any(imgcls.load("run").variables["params"]["head"]["kernel"])
    assert logged(tmp_path / "run", "step")[-1] == (4,)


def test_own_code_may_have_annotations_that_only_a_type_checker_resolves(tmp_path):
    (tmp_path / "typed.py").write_text(
        "import typing\n"
        "if typing.TYPE_CHECKING:\n    from jax import Array\n"
        "def loss(logits: Array, targets: Array) -> Array:\n    return ((logits - targets) ** 2).sum(axis=-1)\n"
        "def model(images: Array) -> Array:\n    return images.mean(axis=1).reshape(len(images), -1)\n"
    )
    keys = {"train.loss": "typed.py:loss", "model.name": "typed.py:model"}
    assert imgcls.train(TINY, "run", arrays(), keys)["steps"] == 4


def test_a_sweep_chooses_by_an_own_evaluator():
    keys = TINY | {
        "eval.function": "own.py:evaluator",
        "eval.arguments": {"name": "brier_error"},
        "sweep.metric": "brier_error",
    }
    result = imgcls.sweep(keys, "sweep", arrays(60), {"optim.learning_rate": [5, 0]})
    assert result["best"]["test"]["brier_error"] == pytest.approx(2 / 3)
    assert "brier_error" not in imgcls.eval("sweep", arrays(60), "test")
    assert imgcls.eval("sweep", arrays(60), "test", trust_code=True)["brier_error"] == pytest.approx(2 / 3)


def test_a_model_needs_trust_and_its_unchanged_copy(tmp_path):
    imgcls.train(TINY | NET, "run", "digits")
    statistics = imgcls.load("run", trust_code=True).variables["batch_stats"]["own"]["BatchNorm_0"]
    assert (np.asarray(statistics["mean"]) > 4).all()
    imgcls.export("run", "export", trust_code=True)
    (tmp_path / "own.py").write_text(CODE.replace("x + 5", "x + 6"))
    with pytest.raises(UserError, match=r"another config.*Your code has changed"):
        imgcls.train(TINY | NET, "run", "digits")
    (tmp_path / "own.py").unlink()
    for use in (
        lambda: imgcls.load("run"),
        lambda: imgcls.load("export"),
        lambda: imgcls.train("probe", "next", "digits", {"init": "run"}),
    ):
        with pytest.raises(UserError, match="--trust-code"):
            use()
    command = [sys.executable, "-m", "imgcls", "eval", "export", "--data=digits", "--trust-code"]
    assert "top1" in finished(command).stdout
    (copy,) = (tmp_path / "export/code").iterdir()
    copy.write_text(f"open('ran', 'w')\n{CODE}")
    assert "has been changed" in finished(command, 2).stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.name": "gone.py:Net"}, "no file gone.py"),
        ({"model.name": "own.py:net"}, "Did you mean 'Net'"),
        (NET | {"model.arguments.depth": 2}, "unexpected keyword argument .depth"),
        ({"model.name": "own.py:Net"}, "width"),
        ({"model.arguments": {"width": 2}}, "names none"),
        ({"augment.function": "own.py:broken"}, r"own.py, line 31: AttributeError"),
        ({"eval.function": "own.py:loss"}, "dict from names to numbers"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        imgcls.train(TINY, "run", arrays(), keys)
    assert not (tmp_path / "run").exists()
