"""What picture a file or an array holds. Training, evaluation and prediction all follow this module."""

import hashlib
import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image

from imgcls.data import tiff
from imgcls.data.pixel_limit import PIXEL_LIMIT, check_size, large_images
from imgcls.data.signatures import SIDE, SIGNATURE, signature
from imgcls.runtime.errors import UserError, printable

Raw = bytes | np.ndarray | Image.Image

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
DARK_PEAK = 2**12  # 16-bit pixels that all lie below this are a 12-bit scan, or less
NEARLY_WHITE = 240
ROUNDING = 1e-3  # how far float pixels may stray outside 0 to 1
FACTS = np.dtype(
    [
        ("digest", np.uint64),  # of the bytes
        ("checksum", np.int64),  # of a file's bytes too, in a form that TensorFlow can compute
        ("height", np.int32),  # when upright
        ("width", np.int32),
        ("peak", np.int32),  # the greatest value of a 16-bit image; -1 for others
        ("plain_jpeg", bool),  # whether TensorFlow decodes it as this module does
        ("signature", SIGNATURE),  # by which near-copies are found
    ]
)
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TENSORFLOW_PIXEL_LIMIT = 2**27


class UnreadableError(UserError):
    """An image that is missing, damaged, too large or in an unknown format."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Put the image's name on whatever goes wrong in the block."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{printable(name)}: {error}") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableError(f"{printable(name)} has more than {PIXEL_LIMIT:,} pixels, which is the limit.") from error
    except Image.UnidentifiedImageError as error:
        raise UnreadableError(f"{printable(name)} is empty, damaged, or none of {', '.join(FORMATS)}, HEIC.") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError, struct.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnreadableError(f"{printable(name)} cannot be read: {cause}.") from error


@large_images()
def decode(raw: Raw, channels: int, bit_depth: int | None) -> Image.Image:
    """The first frame: upright, 8 bits deep, grey or RGB, with anything transparent laid on white."""
    image, deep = _load(_open(raw), raw)
    turn = _turn(image)
    if deep is not None:
        image = _to_eight_bits(image, deep, bit_depth)
    elif image.mode == "F":
        image = Image.fromarray(as_pixels(np.asarray(image)))
    if image.has_transparency_data:
        image = _on_a_ground(image.convert("RGBA"))
    mode = "L" if channels == 1 else "RGB"
    if image.mode != mode:
        image = image.convert("RGB").convert(mode)
    return image if turn is None else image.transpose(turn)


@large_images()
def examine(raw: bytes | np.ndarray) -> tuple[int, int, int, int, int, bool, bytes]:
    """An image's FACTS. It reads a file to its end, so that damage shows now."""
    if isinstance(raw, np.ndarray):
        peak = int(raw.max()) if raw.dtype == np.uint16 else -1
        small = _signature(_open(raw), raw if peak >= 0 else None, None)
        return digest(raw.tobytes()), 0, raw.shape[0], raw.shape[1], peak, False, small
    image = _open(raw)
    width, height = image.size
    image.draft(None, (2 * SIDE, 2 * SIDE))  # a JPEG at as little as an eighth: the whole file is parsed all the same
    image, deep = _load(image, raw)
    turn = _turn(image)
    if turn in [_TO_UPRIGHT[orientation] for orientation in (5, 6, 7, 8)]:
        width, height = height, width
    plain = image.format == "JPEG" and image.mode in ("L", "RGB") and turn is None
    plain = plain and raw.endswith(b"\xff\xd9") and width * height < _TENSORFLOW_PIXEL_LIMIT
    peak = -1 if deep is None else int(deep.max())
    return digest(raw), checksum(raw), height, width, peak, plain, _signature(image, deep, turn)


def _signature(image: Image.Image, deep: np.ndarray | None, turn: Image.Transpose | None) -> bytes:
    if deep is not None:  # scaled by its own peak, since the depth of the whole set is not known yet
        image = _open(deep / np.float32(max(deep.max(), 1)))
    elif image.mode not in ("L", "RGB") or image.has_transparency_data:
        return signature(decode(image, 3, None))
    return signature(image if turn is None else image.transpose(turn))


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8])


def checksum(data: bytes) -> int:
    """The sum of the length and of the 64-bit words times 1, 3, 5 and so on. Any change to one word changes it."""
    words = np.frombuffer(data + bytes(-len(data) % 8) + len(data).to_bytes(8, "little"), "<i8")
    return int(words @ np.append(np.arange(1, 2 * len(words) - 1, 2), 1))


def as_pixels(array: np.ndarray) -> np.ndarray:
    """uint8 or uint16, from whole numbers up to 255, from floats up to 1, or as it is."""
    if array.dtype.kind not in "buif":
        raise UserError(f"pixels must be numbers, not {array.dtype}.")
    if array.dtype.kind == "u" and array.dtype.itemsize <= 2:
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    top = 1 if array.dtype.kind in "bf" else 255
    if not -ROUNDING <= float(array.min()) <= float(array.max()) <= top + ROUNDING:
        raise UserError(
            f"its {array.dtype} pixels run from {array.min():g} to {array.max():g}. "
            "Give floats from 0 to 1, or whole numbers from 0 to 255 as uint8."
        )
    return np.rint(array * np.float32(255 / top)).astype(np.uint8)


def check_depth(peak: int, bit_depth: int | None) -> None:
    """Refuse 16-bit pixels whose greatest value, `peak`, would turn black or overflow."""
    if bit_depth is None and 0 < peak < DARK_PEAK:
        raise UserError(
            f"the 16-bit pixels only reach {peak:,} of 65,535, so they would turn black. "
            "Say how many bits they use, such as --config.data.bit_depth=12."
        )
    if peak >= 2 ** (bit_depth or 16):
        raise UserError(f"a pixel of {peak:,} does not fit the {bit_depth or 16} bits of data.bit_depth.")


def _open(raw: Raw) -> Image.Image:
    if isinstance(raw, bytes):
        if raw[4:8] == b"ftyp" and raw[8:12] in _HEIC_BRANDS and b"avif" not in raw[: int.from_bytes(raw[:4])]:
            return _open_heic(raw)
        if raw[:4] in tiff.MAGIC and (found := tiff.unusual_pixels(raw, PIXEL_LIMIT)):
            return _open_bands(*found)
        image = Image.open(io.BytesIO(raw), formats=FORMATS)
        check_size(image.size)
        return image
    if isinstance(raw, Image.Image):
        return raw
    pixels = as_pixels(raw)
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    return Image.fromarray(pixels if pixels.dtype == np.uint8 or pixels.ndim == 2 else (pixels >> 8).astype(np.uint8))


def _open_heic(data: bytes) -> Image.Image:
    """The library turns it upright."""
    import pi_heif

    file = pi_heif.open_heif(io.BytesIO(data))
    check_size(file.size)
    pixels = file.data  # first, since decoding may change the size
    return Image.frombytes(file.mode, file.size, pixels, "raw", file.mode, file.stride)


def _open_bands(pixels: np.ndarray, orientation: int) -> Image.Image:
    try:
        image = _open(pixels)
    except UserError as error:
        raise ValueError(f"it is a TIFF, and {str(error).removesuffix('.')}") from error
    image.getexif()[ExifTags.Base.Orientation] = orientation
    image.info["deep"] = pixels[..., :3] if pixels.dtype == np.uint16 and pixels.shape[2] > 1 else None
    return image


def _on_a_ground(image: Image.Image) -> Image.Image:
    """White, unless a drawing would vanish on it."""
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if np.ptp(image.getchannel("A").getextrema()) and np.min(on_white.getextrema()) >= NEARLY_WHITE:
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)
    return on_white


def _load(image: Image.Image, raw: Raw) -> tuple[Image.Image, np.ndarray | None]:
    """The image with its pixels read, and those pixels at full depth if they have more than 8 bits."""
    deep_file = isinstance(raw, bytes) and image.format in ("PNG", "TIFF") and ";16" in str(vars(image)["tile"][:1])
    image.load()
    if image.format == "TIFF" and image.mode == "RGBA" and not tiff.is_transparency(np.asarray(image.getchannel("A"))):
        image.putalpha(255)
    if image.info.get("deep") is not None:
        return image, image.info["deep"]
    if image.mode == "F" and not ((np.asarray(image) >= 0) & (np.asarray(image) <= 1)).all():
        raise ValueError("its float pixels are not all from 0 to 1")
    if image.mode.startswith("I"):
        deep = np.asarray(image)
        if deep.min() < 0:
            raise ValueError("it has negative pixels")
        return image, deep
    if isinstance(raw, np.ndarray) and raw.dtype == np.uint16:
        return image, raw[..., :3]
    if isinstance(raw, bytes) and deep_file and image.mode in ("RGB", "RGBA"):
        import cv2  # Pillow keeps only the top 8 bits of colour, which would leave 4 of a 12-bit scan

        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        colour = cv2.imdecode(np.frombuffer(raw, np.uint8), flags)
        if colour is None:
            raise ValueError("its 16-bit colour is in an unknown layout")
        return image, colour[..., ::-1]
    return image, None


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _TO_UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except SyntaxError, ValueError, struct.error:  # damaged EXIF, which viewers ignore too
        return None


def _to_eight_bits(image: Image.Image, deep: np.ndarray, bit_depth: int | None) -> Image.Image:
    check_depth(int(deep.max()), bit_depth)
    result = Image.fromarray(np.rint(deep * np.float32(255 / (2 ** (bit_depth or 16) - 1))).astype(np.uint8))
    if image.mode == "RGBA":
        result.putalpha(image.getchannel("A"))
    elif "transparency" in image.info:
        result.putalpha(Image.fromarray(np.atleast_3d(deep != image.info["transparency"]).any(axis=2)))
    return result
