"""The CPU's forms, against XLA's own."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from imgcls.models import cpu
from imgcls.models.cpu import chunks
from imgcls.runtime import devices
from tests.helpers import assert_trees_close
from tests.models.test_models import KEY, build, shapes

pytestmark = pytest.mark.usefixtures("_optimised")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def with_gradients(function, *arguments):
    def run(*arguments):
        result, backward = jax.vjp(function, *arguments)
        return result, *backward(normal(*result.shape, seed=1).astype(result.dtype))

    return [np.asarray(each, np.float32) for each in jax.jit(run)(*arguments)]


def assert_same_convolution(images, size, outputs, stride, padding, dtype=np.float32, tolerance=1e-5):
    def plain(x, kernel):
        layout = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, [(padding,) * 2] * 2, None, None, layout)

    def fast(x, kernel):
        return cpu.convolve(x.astype(dtype), kernel.astype(dtype), stride, padding)

    arguments = jax.device_put(images, devices.replicated()), normal(size, size, images.shape[-1], outputs, seed=2)
    for found, expected in zip(with_gradients(fast, *arguments), with_gradients(plain, *arguments), strict=True):
        np.testing.assert_allclose(found, expected, atol=tolerance * abs(expected).max())


CONVOLUTIONS = {
    "winograd": ((2, 8, 8, 24), 3, 32, 1, 1),
    "winograd with partial tiles": ((3, 7, 10, 32), 3, 24, 1, 1),
    "winograd within one tile": ((4, 3, 3, 24), 3, 24, 1, 1),
    "pairs for winograd": ((2, 5, 10, 16), 3, 12, 1, 1),
    "pairs of pairs": ((2, 6, 12, 3), 3, 5, 1, 1),
    "an odd width": ((2, 6, 7, 16), 3, 16, 1, 1),
    "pointwise": ((2, 5, 4, 6), 1, 3, 2, 0),
    "strided": ((2, 8, 7, 4), 3, 6, 2, 1),
    "a stem": ((2, 13, 16, 3), 7, 8, 2, 3),
    "alexnet's stem": ((1, 26, 21, 3), 11, 4, 4, 2),
    "five by five": ((2, 4, 7, 3), 5, 4, 1, 2),
    "one pixel": ((2, 1, 1, 4), 3, 2, 1, 1),
    "a map smaller than the kernel": ((2, 2, 5, 4), 3, 2, 2, 1),
}


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_a_convolution_has_the_plain_values_and_gradients(case):
    shape, *rest = CONVOLUTIONS[case]
    assert_same_convolution(normal(*shape), *rest)


@pytest.mark.parametrize("stride", [1, 2])
def test_bfloat16_is_as_exact_as_its_inputs(stride):
    assert_same_convolution(normal(2, 8, 8, 24), 3, 24, stride, 1, jnp.bfloat16, 2e-2)


@pytest.mark.parametrize(("count", "device_count"), [(6, 1), (7, 1), (16, 4), (9, 4)])
@pytest.mark.parametrize("stride", [1, 2])
def test_chunks_and_devices_change_nothing(monkeypatch, use_devices, stride, count, device_count):
    use_devices(device_count)
    monkeypatch.setattr(chunks, "CHUNK", 4500)  # two images
    assert_same_convolution(normal(count, 6, 6, 25), 3, 26, stride, 1)


@pytest.mark.parametrize(
    ("size", "stride", "padding"), [(2, 2, (0, 0)), (3, 2, (1, 1)), (3, 2, (0, 1)), (3, 1, (1, 1))]
)
@pytest.mark.parametrize("sides", [(8, 6), (7, 5)])
def test_max_pooling_has_the_plain_values_and_gradients_even_in_ties(sides, size, stride, padding):
    images = normal(2, *sides, 3).round() - 2
    found = with_gradients(lambda x: cpu.max_pool(x, size, stride, padding), images)
    expected = with_gradients(lambda x: nn.max_pool(x, (size,) * 2, (stride,) * 2, (padding,) * 2), images)
    assert_trees_close(found, expected, 1e-6)


def test_accelerators_and_exports_get_only_the_plain_forms():
    network = build(name="resnet18", widths=(32,), depths=(1,))
    _, variables = shapes(network, 32, 32)

    def uses_cpu_forms(batch):
        images = jax.ShapeDtypeStruct((batch, 32, 32, 3), np.float32)
        return "optimization_barrier" in str(jax.make_jaxpr(lambda *each: network.apply(*each))(variables, images))

    assert uses_cpu_forms(2)
    assert not uses_cpu_forms(*jax.export.symbolic_shape("batch"))
    with devices.building_for(devices.Target(devices.mesh(), "gpu")):
        assert not uses_cpu_forms(2)


def test_a_whole_network_has_the_plain_gradients(monkeypatch):
    network = build(name="resnet50", widths=(24, 24), depths=(1, 1), zero_last_scale=False)
    images = normal(4, 32, 32, 3)
    variables = jax.jit(network.init)(KEY, images)

    def gradients():
        return jax.jit(jax.grad(lambda each: network.apply(each, images, True, mutable=True)[0].logits.std()))(
            variables
        )

    found = gradients()
    monkeypatch.setattr(cpu, "suits", lambda _: False)
    assert_trees_close(found, gradients(), 1e-4)
