"""The shipped recipes against their authors' numbers. Each config's docstring names its source."""

import functools
import math

import jax
import numpy as np
import optax
import pytest

from imgcls.config import architecture, draft_of, flatten, resolve
from imgcls.config.tasks import loss_and_metric
from imgcls.training.losses import make_loss
from imgcls.training.optimizers import make_optimizer, make_schedule

IMAGENET, CLASSES = 1_281_167, 1000

VIT_S16 = {
    "model.name": "vit_small_patch16",
    "model.pool": "mean",
    "model.positions": "sincos",
    "model.head": "mlp",
    "head.start": "zeros",
    "train.epochs": 90,
    "train.batch_size": 1024,
    "optim.clip_norm": 1,
    "data.crop_ratio": 224 / 256,
    "augment.crop_area": (0.05, 1),
    "augment.randaugment": (2, 10),
    "augment.mixup": 0.2,
}
RESNET50 = {
    "model.name": "resnet50",
    "train.epochs": 100,
    "train.batch_size": 1024,
    "train.batch_norm_momentum": 0.9,
    "data.crop_ratio": 224 / 256,
    "augment.crop_area": (0.08, 1),
}
ABLATIONS = {
    "no RandAugment or Mixup": {"augment.randaugment": None, "augment.mixup": 0},
    "learned positions": {"model.positions": "learned"},
    "batch 4096": {"train.batch_size": 4096},
    "class token": {"model.pool": "token"},
    "linear head": {"model.head": "linear"},
}
SETTINGS = {
    "cifar10_resnet20": {
        "model.name": "resnet20",
        "model.zero_last_scale": False,
        "train.epochs": 200,
        "train.batch_size": 128,
        "data.image_size": (32, 32),
        "augment.pad": 4,
    },
    "imagenet_resnet50": RESNET50,
    "imagenet_resnet50_bce": RESNET50
    | {
        "train.batch_size": 2048,
        "train.image_size": (160, 160),
        "optim.clip_norm": CLASSES,  # timm's 1, for a loss that is summed over the classes
        "data.crop_ratio": 0.95,
        "augment.randaugment": (2, 6),
        "augment.mixup": 0.1,
        "augment.cutmix": 1,
    },
    "imagenet_vit_s16": VIT_S16,
    "imagenet_vit_b16_sigmoid": VIT_S16
    | {
        "model.name": "vit_base_patch16",
        "model.pool": "token",
        "model.positions": "learned",
        "model.head_bias": -6.9,
        "train.epochs": 300,
        "train.batch_size": 4096,
        "augment.randaugment": (2, 15),
        "augment.mixup": 0.5,
    },
    "finetune_bit": {  # for fewer than 20,000 examples
        "head.start": "zeros",
        "train.steps": 500,
        "train.batch_size": 512,
        "data.image_size": (480, 480),
        "augment.crop_area": (round((480 / 512) ** 2, 2), 1),
    },
    **{name: VIT_S16 | changes for name, changes in ABLATIONS.items()},
}
UNLESS_STATED = {
    "train.steps": None,
    "train.image_size": None,
    "train.early_sizes": None,
    "train.average_decay": None,
    "train.patience": None,
    "train.class_weights": None,
    "optim.clip_norm": None,
    "data.image_size": (224, 224),
    "data.crop_ratio": None,
    "augment.flip": True,
    "augment.crop_area": None,
    "augment.randaugment": None,
    **{f"augment.{name}": 0 for name in ("pad", "warp", "color_jitter", "erase", "mixup", "cutmix")},
}
VITS = ["imagenet_vit_s16", "imagenet_vit_b16_sigmoid", *ABLATIONS]
SIGMOID = ["imagenet_resnet50_bce", "imagenet_vit_b16_sigmoid"]


@functools.cache
def recipe(name):
    if name not in ABLATIONS:
        return resolve(name)
    return resolve("ablation_vit_s16", resolve("ablation_vit_s16").sweep.ablations[name])


@pytest.mark.parametrize("name", SETTINGS)
def test_the_batch_the_length_and_the_augmentation_are_as_published(name):
    expected, found = UNLESS_STATED | SETTINGS[name], flatten(recipe(name).model_dump())
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize("name", ["imagenet_resnet50", "imagenet_resnet50_bce"])
def test_the_last_scale_in_each_block_of_resnet50_starts_at_zero(name):
    assert architecture(recipe(name))["zero_last_scale"]


def test_each_ablation_changes_only_what_it_is_named_for():
    assert resolve("ablation_vit_s16").sweep.ablations == ABLATIONS
    assert resolve("ablation_vit_s16", {"sweep.ablations": None}) == recipe("imagenet_vit_s16")


def rates(config, examples, steps):
    """At these steps of a whole run on so many examples."""
    length = config.train.steps or math.ceil(config.train.epochs * examples / config.train.batch_size)
    schedule = make_schedule(config.optim, length)
    return [float(schedule(step)) for step in steps]


def assert_warm_up_and_cosine(config, peak, warmup, length):
    """The authors' warm-ups start at 0, and ours a step further on."""
    rising = [0, warmup // 3, warmup - 1]
    np.testing.assert_allclose(rates(config, IMAGENET, rising), [peak * (step + 1) / warmup for step in rising], 1e-3)
    falling = np.linspace(warmup, length - 1, 9).astype(int)
    expected = peak * np.cos(np.pi / 2 * (falling - warmup) / (length - warmup)) ** 2
    np.testing.assert_allclose(rates(config, IMAGENET, falling), expected, atol=1e-4 * peak)


@pytest.mark.parametrize("examples", [45_000, 50_000])
def test_the_rate_on_cifar10_falls_tenfold_at_epochs_100_and_150(examples):
    by_epoch = {0: 0.1, 99.99: 0.1, 100.01: 0.01, 149.99: 0.01, 150.01: 0.001, 199.99: 0.001}
    steps = [int(epoch * examples / 128) for epoch in by_epoch]
    assert rates(recipe("cifar10_resnet20"), examples, steps) == pytest.approx(list(by_epoch.values()))


@pytest.mark.parametrize("batch", [256, 1024, 8192])
def test_the_rate_of_resnet50_is_a_tenth_for_each_256_images(batch):
    config, epoch = resolve("imagenet_resnet50", {"train.batch_size": batch}), IMAGENET / batch
    assert_warm_up_and_cosine(config, 0.1 * batch / 256, round(5 * epoch), math.ceil(100 * epoch))


def test_the_rate_of_a3_warms_up_for_five_epochs():
    epoch = IMAGENET / 2048
    assert_warm_up_and_cosine(recipe("imagenet_resnet50_bce"), 8e-3, round(5 * epoch), math.ceil(100 * epoch))


@pytest.mark.parametrize("name", VITS)
def test_the_rate_of_a_vit_warms_up_for_10_000_steps(name):
    length = math.ceil(SETTINGS[name]["train.epochs"] * IMAGENET / SETTINGS[name]["train.batch_size"])
    assert_warm_up_and_cosine(recipe(name), 1e-3, 10_000, length)


@pytest.mark.parametrize(
    ("examples", "warmup", "drops", "length"),
    [
        (19_999, 100, [200, 300, 400], 500),
        (20_000, 500, [3000, 6000, 9000], 10_000),
        (499_999, 500, [3000, 6000, 9000], 10_000),
        (500_000, 500, [6000, 12_000, 18_000], 20_000),
    ],
)
def test_the_rate_of_big_transfer_warms_up_and_then_falls_tenfold_three_times(examples, warmup, drops, length):
    config = draft_of("finetune_bit").completed(examples=examples)
    assert (config.train.steps, config.augment.mixup) == (length, 0 if length == 500 else 0.1)
    by_step = {0: 3e-3 / warmup, warmup // 2 - 1: 1.5e-3, warmup: 3e-3, length - 1: 3e-6}
    for count, step in enumerate(drops):
        by_step |= {step - 1: 3e-3 / 10**count, step: 3e-4 / 10**count}
    assert rates(config, examples, by_step) == pytest.approx(list(by_step.values()))


def drawn(seed, scale=1.0):
    random = np.random.default_rng(seed)
    shapes = {"kernel": (4, 3), "bias": (3,), "scale": (3,)}
    return {name: scale * random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def changes(name, start, gradients):
    """What updates at the recipe's highest rate add to the parameters of one layer."""
    options, parameters = recipe(name).optim, {"layer": start}
    layers = {("layer", leaf): 0 for leaf in start}
    optimizer = make_optimizer(options, optax.constant_schedule(options.learning_rate), layers)
    state, total = optimizer.init(parameters), dict.fromkeys(start, 0.0)
    for gradient in gradients:
        updates, state = optimizer.update({"layer": gradient}, state, parameters)
        parameters = optax.apply_updates(parameters, updates)
        total = jax.tree.map(np.add, total, updates["layer"])
    return total


# The share of a kernel that the first such update takes away.
SHRINKAGE = {
    "cifar10_resnet20": 0.1 * 1e-4,
    "imagenet_resnet50": 0.4 * 1e-4 * (1 + 0.9),  # Nesterov's step includes the momentum at once
    "imagenet_resnet50_bce": 8e-3,  # LAMB scales any update to the kernel's own length
    "finetune_bit": 0.0,
    **dict.fromkeys(VITS, 1e-4),  # big_vision does not multiply its decay by the rate
}


@pytest.mark.parametrize("name", SETTINGS)
def test_without_a_gradient_only_kernels_decay(name):
    start = drawn(0)
    found = changes(name, start, [drawn(0, scale=0.0)])
    np.testing.assert_allclose(found["kernel"], -SHRINKAGE[name] * start["kernel"], rtol=1e-5)
    assert not found["bias"].any()
    assert not found["scale"].any()


def clipped(gradient):
    """To a length of 1, over all parameters."""
    length = math.sqrt(sum((each**2).sum() for each in gradient.values()))
    return {name: each / max(length, 1) for name, each in gradient.items()}


def sgd(leaf, value, gradients, rate, decay, nesterov=False):
    velocity = 0
    for gradient in gradients:
        slope = gradient[leaf] + decay * value * (leaf == "kernel")
        velocity = 0.9 * velocity + slope
        value = value - rate * (slope + 0.9 * velocity if nesterov else velocity)
    return value


def adam_directions(leaf, gradients, epsilon):
    mean = square = 0
    for count, gradient in enumerate(map(clipped, gradients), 1):
        mean, square = 0.9 * mean + 0.1 * gradient[leaf], 0.999 * square + 0.001 * gradient[leaf] ** 2
        yield mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.999**count)) + epsilon)


def big_vision_adam(leaf, value, gradients):
    for direction in adam_directions(leaf, gradients, 1e-8):
        value = value - 1e-3 * direction - 1e-4 * value * (leaf == "kernel")
    return value


def timm_lamb(leaf, value, gradients):
    """timm's loss is a mean over the classes, where ours is a sum."""
    for direction in adam_directions(leaf, jax.tree.map(lambda each: each / CLASSES, gradients), 1e-6):
        if leaf == "kernel":
            direction = direction + 0.02 * value
            direction *= np.linalg.norm(value) / np.linalg.norm(direction)
        value = value - 8e-3 * direction
    return value


OPTIMIZERS = {
    "cifar10_resnet20": functools.partial(sgd, rate=0.1, decay=1e-4),
    "imagenet_resnet50": functools.partial(sgd, rate=0.4, decay=1e-4, nesterov=True),
    "imagenet_resnet50_bce": timm_lamb,
    "finetune_bit": functools.partial(sgd, rate=0.003, decay=0.0),
    **dict.fromkeys(VITS, big_vision_adam),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_updates_are_those_of_the_published_optimizer(name):
    """The first gradients are so small that epsilon counts, and the last so large that it is clipped."""
    start, gradients = drawn(0), [drawn(seed, scale) for seed, scale in enumerate([1e-8, 1e-3, 0.1, 100.0, 1e4], 1)]
    for leaf, found in changes(name, start, gradients).items():
        expected = OPTIMIZERS[name](leaf, start[leaf].astype(float), gradients) - start[leaf]
        np.testing.assert_allclose(found, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("name", SETTINGS)
def test_the_loss_is_the_published_one_without_smoothing(name):
    random = np.random.default_rng(0)
    logits = 3 * random.standard_normal((6, 10))
    targets = np.tensordot([0.8, 0.2], np.eye(10)[random.integers(10, size=(2, 6))], 1)  # as Mixup leaves them
    if name in SIGMOID:
        chances = 1 / (1 + np.exp(-logits))
        terms = targets * np.log(chances) + (1 - targets) * np.log(1 - chances)
    else:
        terms = targets * np.log(np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True))
    config = recipe(name)
    loss = make_loss("multiclass", loss_and_metric(config, "multiclass")[0], config.train.label_smoothing, np.ones(10))
    assert float(loss(logits, targets)) == pytest.approx(-terms.sum(axis=1).mean(), 1e-5)
