"""Rows 41 to 43: any ordinary Flax module works as a built-in one does, with the modules that it imports."""

import shutil

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from safetensors.numpy import load_file

import imgcls
from imgcls import UserError
from imgcls.runtime import code
from tests.helpers import TINY, arrays, assert_trees_close, job_for, noise, run_steps

CODE = """
import flax.linen as nn
import jax
import jax.numpy as jnp


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return nn.relu(nn.BatchNorm(use_running_average=not train, use_bias=False)(nn.Dense(6, use_bias=False)(x)))


class Body(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        for _ in range(4):
            x = Block()(x, train)
        return x


class Deep(nn.Module):
    def setup(self):
        self.body, self.dropout = Body(), nn.Dropout(0.3)

    def __call__(self, images, deterministic=True):
        return self.dropout(self.body(images.reshape(len(images), -1), not deterministic), deterministic)


class Odd(nn.Module):
    training: bool

    @nn.compact
    def __call__(self, images):
        x = images.reshape(len(images), -1)
        order = self.variable("constants", "order", lambda: jnp.arange(x.shape[1])[::-1])
        third, steps = self.variable("constants", "third", lambda: 1 / 3), self.variable("counters", "steps", int)
        x = jnp.maximum(x, self.variable("constants", "floor", lambda: -jnp.inf).value)
        large = self.variable("counters", "large", lambda: jnp.uint32(2**32 - 5))
        if self.training and not self.is_initializing():
            steps.value, large.value = steps.value + 1, large.value + 123_456_789
            x += 0.01 * jax.random.normal(self.make_rng("noise"), x.shape)
        self.sow("losses", "size", x.mean())
        boxed = nn.with_partitioning(nn.initializers.lecun_normal(), (None, "model"))
        x = nn.Dense(5, kernel_init=boxed, param_dtype=jnp.bfloat16)(x[:, order.value] * third.value)
        return nn.SpectralNorm(nn.Dense(4))(x, update_stats=self.training) * self.param("gain", lambda _: jnp.ones(()))


def pair(images):
    return images, images


def fails_in_evaluation(images, train):
    return images.mean(axis=(1, 2)) * (1 if train else 1 / 0)


def has_no_gradient(images, train):
    x = nn.Dense(2)(images.mean(axis=(1, 2)))
    return jax.lax.while_loop(lambda x: x.sum() < 1, lambda x: x + 1, x)
"""


@pytest.fixture(autouse=True)
def _beside_the_code(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)


def test_it_trains_alike_under_every_strategy(use_devices):
    keys = {"model.name": "own.py:Deep", "train.steps": 2, "optim.name": "sgd", "optim.learning_rate": 0.01}
    expected = run_steps(job_for(keys))[0][-1].variables
    use_devices(2)
    for strategy in ("pmap", "sharded"):
        assert_trees_close(run_steps(job_for(keys | {"train.strategy": strategy}))[0][-1].variables, expected, 1e-3)


@pytest.mark.parametrize("freeze", [{"optim.freeze": "*/Block_0/*,*/Block_1/*"}, {"optim.freeze_share": 0.5}])
def test_its_layers_are_frozen_with_their_statistics_and_learn_more_slowly_further_down(freeze):
    keys = {"model.name": "own.py:Deep", "train.steps": 1, "optim.layer_decay": 0.5, "optim.learning_rate": 1}
    (before, after), _ = run_steps(job_for(keys | freeze))
    moves = flatten_dict(jax.tree.map(lambda a, b: abs(a - b).max(), before.variables, after.variables), sep="/")
    assert {name for name in moves if not moves[name]} == {
        name for name in moves if "Block_0" in name or "Block_1" in name
    }
    kernels = [moves[f"params/own/body/Block_{number}/Dense_0/kernel"] for number in (2, 3)]
    assert kernels == pytest.approx([0.25, 0.5], 1e-3)  # Adam's first step is as long as its rate


def test_other_collections_streams_and_types_train_and_export(tmp_path):
    keys = {"model.name": "own.py:Odd", "train.accumulate": 3, "train.batch_size": 6, "train.average_decay": 0.9}
    summary = imgcls.train(TINY | keys | {"data.validation": 0}, "run", arrays())
    assert summary["flops"] >= 2 * (192 * 5 + 5 * 4 + 4 * 3)
    imgcls.export("run", "export", trust_code=True)
    model, images = imgcls.load("export", trust_code=True), noise(3, 8, 8, 3, seed=5)
    constants = model.variables["constants"]["own"]
    assert (constants["order"].tolist(), constants["third"]) == (list(range(191, -1, -1)), np.float32(1 / 3))
    assert set(model.variables) == {"params", "batch_stats", "constants", "counters"}
    assert model.variables["counters"]["own"] == {"steps": 4, "large": 4 * 123_456_789 - 5}
    assert constants["floor"] == -np.inf
    assert model.predict(images) == imgcls.predict("run", images, trust_code=True)
    program = jax.export.deserialize(bytearray((tmp_path / "export/model.stablehlo").read_bytes()))
    surest = program.call(load_file("export/model.safetensors"), images).max(axis=1)
    np.testing.assert_allclose(surest, [each["probabilities"][0] for each in model.predict(images)], 1e-4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.name": "own.py:pair"}, r"own.py:pair must give features \[batch, width\], not a tuple"),
        ({"model.name": "own.py:fails_in_evaluation"}, r"own.py, line \d+: ZeroDivisionError"),
        ({"model.name": "own.py:has_no_gradient"}, "own.py.*Reverse-mode differentiation"),
        ({"data.image_size": 100_000}, "the limit is 4096×4096 pixels"),
        ({"model.name": "cnn", "model.hidden_width": 10**11}, "this machine has"),
    ],
)
def test_a_fault_is_named_before_the_workdir_is_made(tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        imgcls.train(TINY | keys, "run", arrays())
    assert not (tmp_path / "run").exists()


def test_what_it_imports_from_beside_it_is_kept_and_digested(tmp_path):
    sources = {
        "config.py": "import imgcls, settings\ndef get_config():\n    return imgcls.configs(settings.KEYS)",
        "settings.py": f"KEYS = {TINY | {'model.name': 'project/model.py:net'}}",
        "model.py": "import parts.pool\ndef net(x):\n    import helper\n    return helper.scale(parts.pool.pool(x))",
        "helper.py": "from parts import FACTOR\ndef scale(x):\n    return FACTOR * x",
        "parts/__init__.py": "from .numbers import FACTOR",
        "parts/numbers.py": "FACTOR = 2",
        "parts/pool.py": "def pool(x):\n    return x.mean(axis=(1, 2))",
    }
    for name, source in sources.items():
        (tmp_path / "project" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "project" / name).write_text(source)
    imgcls.train("project/config.py", "first", arrays())
    (tmp_path / "project/parts/numbers.py").write_text("FACTOR = 6")
    with pytest.raises(UserError, match="another config"):
        imgcls.train("project/config.py", "first", arrays())
    imgcls.train("project/config.py", "second", arrays())
    imgcls.export("second", "export", trust_code=True)
    shutil.rmtree(tmp_path / "project")
    code.trusted.clear()
    first, second = (imgcls.load(name, trust_code=True).embed(arrays()[0]) for name in ("first", "export"))
    np.testing.assert_allclose(first, 2 * (arrays()[0] / 127.5 - 1).mean(axis=(1, 2)), atol=1e-5)
    np.testing.assert_allclose(second, 3 * first, atol=1e-5)
    next((tmp_path / "export/code").glob("*/helper.py")).write_text("raise SystemExit")
    code.trusted.clear()
    with pytest.raises(UserError, match="has been changed"):
        imgcls.load("export", trust_code=True)
