import math
import re

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import imgcls
from imgcls import UserError
from imgcls.runtime import devices
from imgcls.training.batches import batches
from tests.helpers import TINY, arrays, assert_same_run, assert_trees_close, job_for, run_steps, train_until

pytestmark = pytest.mark.slow

SHARED = {"optim.name": "sgd", "optim.learning_rate": 0.05, "train.steps": 2, "model.dropout": 0.2}
SHARED |= {"model.stochastic_depth": 0.3, "augment.mixup": 1.0, "augment.group_size": 2}
MODELS = {
    "resnet": {"model.name": "resnet20", "model.widths": (4, 8), "model.depths": (1, 1), "train.accumulate": 2},
    "vit": {"model.name": "vit_tiny_patch4", "model.depth": 2, "model.width": 12, "model.attention_dropout": 0.1},
}


@pytest.fixture(autouse=True)
def _spread_small_arrays(monkeypatch):
    monkeypatch.setattr(devices, "LEAST_TO_SPREAD", 16)


@pytest.mark.parametrize("model", MODELS)
def test_the_strategies_and_rematerialisation_agree(use_devices, model):
    config = SHARED | MODELS[model] | {"model.zero_last_scale": False if model == "resnet" else None}
    expected = run_steps(job_for(config))
    use_devices(4)
    for change in ({"train.strategy": "pmap"}, {"train.strategy": "sharded", "train.rematerialise": True}):
        assert_trees_close(run_steps(job_for(config | change)), expected, 2e-5)


@pytest.mark.parametrize("batch", [8, 7])
def test_a_bfloat16_step_on_several_devices_is_near_that_on_one(use_devices, batch):
    config = SHARED | MODELS["vit"] | {"train.precision": "bfloat16", "train.batch_size": batch, "train.steps": 1}
    states, _ = run_steps(job_for(config))
    use_devices(4)
    others, _ = run_steps(job_for(config))
    start, one, several = (ravel_pytree(state.variables)[0] for state in (*states, others[1]))
    assert np.linalg.norm(several - one) < 0.02 * np.linalg.norm(one - start)


def test_a_sharded_run_resumes_on_one_device_with_another_strategy(tmp_path, monkeypatch, use_devices):
    config = TINY | {"checkpoint.every_steps": 2, "optim.name": "sgd", "train.batch_size": 7}
    imgcls.train(config, tmp_path / "whole", arrays())
    use_devices(4)
    train_until(3, monkeypatch, config | {"train.strategy": "sharded"}, tmp_path / "broken", arrays())
    use_devices(1)
    imgcls.train(config, tmp_path / "broken", arrays())
    assert_same_run(tmp_path / "broken", tmp_path / "whole", 1e-5)


def test_pmap_refuses_a_batch_that_it_cannot_divide(use_devices):
    use_devices(4)
    with pytest.raises(UserError, match="multiple of 4"):
        job_for({"train.strategy": "pmap", "train.batch_size": 6})


@pytest.mark.parametrize("strategy", ["jit", "pmap"])
def test_a_data_parallel_step_moves_only_gradients_and_statistics(use_devices, strategy):
    use_devices(4)
    job = job_for(
        SHARED | MODELS["resnet"] | {"train.accumulate": 1, "train.batch_size": 24, "train.strategy": strategy}
    )
    state = job.learner.jitted_step(), devices.place(jax.jit(job.learner.initial_state)(np.uint32(0)))
    (batch,) = batches(job.train, job.config, job.spec.preprocessing, 24, range(1))
    program = state[0].lower(state[1], batch, job.constants).compile().as_text()
    moves = re.findall(r"= (.*?) (all-\w+(?:-\w+)*|collective-\w+|reduce-scatter)\(", program)
    assert {kind for _, kind in moves} == {"all-reduce"}
    numbers = sum(
        math.prod(map(int, filter(None, shape.split(","))))
        for shapes, _ in moves
        for shape in re.findall(r"\[(.*?)\]", shapes)
    )
    statistics = sum(leaf.size for leaf in jax.tree.leaves(state[1].variables["batch_stats"]))
    assert job.parameters <= numbers <= job.parameters + 3 * statistics + 1  # forward, backward, averaged; the loss


def test_sharding_cuts_each_devices_state_fourfold_on_four(use_devices):
    use_devices(4)
    sizes = []
    for strategy in ("jit", "sharded"):
        job = job_for(MODELS["vit"] | {"model.width": 96, "train.strategy": strategy})
        sizes.append(job.trace_step().lower().compile().memory_analysis().alias_size_in_bytes)
    assert 3.75 < sizes[0] / sizes[1] <= 4.05
