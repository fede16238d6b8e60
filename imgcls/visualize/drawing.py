"""What all pictures share. Users' text is never read as a formula, and a file is whole or absent."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from PIL import Image

from imgcls.data.dataset import Split
from imgcls.data.images import Raw, decode, reading
from imgcls.runtime.errors import printable
from imgcls.runtime.outputs import OutputFile

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

THUMBNAIL = (160, 160)
STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "imgcls",
}


@contextlib.contextmanager
def figure(width: float, height: float, output: OutputFile | None = None) -> Iterator[Figure]:
    """In inches. It is saved to `output` when the block ends."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield (made := Figure((width, height), layout="constrained"))
        if output:
            with output.writing() as partial:
                made.savefig(partial, dpi=110)


@contextlib.contextmanager
def sheet(output: OutputFile, rows: int, columns: int, width: float, height: float) -> Iterator[Any]:
    """A grid `[rows, columns]` of blank axes, each of this size in inches. It is saved when the block ends."""
    with figure(width * columns, height * rows, output) as made:
        grid = made.subplots(rows, columns, squeeze=False)
        for axes in grid.flat:
            axes.set_axis_off()
        yield grid


def label(text: object, most: int = 32) -> str:
    shown = printable(str(text))
    return shown if len(shown) <= most else f"{shown[: most // 2]}…{shown[-(most // 2) + 1 :]}"


def show(axes: Axes, image: Image.Image, lines: list[str], weight: str = "normal") -> None:
    """One cell of a contact sheet: an image under its caption."""
    axes.imshow(image, interpolation="nearest" if image.height < 64 else "auto")
    axes.set_title("\n".join(label(line, 22) for line in lines), fontsize=8, weight=weight)


def thumbnail(raw: Raw, bit_depth: int | None) -> Image.Image:
    """The whole image, within a square. Small ones stay as they are."""
    image = decode(raw, 3, bit_depth).copy()
    image.thumbnail(THUMBNAIL)
    return image


def thumbnail_of(split: Split, position: int, bit_depth: int | None) -> Image.Image:
    with reading(split.store.describe(split.rows[position])):
        return thumbnail(split.store.read(split.rows[position]), bit_depth)
