import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from scipy import stats

from imgcls.augment import color, geometry
from imgcls.augment.mixing import mix, symmetric_beta
from imgcls.augment.randaugment import OPERATIONS, operate
from imgcls.runtime import devices
from tests.helpers import noise

HEIGHT, WIDTH = 40, 50
KEYS = jax.random.split(jax.random.key(0), 300)


def pillow_at_magnitude_5(image, sign):
    fill, factor = (128,) * len(image.getbands()), 1 + 0.45 * sign

    def affine(*matrix):
        return image.transform(image.size, Image.AFFINE, matrix, Image.BILINEAR, fillcolor=fill)

    return {
        "autocontrast": ImageOps.autocontrast(image),
        "equalize": ImageOps.equalize(image),
        "invert": ImageOps.invert(image),
        "posterize": ImageOps.posterize(image, 6),
        "solarize": ImageOps.solarize(image, 128),
        "solarize_add": image.point(lambda value: value + 55 if value < 128 else value),
        "brightness": ImageEnhance.Brightness(image).enhance(factor),
        "contrast": ImageEnhance.Contrast(image).enhance(factor),
        "saturation": ImageEnhance.Color(image).enhance(factor),
        "sharpness": ImageEnhance.Sharpness(image).enhance(factor),
        "rotate": image.rotate(15 * sign, Image.BILINEAR, fillcolor=fill),
        "shear_x": affine(1, 0.15 * sign, -0.15 * sign * HEIGHT / 2, 0, 1, 0),
        "shear_y": affine(1, 0, 0, 0.15 * sign, 1, -0.15 * sign * WIDTH / 2),
        "shift_x": affine(1, 0, 0.225 * sign * WIDTH, 0, 1, 0),
        "shift_y": affine(1, 0, 0, 0, 1, 0.225 * sign * HEIGHT),
    }


def in_the_form_of(platform, function):
    def built(*arguments):
        with devices.building_for(dataclasses.replace(devices.target(), platform=platform)):
            return function(*arguments)

    return jax.jit(built)


OPERATE = {
    platform: in_the_form_of(platform, lambda choice, image, sign: operate(choice, image[None], sign[None], 5)[0])
    for platform in ("cpu", "tpu")
}


@pytest.mark.parametrize("platform", OPERATE)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", OPERATIONS)
def test_each_randaugment_operation_agrees_with_pillow(name, channels, platform):
    def operation(image, sign):
        return OPERATE[platform](OPERATIONS.index(name), image, sign)

    varied = (noise(HEIGHT, WIDTH, channels).astype(int) ** 2 // 350 + 20).astype(np.uint8)
    for pixels in (varied, np.full_like(varied, 100)):
        for sign in (-1.0, 1.0):
            expected = np.atleast_3d(pillow_at_magnitude_5(Image.fromarray(pixels.squeeze()), sign)[name])
            # Pillow rounds down where we round to the nearest, and rounds a blend's grey image too.
            np.testing.assert_allclose(operation(pixels.astype("f"), sign), expected, atol=1.3)


@pytest.mark.parametrize("shape", [(70, 33, 3), (5, 7, 1)])
def test_products_warp_as_gathers_do_at_the_greatest_strengths(shape):
    def warped(image):
        sheared = geometry.affine(image, shear_x=0.6)[None], geometry.affine(image, degrees=-45)[None]
        return jnp.concatenate([*sheared, jax.vmap(lambda key: geometry.warp(key, image, 0.499))(KEYS[:100])])

    gathered, multiplied = (in_the_form_of(platform, warped)(noise(*shape).astype("f")) for platform in ("cpu", "tpu"))
    np.testing.assert_allclose(multiplied, gathered, atol=0.02)


@pytest.mark.parametrize("alpha", [0.02, 0.1, 0.2, 1.0, 8.0])
def test_the_shares_of_mixup_follow_the_beta_distribution(alpha):
    shares = np.asarray(jax.vmap(lambda key: symmetric_beta(key, alpha))(jax.random.split(KEYS[0], 20_000)))
    edges = np.array([1e-4, 0.01, *np.linspace(0.1, 0.9, 9), 0.99, 1 - 1e-4])
    assert 0 <= shares.min() <= shares.max() <= 1
    np.testing.assert_allclose((shares[:, None] < edges).mean(axis=0), stats.beta.cdf(edges, alpha, alpha), atol=0.012)


def test_contrast_leaves_constant_grey_alone():
    for factor in (0.1, 1.9):
        np.testing.assert_allclose(color.contrast(jnp.full((4, 4, 3), 100.0), factor), 100, atol=1e-4)


def test_pad_and_crop_reaches_every_shift():
    dot = jnp.zeros((5, 5, 1)).at[2, 2].set(1)
    moved = jax.vmap(lambda key: geometry.pad_and_crop(key, dot, 2))(KEYS)
    assert (moved.sum(axis=(1, 2, 3)) == 1).all()
    assert (moved.sum(axis=0) > 0).all()


def test_flip_mirrors_half_of_the_time():
    image = jnp.array([[[1.0], [2.0]]])
    firsts = jax.vmap(lambda key: geometry.flip(key, image))(KEYS)[:, 0, 0, 0]
    assert (firsts == 2).mean() == pytest.approx(0.5, abs=0.08)


def test_jitter_scales_grey_within_its_strength():
    values = jax.vmap(lambda key: color.jitter(key, jnp.full((2, 2, 3), 100.0), 0.4))(KEYS)
    assert (values.min(), values.max()) == pytest.approx((60, 140), abs=2)


def test_erase_covers_one_box_with_its_probability():
    changed = np.asarray(jax.vmap(lambda key: geometry.erase(key, jnp.full((32, 32, 1), 9.0), 0.5))(KEYS))[..., 0] != 9
    areas = changed.mean(axis=(1, 2))
    assert (areas > 0).mean() == pytest.approx(0.5, abs=0.08)
    assert 0.015 < areas[areas > 0].min() < areas.max() < 0.36
    np.testing.assert_array_equal(changed.sum(axis=(1, 2)), changed.any(1).sum(1) * changed.any(2).sum(1))


@pytest.mark.parametrize(("mixup", "cutmix", "cut_share"), [(1.0, 0.0, 0), (0.0, 1.0, 1), (1.0, 1.0, 0.5)])
def test_mixed_labels_follow_the_pixels(mixup, cutmix, cut_share):
    targets = jnp.eye(3)
    images = jnp.broadcast_to(targets[:, None, None], (3, 9, 12, 3))  # an image's colour is its label
    mixed, labels = jax.vmap(lambda key: mix(key, images, targets, mixup, cutmix))(KEYS)
    np.testing.assert_allclose(mixed.mean(axis=(2, 3)), labels, atol=1e-5)
    assert 0.15 < labels[:, 1, 0].mean() < 0.6
    assert ((mixed == 0) | (mixed == 1)).all(axis=(1, 2, 3, 4)).mean() == pytest.approx(cut_share, abs=0.08)
