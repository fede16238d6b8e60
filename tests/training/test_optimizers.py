import jax
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict

from imgcls import UserError
from imgcls.config import Optim
from imgcls.training.freezing import layer_numbers
from imgcls.training.optimizers import make_optimizer, make_schedule
from tests.helpers import assert_trees_close, job_for

RANDOM = np.random.default_rng(0)


def tree():
    layers = {"conv": (3, 3, 2, 4), "head": (4, 3)}
    return {name: {"kernel": RANDOM.normal(size=shape).astype("f")} for name, shape in layers.items()}


def updates_of(optimizer, parameters, *gradients):
    state, update = optimizer.init(parameters), jax.jit(optimizer.update)
    for each in gradients:
        updates, state = update(each, state, parameters)
    return updates


def ours(parameters, **options):
    return make_optimizer(
        Optim(**options), lambda _: 0.1, layer_numbers(flatten_dict(jax.tree.map(np.shape, parameters)))
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"schedule": "constant", "warmup_steps": 4}, [0.25, 0.5, 0.75, 1, 1, 1, 1, 1]),
        ({"schedule": "linear", "warmup_share": 0.5}, [0.25, 0.5, 0.75, 1, 1, 0.75, 0.5, 0.25]),
        ({"schedule": "cosine"}, (1 + np.cos(np.arange(8) * np.pi / 8)) / 2),
        ({"schedule": "step", "warmup_steps": 2}, [0.5, 1, 1, 1, 0.1, 0.1, 0.01, 0.01]),
    ],
)
def test_schedules(options, expected):
    schedule = make_schedule(Optim(learning_rate=1, **options), 8)
    assert [float(schedule(step)) for step in range(8)] == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("sgd", optax.chain(optax.add_decayed_weights(0.3), optax.sgd(0.1, 0.9))),
        ("adam", optax.chain(optax.add_decayed_weights(0.3), optax.adam(0.1))),
        ("adamw", optax.adamw(0.1, weight_decay=0.3)),
        ("lamb", optax.lamb(0.1, weight_decay=0.3)),
    ],
)
def test_optimizers_equal_optax_recipes(name, reference):
    values = tree(), tree(), tree()
    assert_trees_close(
        updates_of(ours(values[0], name=name, weight_decay=0.3), *values), updates_of(reference, *values), 1e-6
    )


def test_muon_orthogonalises_convolutions_and_leaves_the_head_to_adam():
    parameters, gradients = tree(), tree()
    updates = updates_of(ours(parameters, name="muon"), parameters, gradients)
    left, _, right = np.linalg.svd(gradients["conv"]["kernel"].reshape(18, 4), full_matrices=False)
    along = -left.T @ updates["conv"]["kernel"].reshape(18, 4) @ right.T / (0.1 * 0.2 * 18**0.5)
    np.testing.assert_allclose(along, np.eye(4), atol=0.35)  # five Newton-Schulz steps come this near
    np.testing.assert_array_equal(np.sign(updates["head"]["kernel"]), -np.sign(gradients["head"]["kernel"]))


def test_clipping_bounds_the_whole_gradient():
    parameters = tree()
    updates = updates_of(ours(parameters, name="sgd", clip_norm=0.5), parameters, tree())
    assert optax.tree.norm(updates) == pytest.approx(0.1 * 0.5)


@pytest.mark.parametrize("name", ["sgd", "adam", "adamw", "lamb", "muon"])
def test_only_kernels_decay(name):
    learner = job_for({"model.name": "vit_tiny_patch4", "model.depth": 1, "model.width": 6}).learner
    shapes = jax.eval_shape(learner.initial_state, 0).variables["params"]
    parameters, zeros = (
        jax.tree.map(lambda leaf, value=value: np.full(leaf.shape, value, "f"), shapes) for value in (1, 0)
    )
    updates = flatten_dict(updates_of(ours(parameters, name=name, weight_decay=0.1), parameters, zeros))
    assert {path[-1] for path, update in updates.items() if (update < 0).all()} == {"kernel"}
    assert {path[-1] for path, update in updates.items() if not update.any()} == {
        "bias",
        "scale",
        "class_token",
        "position_embedding",
    }


def test_a_pattern_that_matches_nothing_is_an_error():
    with pytest.raises(UserError, match=r"'\*/weight' matches no parameter"):
        ours(tree(), decay_patterns=("*/kernel", "*/weight"))
