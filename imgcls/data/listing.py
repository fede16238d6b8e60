"""Find the image files below a folder."""

import os
import re
from collections.abc import Iterator

from PIL import Image

from imgcls.data.images import FORMATS
from imgcls.data.pixel_limit import large_images
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import PathLike

# The last two cannot be decoded. They are listed so that they are refused by name, not passed over.
_SUFFIX = re.compile(r".\.(jp(e?g|e)|jfif|mpo|a?png|webp|avif|tiff?|bmp|dib|gif|p[pgbn]m|heic|heif|hif|jxl|jp2)$", re.I)


def has_image_suffix(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def is_hidden(name: str) -> bool:
    """Whether it is hidden, or left behind by a file manager."""
    return name[:1] == "." or name in ("__MACOSX", "@eaDir")


def visible(folder: PathLike) -> list[os.DirEntry[str]]:
    """A folder's entries in order of name, less what is hidden and what file managers leave behind."""
    try:
        with os.scandir(folder) as entries:
            kept = [entry for entry in entries if not is_hidden(entry.name)]
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error.strerror}.") from error
    return sorted(kept, key=lambda entry: entry.name)


def is_image(entry: os.DirEntry[str]) -> bool:
    """By its extension; by its first bytes if it has none."""
    if has_image_suffix(entry.name):
        return not entry.is_dir()
    if os.path.splitext(entry.name)[1][1:].isalpha() or not entry.is_file():
        return False
    try:
        with large_images(), Image.open(entry.path, formats=FORMATS):
            return True
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        return True
    except OSError:
        return False


def images_below(folder: PathLike, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[str]:
    """Paths at any depth, as `prefix` and then the way from `folder`. Links are followed, but not in circles."""
    real = os.path.realpath(folder)
    for entry in visible(folder) if real not in above else ():
        if entry.is_dir():
            yield from images_below(entry.path, f"{prefix}{entry.name}/", (*above, real))
        elif is_image(entry):
            yield prefix + entry.name
