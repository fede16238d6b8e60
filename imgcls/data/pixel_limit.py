"""The largest image that is read. Pillow's own limit is lower, and holds for the whole process."""

import contextlib
import threading
from collections.abc import Iterator

from PIL import Image

PIXEL_LIMIT = 500_000_000

_lock = threading.Lock()
_replaced: list[int | None] = []  # one for each thread that is reading; the first is the caller's own limit


@contextlib.contextmanager
def large_images() -> Iterator[None]:
    """Within it, Pillow opens images up to our limit. The last thread to leave puts the former limit back."""
    with _lock:
        _replaced.append(Image.MAX_IMAGE_PIXELS)
        Image.MAX_IMAGE_PIXELS = PIXEL_LIMIT
    try:
        yield
    finally:
        with _lock:
            Image.MAX_IMAGE_PIXELS = _replaced.pop()


def check_size(size: tuple[int, int]) -> None:
    """Pillow only warns at its limit, and refuses at twice that."""
    if size[0] * size[1] > PIXEL_LIMIT:
        raise Image.DecompressionBombError
