import dataclasses

import jax
import numpy as np
import pytest

from imgcls.augment import augment_batch
from imgcls.config import Augment, Preprocessing
from imgcls.runtime import devices
from tests.helpers import noise

EVERYTHING = Augment(pad=1, flip=True, color_jitter=0.2, randaugment=(2, 5), erase=0.5, mixup=1.0, group_size=4)


def test_copies_differ_and_no_result_depends_on_the_devices_or_crosses_them(use_devices):
    images, targets = np.repeat(noise(1, 8, 8, 3), 16, axis=0), np.eye(16, dtype="f")
    results = []
    for count in (1, 4):
        use_devices(count)
        arguments = jax.random.key(0), *map(devices.shard, (images, targets))
        compiled = (
            jax.jit(lambda *batch: augment_batch(*batch, EVERYTHING, Preprocessing())).lower(*arguments).compile()
        )
        results.append(jax.device_get(compiled(*arguments)))
    assert not any(
        name in compiled.as_text() for name in ("all-gather", "all-to-all", "collective-permute", "all-reduce")
    )
    np.testing.assert_allclose(results[0][0], results[1][0], atol=1e-5)
    assert len(np.unique(results[1][0], axis=0)) == 16
    assert not results[1][1][np.kron(np.eye(4), np.ones((4, 4))) == 0].any()


@pytest.mark.parametrize("platform", ["gpu", "tpu"])
def test_an_accelerator_augments_as_the_cpu_does(platform):
    images, options, results = noise(64, 20, 20, 3), Augment(randaugment=(1, 10), mixup=0.2, group_size=2), []
    for each in ("cpu", platform):
        with devices.building_for(dataclasses.replace(devices.target(), platform=each)):
            augment = jax.jit(lambda *batch: augment_batch(jax.random.key(0), *batch, options, Preprocessing()))
            results.append(augment(images, np.eye(64, dtype="f")))
    differences = abs(results[0][0] - results[1][0]) * 127.5
    assert differences.max() < 1.01  # a grey level, where a value lies at a half
    assert differences.mean() < 0.01
    np.testing.assert_allclose(results[0][1], results[1][1], atol=1e-6)


def test_without_options_it_only_normalises():
    images, pixels = noise(8, 4, 4, 3), Preprocessing(mean=(0.1, 0.2, 0.3), deviation=(0.5, 0.25, 1.0))
    result, targets = augment_batch(jax.random.key(0), images, np.eye(8, dtype="f"), Augment(), pixels)
    np.testing.assert_allclose(result, (images / 255 - [0.1, 0.2, 0.3]) / [0.5, 0.25, 1], atol=1e-6)
    np.testing.assert_array_equal(targets, np.eye(8))
