"""The forms of TIFF that Pillow misreads: colour in planes, in floats, or with further bands."""

import io
import logging
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tifffile import TiffFile

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MOST_BANDS = 16  # an axis that is longer than this is a side of the picture
_NOT_COLOUR = "and does not say which are red, green and blue. Save three of them as RGB"

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it would print each damaged tag, with no file's name


def unusual_pixels(data: bytes, pixel_limit: int) -> tuple[np.ndarray, int] | None:
    """The first page as `[height, width, channels]` and its EXIF orientation; or None if Pillow reads it rightly."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        if not file.pages:
            return None
        page = file.pages.first
        bands, is_rgb = page.samplesperpixel, page.photometric == tifffile.PHOTOMETRIC.RGB
        has_alpha = any(kind != tifffile.EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples[:1])
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and page.dtype == np.uint16 and bands == 1:
            _check_size(page.size, pixel_limit)
            return ~page.asarray(maxworkers=1)[..., None], int(page.tags.valueof("Orientation", 1))
        if not is_rgb and page.photometric != tifffile.PHOTOMETRIC.MINISBLACK:
            return None
        if bands == 1 and (stacked := _bands_across_pages(file, pixel_limit)) is not None:
            return stacked, 1
        if (bands == 1 and page.dtype not in (np.float16, np.float64)) or (bands == 2 and has_alpha):
            return None
        is_interleaved = page.planarconfig == tifffile.PLANARCONFIG.CONTIG
        is_usual = is_rgb and bands <= 4 and (page.dtype == np.uint8 or (page.dtype == np.uint16 and is_interleaved))
        # Without imagecodecs, tifffile lacks LZW and JPEG.
        if is_usual and (bands == 3 or page.compression not in tifffile.TIFF.DECOMPRESSORS):
            return None
        form = f"it is a TIFF with {bands} bands of {page.dtype}"
        if not is_rgb and bands not in (1, 3):
            raise ValueError(f"{form}, {_NOT_COLOUR}")
        _check_size(page.imagelength * page.imagewidth, pixel_limit)
        try:
            pixels = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        except Exception as error:  # each codec has errors of its own
            raise ValueError(f"{form}: {error}") from error
        pixels = pixels[0] if is_interleaved else np.moveaxis(pixels[..., 0], 0, -1)
        keeps_alpha = has_alpha and bands == 4 and is_transparency(pixels[..., 3])
        if keeps_alpha and is_usual:
            return None
        return pixels[..., : 4 if keeps_alpha else 3], int(page.tags.valueof("Orientation", 1))


def is_transparency(band: np.ndarray) -> bool:
    """Writers mark any fourth band as alpha, infrared too. In true alpha most pixels are opaque or clear.

    Infrared is 0 too where a scene has no data, but hardly any of the rest is opaque.
    """
    opaque, clear = np.mean(band == (np.iinfo(band.dtype).max if band.dtype.kind in "ui" else 1)), np.mean(band == 0)
    return bool(opaque + clear >= 0.5 and 10 * opaque >= 1 - clear)


def _bands_across_pages(file: TiffFile, pixel_limit: int) -> np.ndarray | None:
    """An array of bands that tifffile or ImageJ wrote as many grey pages. The first page alone would be a sliver."""
    if not (file.is_shaped or file.is_imagej) or not file.series or len(shape := file.series[0].shape) != 3:
        return None
    if 1 < shape[2] <= MOST_BANDS < min(shape[:2]):
        axis = 2
    elif shape[0] == 3 and file.series[0].axes[0] in "CQ":  # channels, or not named; other pages are frames
        axis = 0
    else:
        return None
    if shape[axis] != 3:
        raise ValueError(f"it is a TIFF with {shape[axis]} bands, {_NOT_COLOUR}")
    _check_size(file.series[0].size // 3, pixel_limit)
    return np.moveaxis(file.series[0].asarray(maxworkers=1), axis, -1)


def _check_size(pixels: int, limit: int) -> None:
    if pixels > limit:
        raise ValueError(f"it has more than {limit:,} pixels, which is the limit")
