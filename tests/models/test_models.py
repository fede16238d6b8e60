import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import erf, softmax

from imgcls import UserError
from imgcls.config import Config, architecture
from imgcls.config.schema import Model
from imgcls.models import attention, building, cpu, layers
from imgcls.models.flops import count_flops
from imgcls.models.normalisation import BatchNorm
from imgcls.models.quicknet import module as quicknet
from imgcls.models.vit import module as vit
from imgcls.models.vit.positions import sincos_positions
from tests.helpers import assert_trees_close

# From torchvision's and timm's tables; ResNet-20 and ResNet-56 from akamaster/pytorch_resnet_cifar10.
PUBLISHED = {
    "alexnet": 61_100_840,
    "vgg11": 132_863_336,
    "vgg11_bn": 132_868_840,
    "vgg16": 138_357_544,
    "vgg16_bn": 138_365_992,
    "vgg19": 143_667_240,
    "vgg19_bn": 143_678_248,
    "googlenet": 6_624_904,
    "resnet18": 11_689_512,
    "resnet34": 21_797_672,
    "resnet50": 25_557_032,
    "resnet101": 44_549_160,
    "resnet152": 60_192_808,
    "resnet20": 269_722,
    "resnet56": 853_018,
    "vit_tiny_patch16": 5_717_416,
    "vit_small_patch16": 22_050_664,
    "vit_base_patch16": 86_567_656,
    "vit_base_patch32": 88_224_232,
    "vit_large_patch16": 304_326_632,
}
SMALL_VIT = {"name": "vit_tiny_patch4", "width": 8, "depth": 2, "heads": 2}
SMALL_RESNET = {"name": "resnet20", "widths": (4, 8), "depths": (1, 1), "zero_last_scale": False}
KEY = jax.random.key(0)


def build(outputs=10, precision="float32", **keys):
    return building.build(architecture(Config(model=Model(**keys))), outputs, precision)


def shapes(network, *size):
    return jax.eval_shape(network.init_with_output, KEY, jnp.zeros((2, *size, 3)))


@pytest.mark.parametrize(("name", "count"), PUBLISHED.items())
def test_parameter_counts_are_the_published_ones(name, count):
    size, outputs = (32, 10) if name in ("resnet20", "resnet56") else (224, 1000)
    output, variables = shapes(build(outputs, name=name), size, size)
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == count
    assert output.logits.shape == (2, outputs)
    assert output.features.shape == (2, variables["params"]["head"]["kernel"].shape[0])


@pytest.mark.parametrize(
    "name", ["linear", "cnn", "quicknet", "alexnet", "vgg11_bn", "googlenet", "resnet50", "vit_tiny_patch8"]
)
def test_bfloat16_keeps_weights_and_logits_in_float32(monkeypatch, name):
    monkeypatch.setattr(cpu, "suits", lambda _: False)
    network, images = build(name=name, precision="bfloat16"), jnp.zeros((2, 64, 96, 3))
    output, variables = shapes(network, 64, 96)
    assert {leaf.dtype for leaf in jax.tree.leaves((output.logits, output.features, variables))} == {
        np.dtype("float32")
    }
    program = jax.make_jaxpr(network.apply)(variables, images)
    products = [step for step in program.eqns if step.primitive.name in ("conv_general_dilated", "dot_general")]
    assert all(step.outvars[0].aval.dtype == jnp.bfloat16 for step in products[:-1])


def test_too_small_an_image_is_refused():
    with pytest.raises(UserError, match="too small"):
        shapes(build(name="alexnet"), 32, 32)


class Convolve(nn.Module):
    stride: int

    @nn.compact
    def __call__(self, x):
        return layers.convolve(x, 1, 3, "conv", self.stride)


def test_strided_layers_pad_on_both_sides():
    ramp = jnp.arange(16.0).reshape(1, 4, 4, 1)
    summed = Convolve(2).apply({"params": {"conv": {"kernel": jnp.ones((3, 3, 1, 1))}}}, ramp)
    np.testing.assert_array_equal(summed[0, ..., 0], [[10, 24], [51, 90]])
    np.testing.assert_array_equal(layers.max_pool(ramp, 3, 2, (1, 1))[0, ..., 0], [[5, 7], [13, 15]])


@pytest.mark.parametrize(
    "keys",
    [
        SMALL_VIT | {"dropout": 0.3},
        SMALL_VIT | {"attention_dropout": 0.3, "pool": "mean", "positions": "sincos", "head": "mlp"},
        SMALL_VIT | {"stochastic_depth": 0.5},
        SMALL_RESNET | {"stochastic_depth": 0.5},
        {"name": "cnn", "widths": 4, "dropout": 0.3},
    ],
)
def test_copies_of_an_image_get_their_own_dropout_and_only_in_training(keys):
    network, images = build(**keys), jnp.tile(jax.random.normal(KEY, (1, 8, 8, 3)), (16, 1, 1, 1))
    variables = jax.jit(network.init)(KEY, images)
    trained, _ = jax.jit(lambda: network.apply(variables, images, True, rngs={"dropout": KEY}, mutable=True))()
    assert np.ptp(trained.features, axis=0).max() > 1e-3
    assert np.ptp(jax.jit(network.apply)(variables, images).features, axis=0).max() < 1e-5


def test_a_transformer_block_follows_its_equations():
    block, x = (
        vit.Block(2, 4.0, "gelu", 1e-6, False, True, 0.0, 0.0, 0.0),
        np.random.default_rng(0).normal(size=(5, 8)).astype("f"),
    )
    weights = jax.device_get(block.init(KEY, x[None], False)["params"])

    def norm(x):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)

    query, key, value = np.split(norm(x) @ weights["query_key_value"]["kernel"], 3, axis=1)
    heads = [softmax(query[:, h] @ key[:, h].T / 2, axis=1) @ value[:, h] for h in (slice(4), slice(4, 8))]
    y = x + np.hstack(heads) @ weights["attention_out"]["kernel"]
    hidden = norm(y) @ weights["mlp_in"]["kernel"]
    y += hidden * (1 + erf(hidden / 2**0.5)) / 2 @ weights["mlp_out"]["kernel"]
    np.testing.assert_allclose(block.apply({"params": weights}, x[None], False)[0], y, atol=1e-5)


def test_sincos_positions_tell_rows_from_columns():
    positions = sincos_positions(2, 3, 8)
    expected = [np.sin(2), np.sin(2e-4), np.cos(2), np.cos(2e-4), np.sin(1), np.sin(1e-4), np.cos(1), np.cos(1e-4)]
    np.testing.assert_allclose(positions[5], expected)


def test_the_forms_of_gelu_differ_where_they_should():
    found = {name: float(vit.ACTIVATIONS[name](np.float32(-2.7))) for name in ("gelu", "gelu_tanh")}
    assert found == pytest.approx({"gelu": -0.0093608, "gelu_tanh": -0.0088876}, abs=1e-6)


@pytest.mark.parametrize("tokens", [5, 6])
def test_what_cudnn_is_asked_for_is_plain_attention(monkeypatch, tokens):
    """JAX's own implementation of the same call stands in for the kernel."""
    monkeypatch.setattr(attention, "drop", lambda weights, *_: weights)
    arguments, cotangent = jax.random.normal(KEY, (3, 2, tokens, 3, 8)), jax.random.normal(KEY, (2, tokens, 3, 8))
    forms = lambda *each: attention.attend(*each, 0.0, True), lambda *each: attention.fused(*each, "xla")
    results = [(output, pull(cotangent)) for output, pull in (jax.vjp(form, *arguments) for form in forms)]
    assert_trees_close(*results, 1e-5)


# Multiply-adds at 224 pixels, from torchvision's tables and the DeiT paper.
@pytest.mark.parametrize(("name", "billions"), [("resnet18", 1.81), ("resnet50", 4.09), ("vit_small_patch16", 4.6)])
def test_flops_are_the_published_ones_and_about_triple_in_training(name, billions):
    network = build(1000, name=name)
    _, variables = shapes(network, 224, 224)
    forward, training = (
        count_flops(network, variables, (224, 224, 3), jax.tree.map(lambda _: learns, variables))  # noqa: B023
        for learns in (False, True)
    )
    assert forward / 2e9 == pytest.approx(billions, 0.005)
    assert 2.9 < training / forward < 3  # the images need no gradient


class Whiten(nn.Module):
    @nn.compact
    def __call__(self, x):
        return quicknet.whiten(x, True)


def test_whitening_nearly_decorrelates_a_photograph():
    from sklearn.datasets import load_sample_image

    photo = load_sample_image("china.jpg")[None, ::8, ::8] / np.float32(64) - 2
    features = np.asarray(Whiten().init_with_output(KEY, photo)[0]).reshape(-1, 24)
    np.testing.assert_allclose(features[:, :12], -features[:, 12:], atol=1e-4)
    patches = np.lib.stride_tricks.sliding_window_view(photo[0], (2, 2), (0, 1)).reshape(-1, 12)
    assert np.linalg.cond(np.cov(features[:, :12].T)) < 20 < 1000 < np.linalg.cond(np.cov(patches.T))


@pytest.mark.parametrize("train", [True, False])
def test_batch_norm_has_the_values_statistics_and_gradients_of_flax(train):
    x, scale, bias, mean, variance = 2 + 3 * jax.random.normal(KEY, (4, 3, 3, 5)), *jax.random.uniform(KEY, (4, 5))
    variables = {"params": {"scale": scale, "bias": bias}, "batch_stats": {"mean": mean, "var": variance + 1}}

    def run(layer):
        def loss(variables, x):
            y, changed = layer.apply(variables, x, use_running_average=not train, mutable="batch_stats")
            return jnp.sin(y).sum(), changed

        return jax.jit(jax.value_and_grad(loss, (0, 1), has_aux=True))(variables, x)

    assert_trees_close(run(BatchNorm(1e-3, 1.0)), run(nn.BatchNorm(momentum=0.9, epsilon=1e-3)), 1e-4)
