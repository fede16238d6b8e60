import re
from pathlib import Path

import pytest

import imgcls
from imgcls import UserError
from imgcls.config import architecture, resolve
from imgcls.config.schema import KEYS

DERIVED = """
from ml_collections import ConfigDict

def get_config():
    config = ConfigDict({"train": {"batch_size": 256}, "optim": {}, "data": {"image_size": 32}})
    config.optim.learning_rate = config.train.get_ref("batch_size") * 0.1 / 256
    return config
"""


@pytest.mark.parametrize("name", imgcls.configs())
def test_a_shipped_config_survives_being_resolved_twice(name):
    assert resolve(imgcls.configs(name)) == resolve(name)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("train.steps", "7", 7),
        ("optim.clip_norm", "1e-1", 0.1),
        ("task", "binary", "binary"),
        ("data.source", "2024", "2024"),
        ("data.source", "None", None),
        ("data.image_size", "8,16", (8, 16)),
        ("data.image_size", "[8, 16]", (8, 16)),
        ("augment.flip", "true", True),
        ("train.class_weights", "{'a.b': 2}", {"a.b": 2.0}),
        ("data.label_columns", "cat, big dog", ("cat", "big dog")),
    ],
)
def test_overrides_are_read_by_the_type_of_their_key(key, text, value):
    found = resolve("digits_cnn", {key: text})
    for name in key.split("."):
        found = getattr(found, name)
    assert found == value


def test_derived_values_follow_an_override(tmp_path):
    (tmp_path / "mine.py").write_text(DERIVED)
    assert resolve(tmp_path / "mine.py").optim.learning_rate == pytest.approx(0.1)
    config = resolve(tmp_path / "mine.py", {"train.batch_size": "1024", "data.image_size": "32,64"})
    assert config.optim.learning_rate == pytest.approx(0.4)
    assert config.data.image_size == (32, 64)
    child = imgcls.configs(tmp_path / "mine.py", {"seed": 1})
    child.data.splits.test = "val"
    assert resolve(child, {"train.batch_size": 512}).optim.learning_rate == pytest.approx(0.2)


def test_overrides_leave_the_callers_config_alone():
    config = imgcls.configs("digits_cnn")
    resolve(config, {"seed": 5})
    assert config.seed == 0


def test_a_new_model_name_gives_that_architecture():
    config = imgcls.configs("cifar10_resnet20")
    config.model.name = "resnet56"
    assert architecture(resolve(config))["depths"] == (9, 9, 9)
    assert architecture(resolve("cifar10_vit", {"model.name": "vit_base_patch8"}))["pool"] == "mean"
    changed = architecture(resolve("cifar10_vit", {"model.name": "resnet20"}))
    assert (changed["family"], changed["stochastic_depth"]) == ("resnet", 0.1)
    small = {"model": {"name": "vit_tiny_patch16", "depth": 2}}
    assert architecture(resolve(small, {"model.name": "vit_base_patch16"}))["depth"] == 12


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"optim.lerning_rate": 1}, "Did you mean 'optim.learning_rate'"),
        ({"optim.lr": 1}, "Did you mean 'optim.learning_rate'"),
        ({"epochs": 1}, "Did you mean 'train.epochs'"),
        ({"train.batch_size": "0"}, "train.batch_size cannot be 0"),
        ({"train.batch_size": "many"}, "train.batch_size cannot be 'many'"),
        ({"optim.learning_rate": "nan"}, "finite"),
        ({"optim.name": "adagrad"}, "'sgd', 'adam'"),
        ({"augment.randaugment": "(2,)"}, "two values"),
        ({"model.name": "resnet-18"}, "Did you mean 'resnet18'"),
        ({"model.heads": 2}, "model.heads does not apply to cnn"),
        ({"model.name": "vit_tiny_patch3"}, "patch size"),
        ({"data.mean": "0.1,0.2,0.3"}, "data.channels is 1"),
        ({"data.mean": 127}, "Divide them by 255"),
        ({"data.validation": 0.5, "data.test": 0.5}, "nothing to train on"),
        ({"task": "multilabel", "train.loss": "softmax"}, "does not fit a multilabel task"),
        ({"train.class_weights": "{'a': -1}"}, "greater than or equal to 0"),
        ({"train.accumulate": 3}, "does not divide"),
    ],
)
def test_a_mistake_is_named(overrides, message):
    with pytest.raises(UserError, match=message):
        resolve("digits_cnn", overrides)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import imgcls\ndef get_config():\n    imgcls.default_config().train.epoch = 1", r"(?s)line 3.*epochs"),
        ("def get_config(:", "SyntaxError"),
        ("x = 1", "must define get_config"),
    ],
)
def test_a_mistake_in_a_file_is_named(tmp_path, code, message):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(UserError, match=message):
        resolve(tmp_path / "mine.py")


def test_the_docs_explain_every_key():
    pages = "configs", "baselines", "experiments"
    page = "".join((Path(__file__).parents[2] / f"docs/{name}.md").read_text() for name in pages)
    assert set(KEYS) <= set(re.findall(r"`([\w.]+)`", page))


def test_keys_that_may_follow_init_are_ordinary_keys():
    config = imgcls.default_config()
    config.data.update(imgcls.configs("cifar10_resnet20").data)
    config.augment.pad = config.data.get_ref("image_size") // 8
    assert resolve(config, {"data.image_size": 64}).augment.pad == 8
