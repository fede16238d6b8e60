"""An image's signature, which is a thumbnail of 8×8 pixels, and the two ways of comparing signatures.

The vectors hold small whole numbers. Their products are then exact in float32, so all machines find the same copies.
"""

import numpy as np
from PIL import Image

SIDE = 8
SIGNATURE = np.dtype((np.void, SIDE * SIDE * 3))
SHAPE_LENGTH = 500
CHROMA_WEIGHT = 8  # hue changes less between frames than brightness does
# In logarithms, a change of exposure is a shift. The offset keeps the noise of black pixels small.
_LOGARITHMS = np.rint(240 * np.log1p(np.arange(256) / 8)).astype(np.float32)


def signature(image: Image.Image) -> bytes:
    """Of an upright grey or RGB image."""
    return image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=4).convert("RGB").tobytes()


def shapes(signatures: np.ndarray) -> np.ndarray:
    """`[images, 112]`: the steps in brightness between pixels, at one length. Exposure and colour do not count."""
    brightness = _brightness(_logarithms(signatures))
    steps = np.hstack([np.diff(brightness, axis=axis).reshape(-1, SIDE * (SIDE - 1)) for axis in (1, 2)])
    lengths = np.sqrt(np.square(steps, dtype=np.float64).sum(axis=1, keepdims=True)).astype(np.float32)
    return np.rint(steps * (SHAPE_LENGTH / lengths.clip(min=1)))


def colours(signatures: np.ndarray) -> np.ndarray:
    """`[images, 112]`: brightness, and chroma at half the resolution. These outlast a shift or a moving subject."""
    pixels = _logarithms(signatures)
    rows = pixels[:, ::2] + pixels[:, 1::2]
    coarse = rows[:, :, ::2] + rows[:, :, 1::2]
    chroma = (3 * coarse - _brightness(coarse)[..., None]) * (CHROMA_WEIGHT / 4)
    return np.rint(np.hstack([_brightness(pixels).reshape(-1, SIDE**2), chroma.reshape(-1, 3 * SIDE**2 // 4)]) / 30)


def _logarithms(signatures: np.ndarray) -> np.ndarray:
    return _LOGARITHMS[np.ascontiguousarray(signatures).view(np.uint8)].reshape(-1, SIDE, SIDE, 3)


def _brightness(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., 0] + pixels[..., 1] + pixels[..., 2]
