"""The verb `pack`: from any source to shrunk, shuffled records."""

import functools
import hashlib
import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from imgcls.config import Data, Overrides, resolve
from imgcls.data.checks import check, settle_bit_depth
from imgcls.data.dataset import Dataset, Split
from imgcls.data.images import decode, reading
from imgcls.data.order import batch_order
from imgcls.data.records import Records
from imgcls.data.sources import Source, open_source, packs, source_name
from imgcls.runtime import checksums, files, progress
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import PathLike, any_path
from imgcls.runtime.parallel import threaded_map

SHARD_PIXELS = 2**28  # some 100 MB as JPEGs, and as much work as an interruption can lose
LONGEST_JPEG = 65_500


def pack(
    source: Source, out: PathLike, size: int = 256, quality: int = 90, overrides: Overrides = None
) -> dict[str, Any]:
    """Write a source as shrunk, shuffled records, which train faster. The same call again resumes or mends the pack.

    Args:
      source: a SOURCE, such as a folder, a manifest, "digits" or `(images, labels)`.
      out: a new or empty folder outside the source, which may be in a bucket. It becomes a SOURCE itself.
      size: the most pixels that an image's shorter side keeps. Smaller images are not resized.
      quality: from 1 to 100, of the JPEGs that the shrunk images become.
      overrides: keys that say how to read the source, such as `{"data.skip_unreadable": True}`.

    Returns:
      A dict with these keys:
        path: the pack's folder.
        counts: the number of images in each split.
        shards: the number of files of records.
        bytes: their total size.

    Example:
      >>> imgcls.pack("digits", "packed_digits")["counts"]
      {'train': 1437, 'test': 360}
    """
    if size < 1 or not 1 <= quality <= 100:
        raise UserError(f"The size must be at least 1 and the quality from 1 to 100, not {size} and {quality}.")
    config, folder = resolve({}, overrides), any_path(out)
    _refuse_place(folder, source_name(source))
    dataset = check(open_source(source, config.data, config.task), config.data.skip_unreadable)
    bit_depth = settle_bit_depth(dataset, config.data.bit_depth)
    # Records are later read in runs, which would each hold one class if they stayed in order.
    splits = {name: split.take(batch_order(split, len(split), 0, Data())(0)) for name, split in dataset.splits.items()}
    tables = {name: packs.table_of(split) for name, split in splits.items()}
    shards = {name: _shards(split, size) for name, split in splits.items()}
    stored = _stored_header(folder)
    header: dict[str, Any] = {
        "kind": packs.KIND,
        "format": min(stored["format"], packs.FORMAT) if stored else packs.FORMAT,  # a pack that is resumed keeps it
        "task": dataset.task,
        "classes": list(map(list, dataset.classes)),
        "declared": dataset.declared,
        "data": config.data.model_dump(mode="json", include={"splits", *packs.SETTLED}),
        "contents": _contents(dataset, tables),
        "size": size,
        "quality": quality,
        "bit_depth": bit_depth,
        "shrunk": any(bool((_shorter_sides(split) > size).any()) for split in splits.values()),
        "shards": {name: list(map(len, parts)) for name, parts in shards.items()},
    }
    _claim(folder, header, stored)

    written = []
    with progress.track("Packing", sum(map(len, splits.values()))) as advance:
        for name, split in splits.items():
            signatures = {f"{name}.signatures": split.signatures().tobytes()} if header["format"] > 1 else {}
            checksums.write(folder, {f"{name}.json": files.json_bytes(tables[name])} | signatures)
            if isinstance(split.store, Records):
                split.store.remember(2 * Data().lanes * Data().shuffle_window)  # the order above mixes so many
            shrink = functools.partial(_shrunk, split, size, quality, bit_depth)
            for number, positions in enumerate(shards[name]):
                written.append(packs.shard_path(folder, name, number))
                if not (stored and packs.is_whole(written[-1], len(positions))):
                    files.write_bytes(written[-1], packs.shard_bytes(list(threaded_map(shrink, positions.tolist(), 8))))
                advance(len(positions))
    checksums.write(folder, {packs.HEADER: files.json_bytes(header | {"finished": True})})
    counts = {name: len(split) for name, split in splits.items()}
    return {"path": str(folder), "counts": counts, "shards": len(written), "bytes": sum(map(files.size, written))}


def _refuse_place(folder: Path, source: str | None) -> None:
    if source and Path(source).is_absolute() and Path(str(folder)).resolve().is_relative_to(Path(source).resolve()):
        raise UserError(f"{folder} lies in the source, where it would pass for a class. Choose a folder outside.")
    if folder.is_file() or (
        folder.exists() and not packs.is_pack(folder) and any(entry.name[0] != "." for entry in folder.iterdir())
    ):
        raise UserError(f"{folder} holds other files. Choose a new or empty folder.")


def _contents(dataset: Dataset, tables: dict[str, Any]) -> str:
    contents = hashlib.sha256(json.dumps(tables).encode())
    for split in dataset.splits.values():
        contents.update(split.fact("digest").tobytes())
    return contents.hexdigest()


def _stored_header(folder: Path) -> dict[str, Any] | None:
    """Without one that is whole, nothing in the folder can be relied on."""
    try:
        return packs.read_header(folder)
    except checksums.DamagedError:
        return None


def _claim(folder: Path, header: dict[str, Any], stored: dict[str, Any] | None) -> None:
    if not stored:
        left = folder.iterdir() if folder.exists() else ()  # a bucket has no empty folders
        for shard in [path for path in left if re.fullmatch(r"[a-z]+-\d{5}\.records", path.name)]:
            shard.unlink()
        folder.mkdir(parents=True, exist_ok=True)
        checksums.write(folder, {packs.HEADER: files.json_bytes(header | {"finished": False})})
        return
    stored["data"] = dict.fromkeys(packs.SETTLED) | stored["data"]  # format 1 has fewer keys
    if changed := [key for key, value in stored.items() if header.get(key, value) != value]:
        raise UserError(f"{folder} holds a pack that differs in its {' and '.join(changed)}. Choose another folder.")


def _shorter_sides(split: Split) -> np.ndarray:
    return np.minimum(split.fact("height"), split.fact("width"))


def _shards(split: Split, size: int) -> list[np.ndarray]:
    pixels = np.minimum(size / _shorter_sides(split), 1) ** 2 * split.fact("height") * split.fact("width")
    return np.split(np.arange(len(split)), np.flatnonzero(np.diff(pixels.cumsum() // SHARD_PIXELS)) + 1)


def _shrunk(split: Split, size: int, quality: int, bit_depth: int | None, position: int) -> bytes:
    """An image that is small enough loses nothing."""
    row, sides = split.rows[position], [int(split.fact(name)[position]) for name in ("width", "height")]
    with reading(split.store.describe(row)):
        raw, buffer = split.store.read(row), io.BytesIO()
        if min(sides) <= size and isinstance(raw, bytes) and split.fact("peak")[position] < 0:
            return raw
        image = decode(raw, 3, bit_depth)
    width, height = (round(side * min(size / min(sides), 1)) for side in sides)
    image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
    image.info.clear()  # the pixels are upright now, and need no profile or comment
    if min(sides) > size and max(width, height) <= LONGEST_JPEG:
        image.save(buffer, "JPEG", quality=quality)
    else:
        image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
