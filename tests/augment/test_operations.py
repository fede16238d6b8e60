import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from imgcls.augment import color, geometry
from imgcls.augment.mixing import mix
from imgcls.augment.randaugment import operations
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


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", operations(5))
def test_each_randaugment_operation_agrees_with_pillow(name, channels):
    operation = jax.jit(operations(5)[name])
    varied = (noise(HEIGHT, WIDTH, channels).astype(int) ** 2 // 350 + 20).astype(np.uint8)
    for pixels in (varied, np.full_like(varied, 100)):
        for sign in (-1.0, 1.0):
            expected = np.atleast_3d(pillow_at_magnitude_5(Image.fromarray(pixels.squeeze()), sign)[name])
            # Pillow rounds down where we round to the nearest, and rounds a blend's grey image too.
            np.testing.assert_allclose(operation(pixels.astype("f"), sign), expected, atol=1.3)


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
