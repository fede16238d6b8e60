"""The report's charts and pictures, each as a data URI."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image
from scipy.sparse import coo_array

from imgcls.visualize import drawing

MOST_IN_A_MATRIX = 25
SVG_METADATA = ("Creator", "Date", "Format", "Type")  # left out


def data_uri(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def picture(pixels: np.ndarray) -> str:
    """Small ones lose nothing, since the page enlarges them."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    image.thumbnail(drawing.THUMBNAIL)
    kind, buffer = "png" if max(image.size) <= 48 else "jpeg", io.BytesIO()
    image.save(buffer, kind, quality=80)
    return data_uri(f"image/{kind}", buffer.getvalue())


def overlaid(image: np.ndarray, grid: list[list[float]]) -> np.ndarray:
    """The image in grey, and red where the values of `grid` are high."""
    weights = np.array(grid) / max(np.max(grid), 1e-9)
    smooth = Image.fromarray(weights.astype(np.float32)).resize(image.shape[1::-1], Image.Resampling.BILINEAR)
    cover = 0.75 * np.asarray(smooth).clip(0, 1)[..., None]
    return ((1 - cover) * (60 + 0.7 * image.mean(axis=2, keepdims=True)) + cover * (230, 30, 0)).astype(np.uint8)


def svg(draw: Callable[..., None], *arguments: Any) -> str:
    """The chart that `draw(axes, *arguments)` makes. `draw` is one of the functions below."""
    with drawing.figure(4.2, 3.2) as figure:
        draw(figure.subplots(), *arguments)
        figure.savefig(buffer := io.BytesIO(), format="svg", metadata=dict.fromkeys(SVG_METADATA))
    return data_uri("image/svg+xml", buffer.getvalue())


def learning_curves(axes: Any, curves: dict[str, Any], names: list[str]) -> None:
    for name in names:
        words = "training loss" if name == "loss" else name.replace("_", " ").replace("top1", "accuracy")
        axes.plot(curves[name]["step"], curves[name]["value"], label=words, marker="." if name != "loss" else None)
    axes.set_xlabel("step")
    axes.legend()


def confusion_matrix(axes: Any, confusion: Any, names: list[str]) -> None:
    """Of many classes, those in the commonest confusions."""
    axes.figure.set_size_inches(5.2, 4.8)
    sparse = isinstance(confusion, dict) and (confusion["count"], (confusion["true"], confusion["predicted"]))
    matrix = coo_array(sparse, shape=(len(names),) * 2) if sparse else coo_array(np.array(confusion))
    order = np.lexsort((-matrix.data, matrix.row == matrix.col))
    ranked = list(dict.fromkeys(np.column_stack([matrix.row, matrix.col])[order].ravel().tolist()))
    kept = sorted(ranked) if len(ranked) <= MOST_IN_A_MATRIX else ranked[:MOST_IN_A_MATRIX]
    counts = matrix.tocsr()[kept][:, kept].toarray()
    shares, size = counts / np.maximum(matrix.sum(axis=1)[kept], 1)[:, None], 8 if len(kept) <= 12 else 6
    axes.pcolormesh(np.arange(len(kept)), np.arange(len(kept)), shares**0.5, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(counts), strict=True):
        color = "white" if shares[row, column] > 0.4 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=color, size=size)
    labels = [drawing.label(names[number], 18) for number in kept]
    axes.set_xticks(range(len(kept)), labels, rotation=45, ha="right", rotation_mode="anchor", size=size)
    axes.set_yticks(range(len(kept)), labels, size=size)
    axes.set(xlabel="predicted", ylabel="true", aspect="equal")
    axes.invert_yaxis()


def precision_recall(axes: Any, curves: list[dict[str, Any]]) -> None:
    axes.figure.set_size_inches(4.6, 4.2)
    for curve in curves:
        name = f" {drawing.label(curve['class'], 18)} ({curve['average_precision']:.2f})"
        axes.plot(curve["recall"], curve["precision"], label=name)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.02))
    axes.figure.legend(loc="outside lower center", ncols=2, fontsize=8)


def reliability(axes: Any, found: dict[str, Any]) -> None:
    """A dot's area follows the number of answers in its bin."""
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    for name in ("before", "after") if found["after"] else ("before",):
        bins = found[name]["bins"]
        sizes = 4 + 150 * np.array(bins["count"]) / sum(bins["count"])
        (line,) = axes.plot(bins["confidence"], bins["accuracy"], linewidth=0.8, label=f"{name} scaling")
        axes.scatter(bins["confidence"], bins["accuracy"], sizes, color=line.get_color())
    axes.set(xlabel="probability given", ylabel="share right", xlim=(0, 1.04), ylim=(-0.02, 1.04))
    axes.legend()


def coverage(axes: Any, found: dict[str, Any], mark: str) -> None:
    axes.plot(found["answered"], found["mark"], marker=".")
    axes.set(xlabel="share answered, surest first", ylabel=mark, xlim=(0, 1.02))
