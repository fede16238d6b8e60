import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from imgcls import UserError
from imgcls.config import Preprocessing
from imgcls.data.crops import crop_draws, random_boxes
from imgcls.data.images import decode, examine, reading
from imgcls.data.preprocessing import prepare
from imgcls.runtime.parallel import threaded_map
from tests.helpers import encode, noise

UPRIGHT = np.kron(noise(2, 3, 3), np.ones((16, 16, 1), np.uint8))
# How a camera stores the upright picture under each EXIF orientation.
STORED = {
    2: np.fliplr(UPRIGHT),
    3: np.rot90(UPRIGHT, 2),
    4: np.flipud(UPRIGHT),
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT),
    7: np.rot90(UPRIGHT, 2).swapaxes(0, 1),
    8: np.rot90(UPRIGHT, -1),
}


def turned(orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(STORED[orientation], kind, exif=exif, **{} if kind == "TIFF" else {"quality": 95})


def png(width, height, depth, colour_type, rows):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def transparent_palette():
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 255, 0, 0])
    return encode(image, transparency=1)


def solid(mode, colour):
    return Image.new(mode, (4, 4), colour)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "PNG", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(orientation, kind):
    data = turned(orientation, kind)
    assert abs(np.asarray(decode(data, 3, None), int) - UPRIGHT).mean() < 6
    assert examine(data)[2:6] == (32, 48, -1, False)


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (encode(np.full((4, 4), 32768, np.uint16)), (128, 128, 128)),
        (encode(np.full((4, 4), 32768, ">u2"), "TIFF"), (128, 128, 128)),
        (b"P5 1 1 4095 " + struct.pack(">H", 2048), (128, 128, 128)),
        (png(1, 1, 16, 2, b"\0" + struct.pack(">3H", 65535, 32768, 0)), (255, 128, 0)),
        (encode(np.full((4, 4), 0.5, np.float32), "TIFF"), (128, 128, 128)),
        (encode(solid("CMYK", (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
        (transparent_palette(), (255, 255, 255)),
        (encode(solid("RGBA", (255, 0, 0, 0))), (255, 255, 255)),
        (encode(solid("LA", (0, 128))), (127, 127, 127)),
        (encode(solid("1", 1)), (255, 255, 255)),
        (encode(solid("RGB", "red"), "GIF", save_all=True, append_images=[solid("RGB", "blue")]), (255, 0, 0)),
        *[(encode(solid("RGB", (9, 99, 199)), kind), (9, 99, 199)) for kind in ("BMP", "PPM", "TIFF", "WEBP", "AVIF")],
    ],
    ids=lambda value: str(value[:4]),
)
def test_every_kind_of_image_becomes_uint8_rgb(data, colour):
    pixels = prepare(data, Preprocessing(image_size=2))
    assert (pixels.shape, pixels.dtype) == ((2, 2, 3), np.uint8)
    np.testing.assert_allclose(pixels[0, 0], colour, atol=2)


@pytest.mark.parametrize("exif", [b"Exif\0\0II*\0", b"Exif\0\0nonsense"])
def test_damaged_exif_is_ignored(exif):
    np.testing.assert_array_equal(decode(encode(UPRIGHT, exif=exif), 3, None), UPRIGHT)


def test_depth_is_scaled_by_the_stated_bits_and_never_by_the_image():
    colour = png(1, 1, 16, 2, b"\0" + struct.pack(">3H", 4095, 2100, 100))
    assert decode(colour, 3, 12).getpixel((0, 0)) == (255, 131, 6)
    dark = encode(np.array([[257, 514]], np.uint16))
    assert np.asarray(decode(dark, 1, 16)).tolist() == [[1, 2]]
    with pytest.raises(UserError, match="turn black"):
        decode(colour, 3, None)
    with pytest.raises(UserError, match="does not fit the 10 bits"):
        decode(colour, 3, 10)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM"])
def test_a_file_cut_short_is_named(kind):
    data = encode(noise(64, 64, 3), kind)
    with pytest.raises(UserError, match=r"^photo"), reading("photo"):
        examine(data[: len(data) * 2 // 3])


def test_a_huge_image_is_refused_from_its_header_under_a_memory_cap(tmp_path):
    for label in "ab":
        (tmp_path / label).mkdir()
        (tmp_path / label / "huge.png").write_bytes(png(30_000, 30_000, 8, 2, bytes(1000)))
    capped = ["sh", "-c", 'ulimit -v 2000000; OPENBLAS_NUM_THREADS=1 exec "$@"', "sh", sys.executable, "-m", "imgcls"]
    arguments = ["train", "digits_cnn", "--data", tmp_path, "--workdir", tmp_path / "run"]
    result = subprocess.run(capped + arguments, capture_output=True, text=True)
    assert result.returncode == 2
    assert "huge.png has more than 500,000,000 pixels" in result.stderr


def test_shrinking_is_antialiased():
    checkerboard = (np.indices((48, 48)).sum(axis=0) % 2 * 255).astype(np.uint8)
    np.testing.assert_allclose(prepare(checkerboard, Preprocessing(image_size=16)), 127.5, atol=4)


@pytest.mark.parametrize(
    ("size", "resized", "corner"), [((90, 133), (32, 47), (2, 10)), ((133, 90), (47, 32), (10, 2))]
)
def test_evaluation_resizes_the_short_side_and_crops_the_centre(size, resized, corner):
    pixels = noise(*size, 3)
    whole = np.asarray(Image.fromarray(pixels).resize(resized[::-1], Image.BICUBIC))
    expected = whole[corner[0] :, corner[1] :][:28, :28]
    options = Preprocessing(image_size=28, crop_ratio=0.875, interpolation="bicubic")
    np.testing.assert_allclose(prepare(pixels, options), expected.astype(int), atol=1)


def test_random_boxes_of_a_stretched_image_follow_its_shape():
    draws = crop_draws(0, np.arange(500))(0)
    left, top, right, bottom = random_boxes(draws, np.full(500, 100), np.full(500, 900), (0.5, 1), stretched=True).T
    assert ((right - left) * (bottom - top)).min() > 0.49 * 90_000
    assert ((right - left) / (bottom - top) / 9).tolist() == pytest.approx([1.04] * 500, abs=0.31)


def test_random_boxes_keep_to_their_area_and_aspect():
    draws = crop_draws(0, np.arange(500))(0)
    left, top, right, bottom = random_boxes(draws, np.full(500, 300), np.full(500, 400), (0.2, 0.6)).T
    areas, aspects = (right - left) * (bottom - top) / 120_000, (right - left) / (bottom - top)
    assert (left.min(), top.min(), right.max(), bottom.max()) == (0, 0, 400, 300)
    assert (areas.min(), areas.max(), aspects.min(), aspects.max()) == pytest.approx((0.2, 0.6, 3 / 4, 4 / 3), abs=0.02)
    assert random_boxes(draws[:1], np.array([1]), np.array([1000]), (0.9, 1))[0, 1::2].tolist() == [0, 1]


def test_the_callers_limit_for_pillow_neither_binds_the_reader_nor_is_changed_by_it(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    files = [encode(noise(40, 40, 3, seed=seed)) for seed in range(200)]
    assert set(threaded_map(lambda file: decode(file, 3, None).size, files, chunk=1, threads=8)) == {(40, 40)}
    assert Image.MAX_IMAGE_PIXELS == 10
