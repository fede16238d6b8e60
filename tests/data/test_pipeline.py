import numpy as np
import pytest
from PIL import Image

from imgcls import UserError
from imgcls.config import resolve
from imgcls.data.checks import check
from imgcls.data.pipeline import training_images
from imgcls.data.preprocessing import prepared_array
from tests.data.test_images import turned
from tests.helpers import encode, noise, read

PHOTO = Image.fromarray(noise(12, 12, 3)).resize((96, 96), Image.BICUBIC)


def checked(root, files):
    (root / "a").mkdir()
    for number, data in enumerate(files):
        (root / f"a/{number}.jpg").write_bytes(data)
    return check(read(root), False).splits["train"]


def stream(split, steps, **overrides):
    config = resolve({"data.image_size": 16}, {key.replace("__", "."): value for key, value in overrides.items()})
    places = np.arange(len(split))
    return [images for _, images in training_images(split, lambda _: places, places, steps, config, config.data)]


@pytest.mark.parametrize(("channels", "interpolation"), [(3, "bilinear"), (1, "bicubic")])
def test_training_sees_what_evaluation_sees(tmp_path, channels, interpolation):
    checkerboard = (np.indices((48, 48)).sum(axis=0) % 2 * 255).astype(np.uint8)
    plain = [encode(image, "JPEG") for image in (PHOTO, PHOTO.convert("L"), checkerboard)]
    plain += [encode(PHOTO, "JPEG", progressive=True)]
    others = [encode(PHOTO.convert("CMYK"), "JPEG"), encode(PHOTO, "BMP"), encode(noise(32, 32, 4))]
    others += [encode(np.full((20, 20), 32768, np.uint16)), turned(6, "JPEG"), turned(2, "WEBP")]
    split = checked(tmp_path, plain + others)
    assert split.fact("plain_jpeg").tolist() == [True] * 4 + [False] * 6
    (images,) = stream(
        split, range(1), data__channels=channels, data__interpolation=interpolation, data__crop_ratio=None
    )
    options = resolve(
        {"data": {"image_size": 16, "channels": channels, "interpolation": interpolation, "crop_ratio": None}}
    )
    differences = abs(images.astype(int) - prepared_array(split, options.data))
    assert differences[4:].max() == 0
    assert differences[:4].mean(axis=(1, 2, 3)).max() < 3  # the detail is as fine as the pixels, and the filters differ


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("side", [40, 50, 63, 64, 96, 150, 333, 700])
def test_what_is_too_fine_to_keep_fades_as_it_does_with_pillow(tmp_path, side, interpolation):
    """Stripes of one and a half times the finest frequency that 32 pixels can hold, or as fine as the file can."""
    stripes = 128 + 100 * np.cos(2 * np.pi * min(24 / side, 0.5) * np.arange(side))
    split = checked(tmp_path, [encode(np.tile(stripes, (side, 1)).astype(np.uint8), "JPEG", quality=100)])
    ((image,),) = stream(split, range(1), data__image_size=32, data__interpolation=interpolation)
    options = resolve({"data.image_size": 32, "data.interpolation": interpolation}).data
    assert image[:, 2:-2].std() < prepared_array(split, options)[0, :, 2:-2].std() + 3


def test_both_feeds_crop_the_same_centre(tmp_path):
    split = checked(tmp_path, [encode(PHOTO.crop(box), "JPEG") for box in [(0, 0, 96, 64), (0, 0, 64, 96)]])
    (images,) = stream(split, range(1), data__crop_ratio=0.5)
    expected = prepared_array(split, resolve({"data.image_size": 16, "data.crop_ratio": 0.5}).data)
    assert abs(images.astype(int) - expected).mean() < 2  # at the edge, only Pillow sees beyond the crop


def test_crops_follow_from_the_seed_the_step_and_the_place(tmp_path):
    split = checked(tmp_path, [encode(PHOTO, "JPEG")] * 3)
    first, second = stream(split, range(2), augment__crop_area=(0.1, 1))
    assert len(np.unique([*first, *second], axis=0)) == 6
    np.testing.assert_array_equal(stream(split, range(1, 2), augment__crop_area=(0.1, 1))[0], second)


def test_both_decoders_take_the_same_crop(tmp_path):
    jpeg = encode(PHOTO.crop((0, 0, 96, 64)), "JPEG", subsampling=0)
    results, settings = [], {"augment__crop_area": (0.1, 1), "data__image_size": 48}
    for name, data in {"tensorflow": jpeg, "pillow": jpeg + b"trailing bytes"}.items():
        (tmp_path / name).mkdir()
        results.append(np.array(stream(checked(tmp_path / name, [data]), range(5), **settings), int))
    assert abs(results[0] - results[1]).mean() < 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_file_that_breaks_during_training_is_named(tmp_path, kind):
    split = checked(tmp_path, [encode(PHOTO, kind)])
    (tmp_path / "a/0.jpg").write_bytes(encode(PHOTO, kind)[:900])
    with pytest.raises(UserError, match=r"a/0\.jpg"):
        stream(split, range(1))
